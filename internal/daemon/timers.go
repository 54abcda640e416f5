package daemon

import (
	"context"
	"fmt"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/health"
)

const (
	healthInterval  = time.Second
	addressInterval = 5 * time.Second
	sweepInterval   = time.Minute
)

// runTimers calls the periodic work of the parts, and does the reloads that a signal asks for.
func (d *daemon) runTimers(ctx context.Context) {
	checks := time.Tick(healthInterval)
	addresses := time.Tick(addressInterval)
	sweeps := time.Tick(sweepInterval)
	var redisMoved <-chan struct{}
	if d.redis != nil {
		redisMoved = d.redis.ServersChanged()
	}
	watchdog, _ := sd.SdWatchdogEnabled(false) // zero without one
	memory := shrinker{mostClients: d.ledger.Size()}
	steps := clock.WatchSteps()
	problemLog := &health.ProblemLog{Log: d.Log}
	problems, _ := d.monitor.Check(clock.Now())
	problemLog.Update(problems)
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.Reloads:
			_, _ = d.reload() // logged, and kept for status
		case <-addresses:
			d.refreshProtected()
			memory.shrink(d.ledger.Size(), d.saver)
		case <-redisMoved:
			d.refreshProtected()
		case <-checks:
			d.followMode()
			d.refreshPassSecret()
			if step := steps.Take(); step != 0 {
				d.followClock(step)
			}
			d.checkHealth(problemLog, watchdog)
		case <-sweeps:
			d.pipeline.Sweep(clock.Now())
			d.monitor.Sweep(clock.Now())
			d.traffic.Sweep(clock.Now())
			d.proxy.Router.Lockouts.Sweep()
			d.pipeline.Retain(d.sources.Status().Follows)
		}
	}
}

// checkHealth lets systemd's watchdog starve if the sources or the pipeline are stuck.
func (d *daemon) checkHealth(problemLog *health.ProblemLog, watchdog time.Duration) {
	problems, lastCheck := d.monitor.Check(clock.Now())
	problemLog.Update(problems)
	if watchdog > 0 && time.Since(lastCheck) < watchdog {
		d.notify(sd.SdNotifyWatchdog)
	}
}

// followClock makes the kernel and the jails go by a clock that was set. The ledger's times stay,
// since other hosts share them, and the step may be what made the clock right.
func (d *daemon) followClock(step time.Duration) {
	consequence := "sooner"
	if step < 0 {
		consequence = "later"
		d.pipeline.Recount()
	}
	if d.mirror != nil {
		d.mirror.Rebuild()
	}
	d.notices.Note(health.Problem{Kind: health.Clock, Subject: "step", Message: fmt.Sprintf(
		"the clock was stepped by %v, so earlier bans end that much %s: have NTP slew it instead", step, consequence)})
}
