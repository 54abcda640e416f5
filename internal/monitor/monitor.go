// Package monitor gathers what the parts say of themselves, for status, metrics and alerts alike. It changes nothing.
package monitor

import (
	"fmt"
	"iter"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/banner/nft"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/audit"
	"github.com/edgeban/edgeban/internal/census"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/cluster"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/crowd"
	"github.com/edgeban/edgeban/internal/flood"
	"github.com/edgeban/edgeban/internal/gate/markers"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/proxy"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/rules"
	"github.com/edgeban/edgeban/internal/source/catalog"
)

// Parts are what is watched.
type Parts struct {
	Version string
	Started time.Time
	DryRun  bool
	Config  func() *config.Config

	Sources  *catalog.Set
	Pipeline *pipeline.Pipeline
	Proxy    *proxy.Proxy
	Rules    *rules.Engine
	Crowd    *crowd.Meter
	// Markers is nil if none are written.
	Markers  *markers.Writer
	Census   *census.Census
	Registry *registry.Registry
	Watcher  *alert.Watcher
	// Mirror is nil in a dry run, and Cluster on a host that stands alone.
	Mirror  *nft.Mirror
	Cluster *cluster.Cluster
	// OtherProblems are those of parts that have nothing else to say.
	OtherProblems func() []health.Problem
}

// A Monitor is safe for concurrent use once its Parts are set, which may be after New.
type Monitor struct {
	Parts
	*metrics
	floods, repeatedFloods flood.Tracker
	// untimed has the moments at which bans were earned.
	untimed chan time.Time

	mu        sync.Mutex
	totalBans map[string]int
}

// New returns a monitor whose methods can be handed to the parts that it is to watch.
func New() *Monitor {
	m := &Monitor{untimed: make(chan time.Time, maxTimed), totalBans: map[string]int{}}
	m.metrics = newMetrics(statusCollector{m})
	return m
}

// CountRecord takes one that was news to the ledger.
func (m *Monitor) CountRecord(r banner.Record, from audit.Origin) {
	inForce := r.InForce(clock.Now())
	if m.countForAlerts(r) && inForce {
		m.bannedClients.Inc()
	}
	if r.Kind == banner.Ban && inForce {
		m.countBan(r, from, m.isRepeated(r))
		m.addToTotal(r)
	}
}

// RecallBans gives alerts their baseline back after a restart.
func (m *Monitor) RecallBans(records iter.Seq[banner.Record]) {
	since := m.Started.Add(-alert.Memory(m.Config().Alerts))
	for r := range records {
		if r.At.After(since) {
			m.countForAlerts(r)
		}
		if r.Kind == banner.Ban && r.InForce(m.Started) {
			m.addToTotal(r)
		}
	}
}

func (m *Monitor) addToTotal(r banner.Record) {
	if !slices.Contains(*m.jails.Load(), r.Jail) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totalBans[r.Jail]++
}

// TotalBans counts a jail's bans since the start, and those that were in force then.
func (m *Monitor) TotalBans(jail string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.totalBans[jail]
}

// countForAlerts counts a flood once. It leaves out challenges, and bans by hand, since an imported list is no spike.
func (m *Monitor) countForAlerts(r banner.Record) (newFlood bool) {
	if r.Kind != banner.Ban || !r.Enforce.ShutsOut() || r.Jail == jail.Manual || r.User != "" {
		return false
	}
	ban := flood.Ban{Client: r.Client, Jail: r.Jail, Reason: r.Reason, At: r.At, Until: r.Until}
	age := clock.Now().Sub(r.At)
	newFlood = m.floods.IsNew(ban)
	if newFlood {
		m.Watcher.CountBan(age)
	}
	if m.isRepeated(r) && m.repeatedFloods.IsNew(ban) {
		m.Watcher.CountRepeater(r.Client, age)
	}
	return newFlood
}

func (m *Monitor) isRepeated(r banner.Record) bool {
	return r.Enforce != banner.Challenge && r.Top && r.Offences >= m.Config().Alerts.RepeatOffences
}

// Sweep forgets the floods that are over.
func (m *Monitor) Sweep(now time.Time) {
	m.floods.Sweep(now)
	m.repeatedFloods.Sweep(now)
}

// Sample is what alerts are judged by.
func (m *Monitor) Sample() alert.Sample {
	found := m.inspect(clock.Now())
	sample := alert.Sample{Problems: found.problems, Routes: map[string]alert.RouteSample{}}
	if c := m.Crowd.Status(clock.Now()); c != nil && !c.Until.IsZero() {
		sample.Crowd = &alert.Level{Now: float64(c.Cause.Addresses), Usual: float64(c.Cause.Usual)}
	}
	for _, r := range m.Proxy.Routes() {
		sample.Routes[r.Name] = alert.RouteSample{Requests: r.Allowed + r.Refused + r.Denied + r.Failed, Refused: r.Refused}
		sample.FailedLogins += r.FailedLogins
	}
	for _, j := range found.pipeline.Jails {
		if slices.Contains(m.Config().Alerts.LoginJails, j.Name) {
			sample.FailedLogins += j.Strikes
		}
	}
	return sample
}

// Handler serves the metrics listener, with the status page at its root.
func (m *Monitor) Handler(page http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", page)
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.gatherer, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if m.inspect(clock.Now()).firewall.Err != nil {
			http.Error(w, "bans do not reach the kernel", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
