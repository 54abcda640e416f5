package daemon

import (
	"fmt"
	"time"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/health"
)

const minClockStep = 5 * time.Second

var processStart = time.Now()

// clockSkew changes only when the wall clock is set.
func clockSkew() time.Duration {
	return clock.Now().Round(0).Sub(processStart) - time.Since(processStart)
}

// followClock makes the kernel and the jails go by a clock that was set. The ledger's times stay,
// since other hosts share them, and the step may be what made the clock right.
func (d *daemon) followClock(before time.Duration) (skew time.Duration) {
	skew = clockSkew()
	step := (skew - before).Round(time.Second)
	if step.Abs() < minClockStep {
		return skew
	}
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
	return skew
}
