package rules

import (
	"net/http"
	"slices"

	"github.com/edgeban/edgeban/internal/guard"
)

// Concerns reports whether any request of a client can be refused.
func (e *Engine) Concerns(who guard.Client) bool {
	return !who.Exempt && (who.Challenged || e.current.Load().judgesEveryone)
}

// A Verdict is the answer to a question of nginx's.
type Verdict struct {
	// Refusal is nil if the request passes. One for a challenge does not hold that yet, since nginx drops it: Redeem sets it.
	Refusal *guard.Refusal
	// Rule names the one that matched, if any.
	Rule string
	// Undecided is true if a brief question was not enough. Nothing is counted then.
	Undecided bool
}

// AtGate judges a request, and pays its zones. A brief one lacks most headers, and must be answered at once.
func (e *Engine) AtGate(r *guard.Request, brief bool) (v Verdict) {
	s := e.current.Load()
	d := s.decide(r, e.options.Clients())
	needsLookup := d.mayBeEngine && !s.searchEngines.Knows(r.Client.Addr) && !s.passes.Has(r)
	if brief && (needsLookup || d.rule != nil && d.rule.readsHeaders) {
		return Verdict{Undecided: true}
	}
	switch {
	case d.refuses():
		v.Refusal = denied
	case d.needsPass && !s.passes.Use(r) && !s.isEngine(r, d):
		v.Refusal = passRequired
	case d.zones() != nil:
		v.Refusal = e.payZones(r, d.zones())
	}
	e.count(r, d, v.Refusal)
	if d.rule != nil {
		v.Rule = d.rule.Name
	}
	return v
}

var (
	denied       = &guard.Refusal{Status: http.StatusForbidden, Code: guard.Denied, Message: "A rule of this site refuses the request."}
	passRequired = &guard.Refusal{Status: http.StatusForbidden, Code: guard.ChallengeRequired}
)

func (s *ruleset) isEngine(r *guard.Request, d decision) bool {
	return d.mayBeEngine && s.searchEngines.IsEngine(r.Client.Addr)
}

func (e *Engine) payZones(r *guard.Request, zones []guard.Guard) *guard.Refusal {
	r.Begin(e.options.Env.Counts)
	defer r.End()
	if refused := guard.Pass(r, zones); refused != nil {
		return refused
	}
	return r.Pay()
}

// AtProxy judges a request, and returns the zones that it is to pay. What the gate has counted, it does not count again.
func (e *Engine) AtProxy(r *guard.Request) (zones []guard.Guard, refused *guard.Refusal) {
	if !e.Concerns(r.Client) {
		return nil, nil
	}
	s := e.current.Load()
	d := s.decide(r, e.options.Clients())
	admits := s.passes.Use
	if s.settings.HasGate {
		admits = s.passes.Has
	}
	switch {
	case d.refuses():
		refused = denied
	case d.needsPass && !admits(r) && !s.isEngine(r, d):
		refused = e.Redeem(r)
	}
	if s.settings.HasGate && refused == nil {
		return nil, nil
	}
	e.count(r, d, refused)
	return d.zones(), refused
}

// Redeem gives a pass to a request that brings the answer to a challenge, and otherwise sets one.
func (e *Engine) Redeem(r *guard.Request) *guard.Refusal {
	isNew, refused := e.current.Load().passes.Redeem(r)
	if isNew {
		e.passes.Add(1)
		e.options.OnPass()
	}
	if refused != nil && refused.Challenge != nil {
		e.challenges.Add(1)
	}
	return refused
}

func (e *Engine) count(r *guard.Request, d decision, refused *guard.Refusal) {
	for _, tried := range d.dryRuns {
		tried.matched.Add(1)
	}
	if d.rule == nil {
		return
	}
	d.rule.matched.Add(1)
	if refused == nil {
		return
	}
	d.rule.refused.Add(1)
	if slices.Contains(d.rule.When, Crowd) {
		e.options.OnCrowdRefusal(r.Client)
	}
}
