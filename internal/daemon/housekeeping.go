package daemon

import (
	"context"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/health"
)

const (
	healthInterval = time.Second
	vitalsInterval = 5 * time.Second
	sweepInterval  = time.Minute
)

// keepHouse does the periodic work, and the reloads that a signal asks for.
func (d *daemon) keepHouse(ctx context.Context) {
	checks := time.NewTicker(healthInterval)
	vitals := time.NewTicker(vitalsInterval)
	sweeps := time.NewTicker(sweepInterval)
	defer checks.Stop()
	defer vitals.Stop()
	defer sweeps.Stop()
	watchdog, _ := sd.SdWatchdogEnabled(false) // zero without one
	var redisMoved <-chan struct{}
	if d.redis != nil {
		redisMoved = d.redis.ServersChanged()
	}
	skew := clockSkew()
	journal := health.Journal{Log: d.Log}
	journal.Update(d.inspect(clock.Now()).problems)
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.Reloads:
			_, _ = d.reload() // logged, and kept for status
		case <-vitals.C:
			d.refreshVitals()
		case <-redisMoved:
			d.refreshVitals()
		case <-checks.C:
			d.followMode()
			skew = d.followClock(skew)
			// inspect takes the locks of the tailer and the pipeline, so it does not return if they are stuck.
			found := d.inspect(clock.Now())
			journal.Update(found.problems)
			if watchdog > 0 && time.Since(found.tail.LastCheck) < watchdog {
				d.notify(sd.SdNotifyWatchdog)
			}
		case <-sweeps.C:
			d.pipeline.Sweep(clock.Now())
			d.floods.Sweep(clock.Now())
			d.repeatedFloods.Sweep(clock.Now())
			followed := d.tailer.Status().Lag
			d.pipeline.Retain(func(path string) bool { _, is := followed[path]; return is })
		}
	}
}
