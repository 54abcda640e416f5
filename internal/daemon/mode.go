package daemon

import (
	"errors"
	"fmt"
	"time"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/registry"
)

// maxModeTime keeps a switch from being forgotten.
const maxModeTime = 7 * 24 * time.Hour

func (d *daemon) setMode(user string, change control.ModeChange) (control.Outcome, error) {
	e := d.stamp(&registry.Entry{Mode: &registry.Mode{Name: change.Mode}}, user, change.Reason)
	if change.Mode != registry.Normal {
		e.Mode.Until = e.At.Add(change.For)
	}
	if e.Validate() != nil || change.For < time.Second || change.For > maxModeTime {
		return control.Outcome{}, errors.New("a mode is attack, observe or normal, and lasts from a second to a week")
	}
	return d.decree(e), nil
}

// followMode is called when the registry changes, and often enough to see a mode end.
func (d *daemon) followMode() {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	if next := *d.settings.Load(); next.mode != d.registry.Mode(clock.Now()).Name {
		d.applyLocked(&next)
		d.Log.Info("the mode is now " + string(next.mode))
	}
}

// applyLocked puts settings in force, as the mode changes them.
func (d *daemon) applyLocked(next *settings) {
	cfg := next.Config
	next.mode = d.registry.Mode(clock.Now()).Name
	switch next.mode {
	case registry.Attack:
		cfg = cfg.Tightened()
	case registry.Observe:
		cfg = cfg.Observing()
	}
	d.settings.Store(next)
	d.pipeline.Configure(cfg.Pipeline(), next.rules, clock.Now())
	if d.mirror != nil {
		d.mirror.Suspend(cfg.Suspended)
	}
	if err := d.configureLimiterLocked(cfg); err != nil { // which loading the configuration has ruled out
		d.notices.Note(health.Problem{Kind: health.Reload, Subject: "routes", Message: "the proxy keeps its old routes: " + err.Error()})
	}
}

func (d *daemon) modeProblems(now time.Time) []health.Problem {
	if mode := d.registry.Mode(now); mode.Name == registry.Observe {
		return []health.Problem{{Kind: health.Suspended, Message: fmt.Sprintf(
			"nothing is enforced for another %s, since the mode is observe: edgeban mode normal ends that", duration.Format(mode.Until.Sub(now)))}}
	}
	return nil
}
