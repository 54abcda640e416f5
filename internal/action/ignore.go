package action

import (
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/edgeban/edgeban/internal/health"
)

const (
	ignoreTimeout = 10 * time.Second
	// maxAsking is how many ignorecommands run at once, and maxHeld how many bans may wait for one.
	maxAsking, maxHeld = 8, 10_000
)

// Ask runs the jail's ignorecommand, if it has one, and never blocks. If it returns true, it later calls decided on another goroutine.
// Only the status 1 without a complaint means a ban, since a script that crashes has that status too:
// a command that fails cannot say who is to be spared, and a wrong ban is the worse fault.
func (r *Runner) Ask(ban Ban, decided func(spared bool)) (pending bool) {
	script := r.settings.Load().Jails[ban.Jail].Ignore
	if script.Empty() {
		return false
	}
	if r.held.Add(1) > maxHeld {
		r.held.Add(-1)
		r.noteUnasked(ban, fmt.Errorf("%d others wait for it", maxHeld))
		go decided(true)
		return true
	}
	r.asking.Go(func() {
		defer r.held.Add(-1)
		r.askingSlots <- struct{}{}
		err := script.run(r.ctx, ban, ignoreTimeout)
		<-r.askingSlots
		exit, exited := errors.AsType[*exec.ExitError](err)
		complained := errors.Unwrap(err) != nil
		isBan := exited && exit.ExitCode() == 1 && !complained
		if err == nil {
			r.Log.Info("not banned, since ignorecommand spares it", "client", ban.address(), "jail", ban.Jail)
		} else if !isBan {
			r.noteUnasked(ban, err)
		}
		decided(!isBan)
	})
	return true
}

func (r *Runner) noteUnasked(ban Ban, err error) {
	r.Notices.Note(health.Problem{Kind: health.Action, Subject: ban.Jail + " ignorecommand", Message: fmt.Sprintf(
		"[%s] has not banned %s, since its ignorecommand failed (%v): it must exit with 0 to spare a client, and with 1 and nothing on standard error to have it banned", ban.Jail, ban.address(), err)})
}
