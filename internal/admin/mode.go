package admin

import (
	"errors"
	"time"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/registry"
)

// maxModeTime keeps a switch from being forgotten.
const maxModeTime = 7 * 24 * time.Hour

func (a *Admin) setMode(user string, change control.ModeChange) (control.Outcome, error) {
	e := a.stamp(registry.Entry{Mode: &registry.Mode{Name: change.Mode}}, user, change.Reason)
	if change.Mode != registry.Normal {
		e.Mode.Until = e.At.Add(change.For)
	}
	if e.Validate() != nil || change.For < time.Second || change.For > maxModeTime {
		return control.Outcome{}, errors.New("a mode is attack, observe or normal, and lasts from a second to a week")
	}
	return a.changeRegistry(e), nil
}

func (a *Admin) suspension() string {
	return control.Suspension(a.Mirror == nil, a.Registry.Mode(clock.Now()).Name)
}
