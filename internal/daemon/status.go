package daemon

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/banner/nft"
	"github.com/edgeban/edgeban/internal/cluster"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/source"
)

// repairNotice is how long a repair of the firewall is reported.
const repairNotice = 10 * time.Minute

// An inspection is what each part says of itself.
type inspection struct {
	tail     source.Status
	pipeline pipeline.Status
	firewall nft.Status
	cluster  *cluster.Status
	problems []health.Problem
}

func (d *daemon) inspect(now time.Time) inspection {
	found := inspection{tail: d.tailer.Status(), pipeline: d.pipeline.Status(now)}
	if d.mirror != nil {
		found.firewall = d.mirror.Status()
	}
	found.problems = append(append([]health.Problem{}, found.tail.Problems...), found.pipeline.Problems...)
	if d.cluster != nil {
		found.cluster = new(d.cluster.Status())
		found.problems = append(found.problems, found.cluster.Problems...)
	}
	found.problems = append(found.problems, slices.Concat(d.limiterProblems(), d.modeProblems(now), d.watcher.Problems(), d.saver.Problems(), d.notices.Problems())...)
	report := func(kind health.Kind, err error, consequence string) {
		if err != nil {
			found.problems = append(found.problems, health.Problem{Kind: kind, Message: fmt.Sprintf("%s: %v", consequence, err)})
		}
	}
	current := d.settings.Load()
	report(health.Firewall, found.firewall.Err, "bans do not reach the kernel, which is tried again twice a second")
	report(health.Reload, current.reloadErr, "the last reload was refused, so the old configuration keeps running")
	report(health.Host, current.vitalsErr, "new addresses of this host are not protected")
	if waiting := current.AwaitingRestart; len(waiting) > 0 {
		found.problems = append(found.problems, health.Problem{Kind: health.Reload, Subject: "restart", Message: fmt.Sprintf(
			"a change of %s is not in force, since a reload cannot make it: run systemctl restart edgeban", strings.Join(waiting, " and "))})
	}
	for _, j := range current.Skipped {
		found.problems = append(found.problems, health.Problem{Kind: health.JailSkipped, Subject: j.Name, Message: fmt.Sprintf("[%s] is enabled but does not run: %s", j.Name, j.Reason)})
	}
	if d.damage != "" {
		found.problems = append(found.problems, health.Problem{Kind: health.Store, Subject: "damage", Message: d.damage})
	}
	if last := found.firewall.LastRepair; now.Sub(last) < repairNotice {
		found.problems = append(found.problems, health.Problem{Kind: health.Repaired, Message: fmt.Sprintf(
			"something removed or changed the nftables table inet edgeban at %s, and it was restored: make your firewall flush only its own tables", last.Format(time.TimeOnly))})
	}
	return found
}

func (d *daemon) status(now time.Time) control.Status {
	status := d.statusFrom(d.inspect(now), now)
	d.addHosts(&status)
	return status
}

func (d *daemon) statusFrom(found inspection, now time.Time) control.Status {
	status := control.Status{
		Version: d.Version, Node: d.settings.Load().Node, Started: d.started.UTC().Truncate(time.Second), DryRun: d.DryRun,
		Cluster: found.cluster, Leaks: found.pipeline.Leaks, Problems: found.problems, Healthy: len(found.problems) == 0,
		Jails: []control.JailStatus{}, Logs: []control.LogStatus{}, Routes: d.traffic.routes(),
	}
	mode, bans := d.registry.Mode(now), d.census.Count(now)
	status.Mode, status.ModeUntil = mode.Name, mode.Until
	status.Bans, status.Observed = bans.Enforced, bans.Observed
	for _, j := range found.pipeline.Jails {
		status.Jails = append(status.Jails, control.JailStatus{Status: j, Bans: bans.Jails[j.Name]})
	}
	logs := map[string]pipeline.LogStatus{}
	for path := range found.tail.Lag {
		logs[path] = pipeline.LogStatus{Path: path}
	}
	for _, log := range found.pipeline.Logs {
		logs[log.Path] = log
	}
	for _, path := range slices.Sorted(maps.Keys(logs)) {
		status.Logs = append(status.Logs, control.LogStatus{LogStatus: logs[path], Lag: found.tail.Lag[path]})
	}
	return status
}
