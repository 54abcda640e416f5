package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/banner/nft"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/cluster"
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/source"
)

// hostsTimeout keeps status quick while Redis hangs.
const hostsTimeout = 500 * time.Millisecond

// An inspection is what each part says of itself.
type inspection struct {
	sources  source.Status
	pipeline pipeline.Status
	firewall nft.Status
	cluster  *cluster.Status
	problems []health.Problem
}

// inspect takes the locks of the sources and the pipeline, so it does not return if they are stuck.
func (m *Monitor) inspect(now time.Time) inspection {
	found := inspection{sources: m.Sources.Status(), pipeline: m.Pipeline.Status(now), problems: []health.Problem{}}
	add := func(problems []health.Problem) { found.problems = append(found.problems, problems...) }
	add(found.sources.Problems)
	add(found.pipeline.Problems)
	if m.Cluster != nil {
		found.cluster = new(m.Cluster.Status())
		add(found.cluster.Problems)
		if slices.Contains(m.Config().Alerts.Disabled, alert.RedisLost) { // as where hosts come and go
			found.problems = slices.DeleteFunc(found.problems, func(p health.Problem) bool { return p.Kind == health.HostLost })
		}
	}
	add(m.Proxy.Problems())
	add(m.Rules.Problems())
	if m.Markers != nil {
		add(m.Markers.Problems())
	}
	add(modeProblems(m.Registry.Mode(now), now))
	add(m.Watcher.Problems())
	add(m.OtherProblems())
	add(configProblems(m.Config()))
	if m.Mirror != nil {
		found.firewall = m.Mirror.Status()
		add(firewallProblems(found.firewall, now))
	}
	return found
}

func modeProblems(mode registry.Mode, now time.Time) []health.Problem {
	if mode.Name != registry.Observe {
		return nil
	}
	return []health.Problem{{Kind: health.Suspended, Message: fmt.Sprintf(
		"nothing is enforced for another %s, since the mode is observe: edgeban mode normal ends that", duration.Format(mode.Until.Sub(now)))}}
}

func configProblems(cfg *config.Config) (problems []health.Problem) {
	if waiting := cfg.AwaitingRestart; len(waiting) > 0 {
		problems = append(problems, health.Problem{Kind: health.Reload, Subject: "restart", Message: fmt.Sprintf(
			"a change of %s is not in force, since a reload cannot make it: run systemctl restart edgeban", strings.Join(waiting, " and "))})
	}
	for _, j := range cfg.Skipped {
		problems = append(problems, health.Problem{Kind: health.JailSkipped, Subject: j.Name, Message: fmt.Sprintf("[%s] is enabled but does not run: %s", j.Name, j.Reason)})
	}
	return problems
}

func firewallProblems(status nft.Status, now time.Time) (problems []health.Problem) {
	if status.Err != nil {
		problems = append(problems, health.Problem{Kind: health.Firewall, Message: "bans do not reach the kernel, which is tried again twice a second: " + status.Err.Error()})
	}
	if health.IsRecent(status.LastRepair, now) {
		problems = append(problems, health.Problem{Kind: health.Repaired, Message: fmt.Sprintf(
			"something removed or changed the nftables table inet edgeban at %s, and it was restored: make your firewall flush only its own tables", status.LastRepair.Format(time.TimeOnly))})
	}
	return problems
}

// Check returns the problems that there are now, and when the slowest source last looked for lines.
func (m *Monitor) Check(now time.Time) (_ []health.Problem, lastCheck time.Time) {
	found := m.inspect(now)
	return found.problems, found.sources.LastCheck
}

// Status also asks Redis for the other hosts.
func (m *Monitor) Status() control.Status {
	var hosts []cluster.Host
	if m.Cluster != nil {
		ctx, cancel := context.WithTimeout(context.Background(), hostsTimeout)
		defer cancel()
		hosts, _ = m.Cluster.Hosts(ctx) // the last contacts show how old they are
	}
	now := clock.Now()
	status := m.statusFrom(m.inspect(now), now)
	if status.Cluster == nil {
		return status
	}
	status.Cluster.Hosts = append([]cluster.Host{}, hosts...)
	for _, host := range hosts {
		if host.Node != status.Node && clock.Now().Sub(host.Seen) < time.Minute {
			status.Problems = append(status.Problems, host.Problems()...)
		}
	}
	status.Healthy = len(status.Problems) == 0
	return status
}

func (m *Monitor) statusFrom(found inspection, now time.Time) control.Status {
	mode := m.Registry.Mode(now)
	bans := m.Census.Count(now)
	status := control.Status{
		Version: m.Version, Node: m.Config().Node, Started: m.Started.UTC().Truncate(time.Second), DryRun: m.DryRun,
		Mode: mode.Name, ModeUntil: mode.Until, Bans: bans.Enforced, Observed: bans.Observed, JailBans: bans.Jails,
		Cluster: found.cluster, Leaks: found.pipeline.Leaks, Problems: found.problems, Healthy: len(found.problems) == 0,
		Jails: []control.JailStatus{}, Logs: []control.LogStatus{}, Routes: m.Proxy.Routes(),
		Status: m.Rules.Status(), Crowd: m.Crowd.Status(now), Gate: m.gateStatus(), Alerts: append(alert.Active{}, m.Watcher.Firing()...),
	}
	for _, j := range found.pipeline.Jails {
		status.Jails = append(status.Jails, control.JailStatus{Status: j, Bans: bans.Jails[j.Name]})
	}
	logs := map[string]pipeline.LogStatus{}
	for path := range found.sources.Lag {
		logs[path] = pipeline.LogStatus{Path: path}
	}
	for _, log := range found.pipeline.Logs {
		logs[log.Path] = log
	}
	for _, path := range slices.Sorted(maps.Keys(logs)) {
		status.Logs = append(status.Logs, control.LogStatus{LogStatus: logs[path], Lag: found.sources.Lag[path]})
	}
	return status
}

func (m *Monitor) gateStatus() *control.GateStatus {
	if m.Config().Listen.Gate == "" {
		return nil
	}
	if m.Markers == nil {
		return &control.GateStatus{WhyAll: "it has no markers"}
	}
	if err := m.Markers.WhyAsking(); err != nil {
		return &control.GateStatus{WhyAll: err.Error()}
	}
	return &control.GateStatus{}
}
