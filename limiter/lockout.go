package limiter

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/edgeban/edgeban/detector"
)

// A Lockout refuses a key for longer and longer as its logins fail, or challenges it.
type Lockout struct {
	// Keys are counted each on its own. A stranger can lock out the owner of any key but ip.
	Keys []Key
	// Policy needs only its Window if there are no Keys.
	Policy detector.Policy
	// Each login of one of ChallengeKeys needs a challenge, once that has ChallengeAfter failures.
	ChallengeKeys  []Key
	ChallengeAfter int
	// Every login needs one while all clients together have ChallengeAllAfter failures, unless that is zero.
	ChallengeAllAfter int
	// Failure is the statuses of a failed login, and Success those that clear the count of an account.
	// Without the latter, any other 2xx, 302 or 303 to a POST does.
	Failure, Success []int
}

// maxFailures bounds the stamps that are fetched from Redis for each login.
const maxFailures = 1000

// challengePolicy only keeps the count: its one rung never fires.
func (l *Lockout) challengePolicy(failures int) detector.Policy {
	return detector.Policy{Window: l.Policy.Window, Ladder: []detector.Rung{{Strikes: failures, Duration: time.Second}}}
}

// everyone is the key that ChallengeAllAfter counts by, if it is set.
func (l *Lockout) everyone() []Key {
	if l.ChallengeAllAfter == 0 {
		return nil
	}
	return []Key{"global"}
}

func (l *Lockout) validate() error {
	switch {
	case len(l.Keys)+len(l.ChallengeKeys)+len(l.everyone()) == 0 || len(l.Failure) == 0:
		return errors.New("a lockout needs a key and a failure status")
	case slices.Min(l.Failure) < http.StatusOK || slices.Max(l.Failure) >= http.StatusInternalServerError:
		return errors.New("a failure status lies from 200 to 499: an error of the server is no failed login")
	case slices.ContainsFunc(l.Success, func(status int) bool { return slices.Contains(l.Failure, status) }):
		return errors.New("a status cannot be both a failure and a success")
	}
	return cmp.Or(validateCounting(l.Keys, l.Policy), validateCounting(l.ChallengeKeys, l.challengePolicy(l.ChallengeAfter)),
		validateCounting(l.everyone(), l.challengePolicy(l.ChallengeAllAfter)))
}

func validateCounting(texts []Key, policy detector.Policy) error {
	var keys []key
	for _, text := range texts {
		parsed, err := text.parse()
		err = cmp.Or(err, policy.Validate())
		switch {
		case err != nil:
			return err
		case policy.Ladder[len(policy.Ladder)-1].Strikes > maxFailures:
			return fmt.Errorf("a lockout counts at most %d failures", maxFailures)
		case slices.ContainsFunc(keys, func(other key) bool { return slices.Equal(other, parsed) }):
			return fmt.Errorf("it counts failures by %s twice", text)
		}
		keys = append(keys, parsed)
	}
	return nil
}

// A lockout is one key of a route's Lockout.
type lockout struct {
	*lockoutState
	key        key
	policy     detector.Policy
	challenges bool
}

// lockoutState outlives Configure. With Redis it is a copy of what Redis said last,
// on which this host goes on counting when it is alone.
type lockoutState struct {
	detector *detector.Detector[id]
	// confirmed has the keys whose lock Redis has just confirmed.
	confirmed *table
}

func (b builder) lockoutsOf(r *route) []*lockout {
	l := r.Lockout
	return slices.Concat(
		b.lockoutsBy(l.Keys, r.Name, lockout{policy: l.Policy}),
		b.lockoutsBy(l.ChallengeKeys, r.Name+":challenge", lockout{policy: l.challengePolicy(l.ChallengeAfter), challenges: true}),
		b.lockoutsBy(l.everyone(), r.Name+":challenge-all", lockout{policy: l.challengePolicy(l.ChallengeAllAfter), challenges: true}),
	)
}

func (b builder) lockoutsBy(keys []Key, prefix string, template lockout) (all []*lockout) {
	for _, text := range keys {
		k, name := new(template), prefix
		k.key, _ = text.parse()
		for _, p := range k.key {
			name += ":" + string(p.source) + "=" + p.name
		}
		k.lockoutState = cmp.Or(b.Limiter.lockouts[name], &lockoutState{detector.New[id](k.policy, maxKeys), newTable(name, b.options.Prefix+"lock:"+name+":")})
		k.detector.SetPolicy(k.policy)
		b.lockouts[name] = k.lockoutState
		all = append(all, k)
	}
	return all
}

// fail counts a failure, and returns the lock that it earns.
func (k *lockout) fail(id id, now time.Time) (detector.Verdict, bool) {
	if k.challenges {
		return k.detector.Hear(id, now, 1)
	}
	return k.detector.Strike(id, now, 1)
}

// An attempt is a login as one lockout sees it.
type attempt struct {
	*lockout
	id      id
	account bool
	detector.Standing
}

// checkLockouts asks Redis last, so that a flood which is being refused costs it nothing.
func checkLockouts(x *exchange) *refusal {
	for _, k := range x.route.lockouts {
		id, account, refused := k.key.of(x)
		if refused == nil {
			x.attempts = append(x.attempts, attempt{lockout: k, id: id, account: account})
		} else if !x.route.DryRun {
			return refused
		}
	}
	if x.route.DryRun {
		return nil
	}
	if x.limiter.redis != nil {
		if refused := x.refusalByLocks(true); refused != nil {
			return refused
		}
		if !x.chargeInMemory(func(*claim) bool { return false }) {
			return x.refusalByClaims()
		}
		if err := x.limiter.fetchTallies(x.attempts, false); err != nil && x.route.OnError == Closed {
			return unavailable()
		} else if err != nil && x.route.OnError == Open {
			return nil
		}
	}
	return x.refusalByLocks(false)
}

func (x *exchange) refusalByLocks(onlyConfirmed bool) (refused *refusal) {
	x.limiter.mu.Lock()
	defer x.limiter.mu.Unlock()
	now := x.limiter.now()
	for i := range x.attempts {
		a := &x.attempts[i]
		a.Standing = a.detector.Standing(a.id, time.UnixMicro(now))
		if a.Until.IsZero() || onlyConfirmed && !a.believed(now) {
			continue
		}
		if refused == nil {
			refused = &refusal{status: http.StatusTooManyRequests, code: LockedOut, message: "Too many failed attempts. Try again later.", zone: "lockout"}
			x.gauge.limit = cmp.Or(x.gauge.limit, int64(a.policy.Ladder[0].Strikes))
		}
		refused.wait = max(refused.wait, a.Until.Sub(time.UnixMicro(now)))
		refused.earned = refused.earned || a.key.ipAlone()
		refused.own = refused.own || a.key.has(fromIP)
	}
	return refused
}

func (x *exchange) judgeLogin() {
	l, lockout := x.limiter, x.route.Lockout
	x.FailedLogin = slices.Contains(lockout.Failure, x.Status)
	usual := x.Request.Method == http.MethodPost && (x.Status/100 == 2 || x.Status == http.StatusFound || x.Status == http.StatusSeeOther)
	// An odd spelling may have reached another page, or a redirect to the right one.
	succeeded := x.plain && (slices.Contains(lockout.Success, x.Status) || len(lockout.Success) == 0 && usual)
	switch {
	case len(x.attempts) == 0:
	case x.FailedLogin:
		if l.redis != nil && l.fetchTallies(x.attempts, true) == nil {
			return
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, a := range x.attempts {
			a.fail(a.id, time.UnixMicro(l.now()))
		}
	case succeeded:
		// Never an address: between guesses, its owner could log in to an account of its own.
		cleared := slices.DeleteFunc(x.attempts, func(a attempt) bool { return !a.account || a.Strikes == 0 })
		_ = l.forget(cleared) // a failure shows in Status
	}
}

// Unlock lifts the locks on one key, clears its failures and offences, and returns the routes
// on which it was locked. The values are those of the key's parts, with Client.Prefix for ip.
func (l *Limiter) Unlock(values ...string) (routes []string, err error) {
	var attempts []attempt
	var owners []string
	for _, r := range l.router.Load().routes {
		for _, k := range r.lockouts {
			if id, fits := k.key.with(values); fits {
				attempts = append(attempts, attempt{lockout: k, id: id})
				owners = append(owners, r.Name)
			}
		}
	}
	if l.redis != nil && len(attempts) > 0 {
		err = l.fetchTallies(attempts, false)
	}
	l.mu.Lock()
	for i, a := range attempts {
		if !a.detector.Standing(a.id, time.UnixMicro(l.now())).Until.IsZero() {
			routes = append(routes, owners[i])
		}
	}
	l.mu.Unlock()
	return slices.Compact(routes), cmp.Or(l.forget(attempts), err)
}
