package proxy

import (
	"fmt"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/safetext"
)

func (p *Proxy) observe(e route.Event) {
	p.traffic.count(e)
	p.options.RouterOptions.Observe(e)
	if e.Code == guard.NoRoute {
		asked := safetext.Excerpt([]byte(e.Request.Method + " " + e.Request.Host + e.Request.URL.Path))
		p.options.Notices.Note(health.Problem{Kind: health.NoRoute, Message: fmt.Sprintf(
			"the proxy answered 404, since no route matches %s: add that host or path to a match in limit.d, or add [route default]", asked)})
	}
	if len(e.Findings) > 0 {
		p.Findings.Add(e, clock.Now())
	}
	if e.Cause != nil {
		p.options.Notices.Note(health.Problem{Kind: health.Inspection, Subject: "route " + e.Route, Message: fmt.Sprintf(
			"[route %s] answered 503, since it could not keep an upload for inspection: %v", e.Route, e.Cause)})
	}
	p.Blame(e)
}

// Blame makes a strike of a refusal that its client has earned, and keeps nginx's line about any refusal from being one.
// It takes the gate's too.
func (p *Proxy) Blame(e route.Event) {
	if e.Code != "" && (e.AtGate || e.Client.Proxied) {
		p.options.Pipeline.Excuse(e.Client.Prefix, e.Status, clock.Now())
	}
	keyMayBeNew := e.Code == guard.KeyInvalid && p.options.ClusterDisconnected()
	if e.Earned && !keyMayBeNew {
		p.strike(e)
	}
}

func (p *Proxy) strike(e route.Event) {
	now := clock.Now()
	evidence := now.UTC().AppendFormat(make([]byte, 0, 256), time.RFC3339)
	place := " on route "
	if e.AtGate {
		place = " by "
	}
	for _, part := range [...]string{" ", e.Request.Method, " ", e.Request.URL.Path, ": ", string(e.Code), place, e.Route} {
		evidence = append(evidence, part...)
	}
	strike := pipeline.RequestStrike{Jail: jail.Limiter, Addr: e.Client.Addr, Route: e.Route, Target: e.Request.RequestURI, Evidence: evidence, At: now}
	if e.Code == guard.WAFBlocked {
		strike.Jail = jail.WAF
		strike.Evidence = appendRules(evidence, e.Findings)
		p.options.Pipeline.Strike(strike)
		return
	}
	if reason, spared := p.options.Pipeline.Strike(strike); spared && reason != client.Allowlisted {
		p.options.Notices.Note(health.Problem{Kind: health.NoClient, Subject: "proxy", Message: fmt.Sprintf(
			"a zone or a lockout refuses %s (%s), which is never banned. If that is a proxy, all its clients share one limit: "+
				"set X-Real-IP and realip in nginx, or list it in trusted_proxies", e.Client.Addr, reason)})
	}
}

// appendRules names no field, since evidence is stored.
func appendRules(evidence []byte, findings []guard.Finding) []byte {
	var rules []int
	for _, f := range findings {
		if f.Rule != 0 {
			rules = append(rules, f.Rule)
		}
	}
	return fmt.Append(evidence, ", rules ", slices.Compact(rules))
}
