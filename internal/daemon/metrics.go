package daemon

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/health"
)

// metrics counts events as they happen, and reads the rest off the daemon's status at each scrape.
// No label ever holds an address or other client text.
type metrics struct {
	registry       *prometheus.Registry
	bans, observed *prometheus.CounterVec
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
	}
	m.declare(d.settings.Load().Config)
	return m
}

// declare starts each series at zero, without which a rate misses its first ban.
func (m *metrics) declare(cfg *config.Config) {
	m.bans.WithLabelValues(config.ManualJail, string(byOperator))
	for _, j := range cfg.Enabled() {
		if j.Enforce == banner.Observe {
			m.observed.WithLabelValues(j.Name)
		} else {
			m.bans.WithLabelValues(j.Name, string(byJail))
		}
	}
}

func (m *metrics) countBan(r banner.Record, from origin) {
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
		if d.inspect(time.Now()).firewall.Err != nil {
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
	now := time.Now()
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
	problems := map[health.Kind]int{}
	for _, p := range status.Problems {
		problems[p.Kind]++
	}
	for _, kind := range health.Kinds {
		emit("edgeban_problems", "Problems that status shows now.", float64(problems[kind]), "kind", string(kind))
	}
}
