package daemon

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/limiter"
)

func (d *daemon) newLimiter(cfg *config.Config, usage []limiter.Usage) *limiter.Limiter {
	options := limiter.Options{Identify: d.identify, Observe: d.observe, Consumer: d.findConsumer, Usage: usage, Clock: clock.Now}
	if d.redis != nil {
		options.Redis, options.Prefix = d.redis, cfg.Redis.Prefix
	}
	return limiter.New(options)
}

// configureLimiterLocked keeps the proxies, and so the connections, of the upstreams that stay.
func (d *daemon) configureLimiterLocked(cfg *config.Config) error {
	proxies := map[config.Upstream]http.Handler{}
	var routes []limiter.Route
	for _, r := range cfg.Routes {
		r.Handler = cmp.Or(proxies[r.Upstream], d.proxies[r.Upstream])
		if r.Handler == nil {
			upstream := r.Upstream.Settings()
			upstream.OnError = func(err error) {
				d.notices.Note(health.Problem{Kind: health.Upstream, Subject: upstream.URL, Message: fmt.Sprintf(
					"the upstream %s failed at %s: %s", upstream.URL, clock.Now().Format(time.TimeOnly), safetext.Excerpt([]byte(err.Error())))})
			}
			proxy, err := limiter.NewProxy(upstream)
			if err != nil {
				return err
			}
			r.Handler = toApplication(proxy, upstream.PassHeaders)
		}
		proxies[r.Upstream] = r.Handler
		r.DryRun = r.DryRun || d.DryRun
		routes = append(routes, r.Route)
	}
	d.proxies = proxies
	return d.limiter.Configure(routes)
}

func (d *daemon) identify(r *http.Request) limiter.Client {
	rules := d.settings.Load().rules
	sender := rules.Sender(r)
	who := limiter.Client{Addr: sender.Addr, Prefix: rules.Prefix(sender.Addr), Proxied: sender.Proxied}
	if !sender.Garbled { // or a bad header would win a client the privileges of its proxy
		who.BannedFor, who.Exempt = d.standing(sender.Addr)
		who.Exempt = who.Exempt || rules.Allows(sender.Addr)
	}
	return who
}

func (d *daemon) standing(addr netip.Addr) (bannedFor time.Duration, exempt bool) {
	now := clock.Now()
	standing := d.ledger.Standing(addr, now)
	if standing.Banned() && !d.DryRun && d.settings.Load().mode != registry.Observe {
		bannedFor = standing.BannedUntil.Sub(now)
	}
	return bannedFor, standing.Exempt
}

func (d *daemon) observe(e limiter.Event) {
	d.traffic.count(e)
	d.metrics.countRefusals(e)
	if e.Code != "" && e.Client.Proxied {
		d.pipeline.Excuse(e.Client.Prefix, e.Status, clock.Now())
	}
	if e.Code == limiter.NoRoute {
		d.notices.Note(health.Problem{Kind: health.NoRoute, Message: fmt.Sprintf("the proxy answered 404, since no route matches %s: add that host or path to a match in limit.d, or add [route default]",
			safetext.Excerpt([]byte(e.Request.Method+" "+e.Request.Host+e.Request.URL.Path)))})
	}
	// A host that is out of touch may not have heard of a key.
	if !e.Earned || e.Code == limiter.KeyInvalid && d.cluster != nil && !d.cluster.Status().Connected {
		return
	}
	now := clock.Now()
	evidence := now.UTC().AppendFormat(make([]byte, 0, 256), time.RFC3339)
	for _, part := range [...]string{" ", e.Request.Method, " ", e.Request.URL.Path, ": ", string(e.Code), " on route ", e.Route} {
		evidence = append(evidence, part...)
	}
	strike := pipeline.RequestStrike{Jail: jail.Limiter, Addr: e.Client.Addr, Route: e.Route, Target: e.Request.RequestURI, Evidence: evidence, At: now}
	if reason, spared := d.pipeline.Strike(strike); spared && reason != client.Allowlisted {
		d.notices.Note(health.Problem{Kind: health.NoClient, Subject: "proxy", Message: fmt.Sprintf(
			"the proxy refuses %s (%s), which is never banned. If that is a proxy, all its clients share one limit: "+
				"set X-Real-IP and realip in nginx, or list it in trusted_proxies", e.Client.Addr, reason)})
	}
}

func (d *daemon) limiterProblems() (problems []health.Problem) {
	status := d.limiter.Status()
	if status.Redis != nil {
		problems = append(problems, health.Problem{Kind: health.Alone, Subject: "limiter", Message: fmt.Sprintf(
			"Redis does not answer the limiter within 90 ms, so on_error decides for each route: %v", status.Redis)})
	}
	for _, err := range status.Verifiers {
		problems = append(problems, health.Problem{Kind: health.Verifier, Message: "tokens or answers to challenges cannot be verified: " + safetext.Excerpt([]byte(err.Error()))})
	}
	for _, zone := range status.Full {
		problems = append(problems, health.Problem{Kind: health.TableFull, Subject: "zone " + zone, Message: fmt.Sprintf(
			"[zone %s] holds its limit of keys, and forgets those that have used the least", zone)})
	}
	return problems
}
