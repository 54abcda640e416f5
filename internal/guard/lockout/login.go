package lockout

import (
	"net/http"
	"slices"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
)

// An attempt is a login as one rule sees it.
type attempt struct {
	*rule
	id counter.ID
	// namesAccount is false of a key such as the address.
	namesAccount bool
	// failures is as of the last check.
	failures int
	// earned is true once its failure has locked the key.
	earned bool
}

func (a attempt) isLocked(now time.Time) bool { return !a.detector.Standing(a.id, now).Until.IsZero() }

// fail counts a failure, and returns the lock that it earns.
func (a *attempt) fail(now time.Time) (verdict detector.Verdict, locked bool) {
	if a.challenges {
		return a.detector.Hear(a.id, now, 1)
	}
	verdict, a.earned = a.detector.Strike(a.id, now, 1)
	return verdict, a.earned
}

// A login is one request to a route with a lockout.
type login struct {
	*Lockout
	request  *guard.Request
	attempts []attempt
}

// Check is the lockout's guard. It also counts the application's answer.
func (l *Lockout) Check(r *guard.Request) *guard.Refusal {
	in := &login{Lockout: l, request: r}
	for _, rule := range l.rules {
		id, namesAccount, refused := rule.key.Of(r)
		if refused == nil {
			in.attempts = append(in.attempts, attempt{rule: rule, id: id, namesAccount: namesAccount})
		} else if !r.Route.DryRun {
			return refused
		}
	}
	in.awaitAnswer()
	if r.Route.DryRun {
		return nil
	}
	r.CheckAgainAfterDelay(in.check) // a lock may begin meanwhile
	return in.check(r)
}

// Wait is how long the locks that this host knows of would refuse a request.
func (l *Lockout) Wait(r *guard.Request) time.Duration {
	var attempts []attempt
	for _, rule := range l.rules {
		if id, _, refused := rule.key.Of(r); refused == nil {
			attempts = append(attempts, attempt{rule: rule, id: id})
		}
	}
	return l.store.longestLock(attempts)
}

func (s *Store) longestLock(attempts []attempt) (longest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.env.Counts.Now()
	for _, a := range attempts {
		longest = max(longest, a.detector.Standing(a.id, now).Until.Sub(now))
	}
	return longest
}

func (in *login) check(r *guard.Request) *guard.Refusal {
	refused := in.refusal(r)
	if refused != nil && refused.Code == guard.LockedOut {
		in.indexLocks()
	}
	return refused
}

// refusal asks Redis last, so that a flood which is being refused costs it nothing.
func (in *login) refusal(r *guard.Request) *guard.Refusal {
	if in.store.env.Redis == nil {
		return in.refusalByLocks(false)
	}
	if refused := in.refusalByLocks(true); refused != nil {
		return refused
	}
	if refused := r.KnownRefusal(); refused != nil {
		refused.Wait = max(refused.Wait, in.store.longestLock(in.attempts))
		return refused
	}
	switch err := in.store.fetch(in.attempts, false); {
	case err != nil && r.Route.OnError == counter.Closed:
		return guard.CannotCheck()
	case err != nil && r.Route.OnError == counter.Open:
		return nil
	}
	return in.refusalByLocks(false)
}

func (in *login) refusalByLocks(onlyConfirmed bool) (refused *guard.Refusal) {
	in.store.mu.Lock()
	defer in.store.mu.Unlock()
	now := in.store.env.Counts.Now()
	in.request.NeedsChallenge = false
	for i := range in.attempts {
		a := &in.attempts[i]
		standing := a.detector.Standing(a.id, now)
		a.failures = standing.Strikes
		if a.challenges && a.failures >= a.policy.Ladder[0].Strikes {
			in.request.NeedsChallenge = true
		}
		if standing.Until.IsZero() || onlyConfirmed && !a.isConfirmed(now) {
			continue
		}
		if refused == nil {
			refused = &guard.Refusal{Status: http.StatusTooManyRequests, Code: guard.LockedOut, Message: "Too many failed attempts. Try again later.", Zone: "lockout"}
			in.request.AssumeLimit(int64(a.policy.Ladder[0].Strikes))
		}
		refused.Wait = max(refused.Wait, standing.Until.Sub(now))
		refused.IsStrike = refused.IsStrike || a.key.IsAddress()
		refused.KeyHasAddress = refused.KeyHasAddress || a.key.HasAddress()
	}
	return refused
}

// Watch is for a client that is never limited, whose logins still show whether the route's signs fit.
func (l *Lockout) Watch(r *guard.Request) { (&login{Lockout: l, request: r}).awaitAnswer() }

func (in *login) awaitAnswer() {
	readsBody := in.settings.FailurePatterns.Body != nil || in.settings.SuccessPatterns.Body != nil
	if readsBody && sendsForm(in.request.HTTP) {
		in.request.ReadAnswer()
	}
	in.request.OnAnswer(in.judge)
}

func (in *login) judge() {
	r := in.request
	if r.Refused != nil {
		return
	}
	result := in.settings.outcomeOf(r)
	in.proof.note(result, r, in.settings)
	r.FailedLogin = result == failed
	switch {
	case len(in.attempts) == 0:
	case result == failed:
		in.countFailure()
		if !r.Route.DryRun {
			in.indexLocks()
		}
	case result == succeeded && r.CanonicalPath: // an odd spelling may have reached another page, or a redirect to the right one
		// Never an address: between guesses, its owner could log in to an account of its own.
		cleared := slices.DeleteFunc(in.attempts, func(a attempt) bool { return !a.namesAccount || a.failures == 0 })
		_ = in.store.forget(cleared) // a failure shows in the link's Err
	}
}

func (in *login) countFailure() {
	s := in.store
	if s.env.Redis != nil && s.fetch(in.attempts, true) == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range in.attempts {
		in.attempts[i].fail(s.env.Counts.Now())
	}
}
