// Package gate answers nginx's auth_request: whether a request may go on, by the bans and the rules. nginx keeps its own routing.
package gate

import (
	"net/http"
	"strconv"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/page"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/identify"
	"github.com/edgeban/edgeban/internal/rules"
)

// Options connect the gate to the daemon.
type Options struct {
	Clients *identify.Identifier
	Rules   *rules.Engine
	Notices *health.Notices
	Page    func() page.Settings
	// Count is told of each answer, and Observe of those in which a rule or a challenge refused, or a zone would have.
	Count   func(refused bool)
	Observe func(route.Event)
}

// New returns the gate's routes.
func New(options Options) http.Handler { return gate{options} }

type gate struct{ Options }

// ServeHTTP does without a ServeMux, since every request of a site may come here.
func (g gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/check":
		g.check(w, r, true)
	case "/check-in-full":
		g.check(w, r, false)
	case "/refusal":
		g.explain(w, r)
	default:
		http.NotFound(w, r)
	}
}

// noRoute is that of every request.
var noRoute = &guard.Route{}

func (g gate) check(w http.ResponseWriter, question *http.Request, brief bool) {
	addr, named := client.RealIP(question)
	if !named {
		g.Notices.Note(health.Problem{Kind: health.NoClient, Subject: "gate",
			Message: "the gate is asked without a client, and lets those requests through: set X-Real-IP to $remote_addr, as the snippet does"})
		g.answer(w, nil)
		return
	}
	r := &guard.Request{HTTP: question, Writer: w, Client: g.Clients.Addr(addr), Route: noRoute}
	if refused := guard.NotBanned(r); refused != nil || !g.Rules.Concerns(r.Client) {
		g.answer(w, refused)
		return
	}
	if !restoreRequest(r) {
		g.Notices.Note(health.Problem{Kind: health.Gate, Subject: "snippet", Message: "the gate was told only a client's address, so no rule applied to that request and it was not challenged. " +
			"If nginx asked, include the edgeban-gate.conf of this version in place of a copy, and reload nginx"})
		g.answer(w, nil)
		return
	}
	verdict := g.Rules.AtGate(r, brief)
	if verdict.Undecided {
		w.Header().Set("X-Accel-Redirect", inFullLocation)
		w.WriteHeader(http.StatusNoContent)
		return
	}
	g.observe(r, verdict)
	if verdict.Refusal == nil {
		w.Header()[passedHeader] = yes
	}
	g.answer(w, verdict.Refusal)
}

// answer refuses only with 403, since auth_request knows no other way. The snippet makes the real answer of that.
func (g gate) answer(w http.ResponseWriter, refused *guard.Refusal) {
	g.Count(refused != nil)
	if refused == nil {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	if refused.Status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", strconv.FormatInt(refused.RetryAfter(), 10))
	}
	if refused.Code != guard.Banned {
		w.Header().Set(refusalHeader, encodeRefusal(refused))
	}
	w.WriteHeader(http.StatusForbidden)
}

func (g gate) observe(r *guard.Request, verdict rules.Verdict) {
	if verdict.Refusal == nil && len(r.DryRuns) == 0 {
		return
	}
	e := route.Event{Request: r.HTTP, Client: r.Client, Route: "rule " + verdict.Rule, DryRuns: r.DryRuns, AtGate: true}
	if refused := verdict.Refusal; refused != nil {
		e.Status = refused.Status
		e.Code = refused.Code
		e.Zone = refused.Zone
		e.Earned = refused.IsStrike
	}
	g.Observe(e)
}
