package monitor

import (
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/audit"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/proxy"
)

// metrics counts events as they happen. No label ever holds an address or other client text.
type metrics struct {
	gatherer                          prometheus.Gatherer
	bans, observed, repeats, exceeded *prometheus.CounterVec
	commands, flagged                 *prometheus.CounterVec
	bannedClients                     prometheus.Counter
	gateAllowed, gateRefused          prometheus.Counter
	latency                           prometheus.Histogram
	// jails are the names that may be labels. Other hosts could bring any number of others.
	jails atomic.Pointer[[]string]
}

func newMetrics(status prometheus.Collector) *metrics {
	all := prometheus.NewRegistry()
	all.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), status)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(all).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gate := counter("edgeban_gate_requests_total", "Questions to the gate.", "outcome")
	return &metrics{
		gatherer: all,
		bans:     counter("edgeban_bans_total", "Enforced bans, by where they were decided.", "jail", "origin"),
		observed: counter("edgeban_observed_bans_total", "Bans that observing jails would have made.", "jail"),
		repeats:  counter("edgeban_repeat_bans_total", "Enforced bans of repeat offenders that this host decided.", "jail"),
		commands: counter("edgeban_action_commands_total", "Commands of actions that have run.", "jail", "outcome"),
		flagged:  counter("edgeban_flagged_requests_total", "Requests that the WAF or a schema has refused, or only detected.", "route", "by", "outcome"),
		exceeded: counter("rate_limit_exceeded_total", "Requests that the proxy answered with 429, or would have but for a dry run.", "route", "zone", "code"),
		latency: promauto.With(all).NewHistogram(prometheus.HistogramOpts{
			Name: "edgeban_line_to_drop_seconds", Help: "From a ban's last strike to its drop in the kernel.", Buckets: prometheus.ExponentialBuckets(0.00025, 4, 10),
		}),
		bannedClients: counter("edgeban_banned_clients_total", "Clients that the jails of any host have banned. Several bans for one flood count once.").WithLabelValues(),
		gateAllowed:   gate.WithLabelValues("allowed"),
		gateRefused:   gate.WithLabelValues("refused"),
	}
}

// Declare starts each series of a configuration at zero, without which a rate misses its first ban.
func (m *metrics) Declare(cfg *config.Config) {
	m.jails.Store(new(cfg.JailNames()))
	m.bans.WithLabelValues(jail.Manual, string(audit.ByOperator))
	for _, j := range cfg.Enabled() {
		if j.Enforce == banner.Observe {
			m.observed.WithLabelValues(j.Name)
			continue
		}
		m.repeats.WithLabelValues(j.Name)
		m.bans.WithLabelValues(j.Name, string(audit.ByJail))
		if cfg.Redis != nil {
			m.bans.WithLabelValues(j.Name, string(audit.ByCluster))
		}
	}
	for _, r := range cfg.Routes {
		for _, z := range r.Zones {
			m.exceeded.WithLabelValues(r.Name, z.Name, string(guard.RateLimitExceeded))
		}
		for _, outcome := range []guard.Outcome{guard.Detected, guard.Refused} {
			if r.WAF != nil {
				m.flagged.WithLabelValues(r.Name, string(guard.WAF), string(outcome))
			}
			if r.Schema != nil {
				m.flagged.WithLabelValues(r.Name, string(guard.OpenAPI), string(outcome))
			}
		}
	}
}

// CountRequest takes one to the proxy, or one that a rule has limited.
func (m *metrics) CountRequest(e route.Event) {
	if proxy.IsLimited(e) {
		m.exceeded.WithLabelValues(proxy.RouteName(e), e.Zone, string(e.Code)).Inc()
	}
	for _, zone := range e.DryRuns {
		m.exceeded.WithLabelValues(proxy.RouteName(e), zone, "DRY_RUN").Inc()
	}
	for i, f := range e.Findings {
		isFirst := i == 0 || e.Findings[i-1].By != f.By
		if isFirst && f.Outcome != guard.Passed {
			m.flagged.WithLabelValues(proxy.RouteName(e), string(f.By), string(f.Outcome)).Inc()
		}
	}
}

// CountCommand takes one of an action.
func (m *metrics) CountCommand(jail string, succeeded bool) {
	outcome := "failed"
	if succeeded {
		outcome = "succeeded"
	}
	m.commands.WithLabelValues(jail, outcome).Inc()
}

// CountGate takes one of the gate's answers.
func (m *metrics) CountGate(refused bool) {
	if refused {
		m.gateRefused.Inc()
	} else {
		m.gateAllowed.Inc()
	}
}

func (m *metrics) countBan(r banner.Record, from audit.Origin, repeated bool) {
	if !slices.Contains(*m.jails.Load(), r.Jail) {
		r.Jail = "other"
	}
	if r.Enforce == banner.Observe {
		m.observed.WithLabelValues(r.Jail).Inc()
		return
	}
	m.bans.WithLabelValues(r.Jail, string(from)).Inc()
	if repeated && from == audit.ByJail {
		m.repeats.WithLabelValues(r.Jail).Inc()
	}
}
