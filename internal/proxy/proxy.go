// Package proxy puts the guards of each route in front of its application, and turns their refusals into strikes.
package proxy

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/findings"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/identify"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/upstream"
)

// Options connect a Proxy to the daemon.
type Options struct {
	Clients  *identify.Identifier
	Pipeline *pipeline.Pipeline
	Notices  *health.Notices
	// DryRun makes every route one.
	DryRun bool
	// ClusterDisconnected reports whether this host may have missed what other hosts decided.
	ClusterDisconnected func() bool
	// RouterOptions lacks Identify, which the proxy sets. Its Observe must be set.
	RouterOptions route.Options
}

// A Proxy is safe for concurrent use, apart from Configure.
type Proxy struct {
	Router *route.Router
	// Findings are those of the inspections since the start.
	Findings findings.Table

	options   Options
	upstreams map[Upstream]http.Handler
	traffic   traffic
}

// New returns a proxy that has no routes until Configure.
func New(options Options) *Proxy {
	p := &Proxy{options: options}
	guards := options.RouterOptions
	guards.Identify = options.Clients.Request
	guards.Observe = p.observe
	p.Router = route.New(guards)
	return p
}

// Handler serves the proxy's listener.
func (p *Proxy) Handler() http.Handler { return p.fromSnippet(p.Router.Wrap(nil)) }

// Configure keeps the connections of the upstreams that stay.
func (p *Proxy) Configure(routes []Route) error {
	upstreams := map[Upstream]http.Handler{}
	var guarded []route.Settings
	for _, r := range routes {
		r.Handler = cmp.Or(upstreams[r.Upstream], p.upstreams[r.Upstream])
		if r.Handler == nil {
			var err error
			if r.Handler, err = p.connect(r.Upstream); err != nil {
				return err
			}
		}
		upstreams[r.Upstream] = r.Handler
		r.Inspections = r.inspections()
		r.DryRun = r.DryRun || p.options.DryRun
		guarded = append(guarded, r.Settings)
		p.traffic.of(r.Name) // so that status shows it before its first request
	}
	p.upstreams = upstreams
	return p.Router.Configure(guarded)
}

func (p *Proxy) connect(u Upstream) (http.Handler, error) {
	settings := u.settings()
	settings.OnError = func(err error) {
		p.options.Notices.Note(health.Problem{Kind: health.Upstream, Subject: u.URL, Message: fmt.Sprintf(
			"the upstream %s failed at %s: %s", u.URL, clock.Now().Format(time.TimeOnly), safetext.Excerpt([]byte(err.Error())))})
	}
	handler, err := upstream.NewProxy(settings)
	if err != nil {
		return nil, err
	}
	return toApplication(handler, settings.PassHeaders), nil
}

// Problems is what hinders the guards now.
func (p *Proxy) Problems() (problems []health.Problem) {
	status := p.Router.Status()
	if status.Redis != nil {
		problems = append(problems, health.Problem{Kind: health.Alone, Subject: "limiter", Message: fmt.Sprintf(
			"Redis does not answer the limiter within 90 ms, so on_error decides for each route: %v", status.Redis)})
	}
	for _, err := range status.Verifiers {
		problems = append(problems, health.Problem{Kind: health.Verifier, Message: "tokens or answers to challenges cannot be verified: " + safetext.Excerpt([]byte(err.Error()))})
	}
	for _, doubt := range p.Router.Lockouts.Doubts() {
		problems = append(problems, health.Problem{Kind: health.LoginSigns, Subject: "route " + doubt.Route, Message: doubt.Message})
	}
	if p.Router.Lockouts.IsFull() {
		problems = append(problems, health.Problem{Kind: health.TableFull, Subject: "locks",
			Message: "there are too many locks to list: all hold, but locks and unlock --any miss some, and without Redis a restart lifts those"})
	}
	if status.Template != nil {
		problems = append(problems, health.Problem{Kind: health.Template, Message: "a template_file fails, so visitors get the built-in page: " + safetext.Excerpt([]byte(status.Template.Error()))})
	}
	for _, name := range status.Full {
		problems = append(problems, health.Problem{Kind: health.TableFull, Subject: "zone " + name, Message: fmt.Sprintf(
			"[zone %s] holds its limit of keys, and forgets those that have used the least", name)})
	}
	return problems
}
