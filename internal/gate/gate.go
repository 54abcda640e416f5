// Package gate answers nginx's auth_request, for sites whose clients a packet filter cannot tell apart.
package gate

import (
	"net/http"
	"strconv"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/page"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/identify"
)

// guards are those that a request must pass. nginx's snippet tells them only the client's address.
var guards = []guard.Guard{guard.NotBanned}

// noRoute is that of every request, since nginx keeps its own routing.
var noRoute = &guard.Route{}

// Options connect the gate to the daemon.
type Options struct {
	Clients *identify.Identifier
	Notices *health.Notices
	// Observe is told of each answer.
	Observe func(refused bool)
	Page    func() page.Settings
}

// New returns the gate's routes.
func New(options Options) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/check", gate{options})
	mux.HandleFunc("/refusal", gate{options}.explain)
	return mux
}

type gate struct{ Options }

func (g gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	refused := g.check(w, r)
	g.Observe(refused != nil)
	if refused == nil {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	// auth_request knows no 429, so the snippet makes one of the 403.
	w.Header().Set("Retry-After", strconv.FormatInt(refused.RetryAfter(), 10))
	w.WriteHeader(http.StatusForbidden)
}

func (g gate) check(w http.ResponseWriter, r *http.Request) *guard.Refusal {
	addr, named := client.RealIP(r)
	if !named {
		g.Notices.Note(health.Problem{Kind: health.NoClient, Subject: "gate",
			Message: "the gate is asked without a client, and lets those requests through: set X-Real-IP to $remote_addr, as the snippet does"})
		return nil
	}
	return guard.Pass(&guard.Request{HTTP: r, Writer: w, Client: g.Clients.Addr(addr), Route: noRoute}, guards)
}

// explain is the answer that nginx passes on to a browser which it has refused, since auth_request drops all bodies.
func (g gate) explain(w http.ResponseWriter, r *http.Request) {
	addr, _ := client.RealIP(r)
	request := &guard.Request{HTTP: r, Writer: w, Client: g.Clients.Addr(addr), Route: &guard.Route{Page: g.Page()}}
	request.Client.BannedFor = max(request.Client.BannedFor, time.Second) // the ban may just have ended
	request.Refuse(guard.NotBanned(request))
}
