package lockout

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
)

// manyAttempts is how many a route may see before it is odd that all went one way.
const manyAttempts = 30

// A proof is what shows that a route's signs fit its application: they have told both outcomes.
type proof struct {
	// id changes with the route's name and signs.
	id, route string
	// provenBefore is true if it was whole before a restart. The rest is since the start.
	provenBefore bool
	// A failure is either a 403 or another.
	sawForbidden, sawOtherFailure, sawSuccess atomic.Bool
	// pages counts those with 200 that were successes only by default.
	attempts, pages atomic.Uint64
}

func (s *Store) proofOf(route string, settings *Settings) *proof {
	id := counter.Hash(route, fmt.Sprint(settings.Failure, settings.Success, settings.FailurePatterns, settings.SuccessPatterns)).Hex()
	return s.proofs.Get(id, func() *proof {
		return &proof{id: id, route: route, provenBefore: slices.Contains(s.options.Proven, id)}
	})
}

func (p *proof) hasFailure() bool {
	return p.provenBefore || p.sawForbidden.Load() || p.sawOtherFailure.Load()
}

func (p *proof) hasSuccess() bool { return p.provenBefore || p.sawSuccess.Load() }

func (p *proof) note(o outcome, r *guard.Request, settings *Settings) {
	if sendsForm(r.HTTP) && r.Status < http.StatusInternalServerError {
		p.attempts.Add(1)
	}
	switch o {
	case failed:
		if r.Status == http.StatusForbidden {
			p.sawForbidden.Store(true)
		} else {
			p.sawOtherFailure.Store(true)
		}
	case succeeded:
		p.sawSuccess.Store(true)
		isPage := r.Status == http.StatusOK && strings.HasPrefix(r.Writer.Header().Get("Content-Type"), "text/html")
		if isPage && !settings.describesSuccess() {
			p.pages.Add(1)
		}
	}
}

// doubt says what to do, or nothing if there is none.
func (p *proof) doubt() string {
	attempts := p.attempts.Load()
	switch {
	case attempts < manyAttempts:
	case !p.hasFailure():
		return fmt.Sprintf("has seen %d logins and never a failure, so it may never lock. Try a wrong password once; "+
			"if this stays, set failure_status, failure_header or failure_body to what the application answers", attempts)
	case !p.hasSuccess():
		return fmt.Sprintf("has seen %d logins and never a success, so it may lock out those who type the right password. Log in once; "+
			"if this stays, set success_header or success_body, and check failure_status", attempts)
	case p.sawForbidden.Load() && !p.sawOtherFailure.Load() && p.pages.Load() >= manyAttempts:
		return "has seen no failure but 403, which a missing CSRF token gets too, and takes many pages with 200 for successes. " +
			"If a wrong password brings the form back, set failure_status = 200; if not, set success_status = 200"
	}
	return ""
}

// Proven names the signs that have told both outcomes, for Options.Proven after a restart.
func (s *Store) Proven() (ids []string) {
	for _, p := range s.proofs.Values() {
		if p.hasFailure() && p.hasSuccess() {
			ids = append(ids, p.id)
		}
	}
	slices.Sort(ids)
	return ids
}

// A Doubt is a route whose signs may not fit its application.
type Doubt struct{ Route, Message string }

// Doubts are in the order of their routes.
func (s *Store) Doubts() (doubts []Doubt) {
	for _, p := range s.proofs.Values() {
		if doubt := p.doubt(); doubt != "" {
			doubts = append(doubts, Doubt{p.route, "[route " + p.route + "] " + doubt})
		}
	}
	slices.SortFunc(doubts, func(a, b Doubt) int { return cmp.Compare(a.Route, b.Route) })
	return doubts
}
