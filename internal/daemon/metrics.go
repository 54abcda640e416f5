package daemon

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/cluster"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/limiter"
)

// metrics counts events as they happen, and reads the rest off the daemon's status at each scrape.
// No label ever holds an address or other client text.
type metrics struct {
	registry       *prometheus.Registry
	bans, observed *prometheus.CounterVec

	requests, exceeded, failedLogins, gate *prometheus.CounterVec
	// jails are the names that may be labels. Other hosts could bring any number of others.
	jails atomic.Pointer[[]string]
}

func newMetrics(d *daemon) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), statusCollector{d})
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		registry: registry,
		bans:     counter("edgeban_bans_total", "Enforced bans, by where they were decided.", "jail", "origin"),
		observed: counter("edgeban_observed_bans_total", "Bans that observing jails would have made.", "jail"),

		requests:     counter("edgeban_requests_total", "Requests to the proxy.", "route", "outcome"),
		exceeded:     counter("rate_limit_exceeded_total", "Requests that the proxy answered with 429, or would have but for a dry run.", "route", "zone", "code"),
		failedLogins: counter("edgeban_failed_logins_total", "Answers with a route's failure status.", "route"),
		gate:         counter("edgeban_gate_requests_total", "Questions to the gate.", "outcome"),
	}
	m.declare(d.settings.Load().Config)
	return m
}

// declare starts each series at zero, without which a rate misses its first ban.
func (m *metrics) declare(cfg *config.Config) {
	jails := []string{config.ManualJail}
	m.bans.WithLabelValues(config.ManualJail, string(byOperator))
	for _, j := range cfg.Enabled() {
		if jails = append(jails, j.Name); j.Enforce == banner.Observe {
			m.observed.WithLabelValues(j.Name)
			continue
		}
		if m.bans.WithLabelValues(j.Name, string(byJail)); cfg.Redis != nil {
			m.bans.WithLabelValues(j.Name, string(byCluster))
		}
	}
	m.jails.Store(&jails)
	for _, r := range cfg.Routes {
		for _, outcome := range []outcome{allowed, refused, denied, failed} {
			m.requests.WithLabelValues(r.Name, string(outcome))
		}
		for _, z := range r.Zones {
			m.exceeded.WithLabelValues(r.Name, z.Name, string(limiter.RateLimitExceeded))
		}
		if r.Lockout != nil {
			m.failedLogins.WithLabelValues(r.Name)
		}
	}
}

// An outcome is what became of a request to the proxy.
type outcome string

const (
	allowed outcome = "allowed"
	// refused is a 429 of the proxy's own, denied any other 4xx and failed a 5xx.
	refused outcome = "refused"
	denied  outcome = "denied"
	failed  outcome = "failed"
)

func outcomeOf(e limiter.Event) outcome {
	switch {
	case e.Code == "":
		return allowed
	case e.Status == http.StatusTooManyRequests:
		return refused
	case e.Status < http.StatusInternalServerError:
		return denied
	}
	return failed
}

func (m *metrics) countRequest(e limiter.Event) {
	route, outcome := cmp.Or(e.Route, "(none)"), outcomeOf(e)
	if m.requests.WithLabelValues(route, string(outcome)).Inc(); outcome == refused {
		m.exceeded.WithLabelValues(route, e.Zone, string(e.Code)).Inc()
	}
	for _, zone := range e.DryRuns {
		m.exceeded.WithLabelValues(route, zone, "DRY_RUN").Inc()
	}
	if e.FailedLogin {
		m.failedLogins.WithLabelValues(route).Inc()
	}
}

func (m *metrics) countBan(r banner.Record, from origin) {
	if !slices.Contains(*m.jails.Load(), r.Jail) {
		r.Jail = "other"
	}
	if r.Enforce == banner.Observe {
		m.observed.WithLabelValues(r.Jail).Inc()
	} else {
		m.bans.WithLabelValues(r.Jail, string(from)).Inc()
	}
}

func (d *daemon) metricsRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(d.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if d.inspect(clock.Now()).firewall.Err != nil {
			http.Error(w, "bans do not reach the kernel", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

type statusCollector struct{ *daemon }

// Describe sends nothing, which registers the collector as unchecked.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	// labels are pairs of name and value.
	emit := func(name, help string, value float64, labels ...string) {
		kind, constant := prometheus.GaugeValue, prometheus.Labels{}
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		for i := 0; i < len(labels); i += 2 {
			constant[labels[i]] = strings.ToValidUTF8(labels[i+1], "?")
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, constant), kind, value)
	}
	now := clock.Now()
	found := c.inspect(now)
	status := c.statusFrom(found, now)

	emit("edgeban_build_info", "The running version.", 1, "version", status.Version)
	emit("edgeban_bans_active", "Enforced bans in force.", float64(status.Bans))
	emit("edgeban_ban_leaks_total", "Requests that were served to banned clients.", float64(status.Leaks))
	emit("edgeban_firewall_errors_total", "Failed writes to nftables.", float64(found.firewall.Failures))
	emit("edgeban_firewall_repairs_total", "Times that the nftables table was found changed and was restored.", float64(found.firewall.Repairs))
	for _, j := range status.Jails {
		emit("edgeban_strikes_total", "Strikes counted on this host.", float64(j.Strikes), "jail", j.Name)
		emit("edgeban_clients_tracked", "Clients with strikes or remembered offences.", float64(j.Clients), "jail", j.Name)
	}
	for _, log := range status.Logs {
		emit("edgeban_log_lines_total", "Lines read, understood or not.", float64(log.Lines), "path", log.Path)
		emit("edgeban_log_unparsed_total", "Lines that were not understood, or were too long.", float64(log.Unparsed), "path", log.Path)
		emit("edgeban_log_lag_bytes", "Bytes written but not read yet.", float64(log.Lag), "path", log.Path)
	}
	if c := status.Cluster; c != nil {
		emit("edgeban_cluster_connected", "Whether this host is in step with Redis.", map[bool]float64{true: 1}[c.Connected])
		emit("edgeban_cluster_clock_offset_seconds", "How far this host's clock is ahead of Redis's.", c.Offset)
		emit("edgeban_cluster_queued", "Records and strikes that wait for Redis.", float64(c.Queued))
		emit("edgeban_cluster_resyncs_total", "Times that the ledger was compared with Redis.", float64(c.Resyncs))
		for outcome, n := range map[string]uint64{"sent": c.StrikesSent, "received": c.StrikesHeard, "dropped": c.StrikesDropped} {
			emit("edgeban_cluster_strikes_total", "Strikes shared between hosts.", float64(n), "outcome", outcome)
		}
		for _, why := range cluster.Refusals {
			emit("edgeban_cluster_refused_total", "Messages and stored records that were not believed.", float64(c.Refused[why]), "reason", string(why))
		}
	}
	problems := map[health.Kind]int{}
	for _, p := range status.Problems {
		problems[p.Kind]++
	}
	for _, kind := range health.Kinds {
		emit("edgeban_problems", "Problems that status shows now.", float64(problems[kind]), "kind", string(kind))
	}
}
