package lockout

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/edgeban/edgeban/internal/guard/counter"
)

// manyAttempts is how many a route may see before it is odd that all went one way.
const manyAttempts = 30

// A proof is what shows that a route's signs fit its application: they have told both outcomes.
type proof struct {
	// id changes with the route's name and signs.
	id, route              string
	attempts               atomic.Uint64
	sawFailure, sawSuccess atomic.Bool
}

func (s *Store) proofOf(route string, settings *Settings) *proof {
	id := counter.Hash(route, fmt.Sprint(settings.Failure, settings.Success, settings.FailurePatterns, settings.SuccessPatterns)).Hex()
	return s.proofs.Get(id, func() *proof {
		p := &proof{id: id, route: route}
		proven := slices.Contains(s.options.Proven, id)
		p.sawFailure.Store(proven)
		p.sawSuccess.Store(proven)
		return p
	})
}

func (p *proof) note(o outcome, isAttempt bool) {
	if isAttempt {
		p.attempts.Add(1)
	}
	switch o {
	case failed:
		p.sawFailure.Store(true)
	case succeeded:
		p.sawSuccess.Store(true)
	}
}

// Proven names the signs that have told both outcomes, for Options.Proven after a restart.
func (s *Store) Proven() (ids []string) {
	for _, p := range s.proofs.Values() {
		if p.sawFailure.Load() && p.sawSuccess.Load() {
			ids = append(ids, p.id)
		}
	}
	slices.Sort(ids)
	return ids
}

// A Doubt is a route whose signs may not fit its application.
type Doubt struct {
	Route    string
	Attempts uint64
	// SawFailure is true if it is a success that was never seen.
	SawFailure bool
}

// String says what to do.
func (d Doubt) String() string {
	if d.SawFailure {
		return fmt.Sprintf("[route %s] has seen %d logins and never a success, so it may lock out those who type the right password. Log in once; "+
			"if this stays, set success_header or success_body, and check failure_status", d.Route, d.Attempts)
	}
	return fmt.Sprintf("[route %s] has seen %d logins and never a failure, so it may never lock. Try a wrong password once; "+
		"if this stays, set failure_status, failure_header or failure_body to what the application answers", d.Route, d.Attempts)
}

// Doubts are in the order of their routes.
func (s *Store) Doubts() (doubts []Doubt) {
	for _, p := range s.proofs.Values() {
		d := Doubt{Route: p.route, Attempts: p.attempts.Load(), SawFailure: p.sawFailure.Load()}
		if d.Attempts >= manyAttempts && (!d.SawFailure || !p.sawSuccess.Load()) {
			doubts = append(doubts, d)
		}
	}
	slices.SortFunc(doubts, func(a, b Doubt) int { return cmp.Compare(a.Route, b.Route) })
	return doubts
}
