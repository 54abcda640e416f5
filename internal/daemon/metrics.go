package daemon

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/limiter"
)

// metrics counts events as they happen. No label ever holds an address or other client text.
type metrics struct {
	registry                                *prometheus.Registry
	bans, observed, repeats, exceeded, gate *prometheus.CounterVec
	bannedClients                           prometheus.Counter
	latency                                 prometheus.Histogram
	traffic                                 *traffic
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
		repeats:  counter("edgeban_repeat_bans_total", "Enforced bans of repeat offenders that this host decided.", "jail"),
		exceeded: counter("rate_limit_exceeded_total", "Requests that the proxy answered with 429, or would have but for a dry run.", "route", "zone", "code"),
		traffic:  &d.traffic,
		latency: promauto.With(registry).NewHistogram(prometheus.HistogramOpts{
			Name: "edgeban_line_to_drop_seconds", Help: "From a ban's last strike to its drop in the kernel.", Buckets: prometheus.ExponentialBuckets(0.00025, 4, 10),
		}),
		bannedClients: counter("edgeban_banned_clients_total", "Clients that the jails of any host have banned. Several bans for one flood count once.").WithLabelValues(),
		gate:          counter("edgeban_gate_requests_total", "Questions to the gate.", "outcome"),
	}
	m.declare(d.settings.Load().Config)
	return m
}

// declare starts each series at zero, without which a rate misses its first ban.
func (m *metrics) declare(cfg *config.Config) {
	jails := []string{jail.Manual}
	m.bans.WithLabelValues(jail.Manual, string(byOperator))
	for _, j := range cfg.Enabled() {
		jails = append(jails, j.Name)
		if j.Enforce == banner.Observe {
			m.observed.WithLabelValues(j.Name)
			continue
		}
		m.repeats.WithLabelValues(j.Name)
		m.bans.WithLabelValues(j.Name, string(byJail))
		if cfg.Redis != nil {
			m.bans.WithLabelValues(j.Name, string(byCluster))
		}
	}
	m.jails.Store(&jails)
	for _, r := range cfg.Routes {
		m.traffic.of(r.Name)
		for _, z := range r.Zones {
			m.exceeded.WithLabelValues(r.Name, z.Name, string(limiter.RateLimitExceeded))
		}
	}
}

func (m *metrics) countRefusals(e limiter.Event) {
	if refusedByProxy(e) {
		m.exceeded.WithLabelValues(routeOf(e), e.Zone, string(e.Code)).Inc()
	}
	for _, zone := range e.DryRuns {
		m.exceeded.WithLabelValues(routeOf(e), zone, "DRY_RUN").Inc()
	}
}

func (m *metrics) countBan(r banner.Record, from origin, repeated bool) {
	if !slices.Contains(*m.jails.Load(), r.Jail) {
		r.Jail = "other"
	}
	if r.Enforce == banner.Observe {
		m.observed.WithLabelValues(r.Jail).Inc()
	} else if m.bans.WithLabelValues(r.Jail, string(from)).Inc(); repeated && from == byJail {
		m.repeats.WithLabelValues(r.Jail).Inc()
	}
}

func (d *daemon) metricsRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", d.statusPage())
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
