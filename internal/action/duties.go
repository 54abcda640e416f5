package action

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/fairlock"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/serial"
)

const (
	// maxDuties bounds the commands that wait and the unbans that are owed, together. Past it a ban runs no command.
	maxDuties     = 50_000
	checkInterval = 500 * time.Millisecond
	// checksAtOnce bounds how long a new ban can wait for the runner's lock.
	checksAtOnce = 2000
	// A failed unban is tried again after twice as long each time, for about a day. One that always fails must not fill the table.
	firstRetry, longestRetry = 10 * time.Second, time.Hour
	maxTries                 = 32
)

// A Duty is one action's part in one ban: first its actionban, and in the end its actionunban. It is stored,
// so that a ban at another service is lifted even if edgeban is stopped when it ends.
type Duty struct {
	Ban
	Action string `json:"action"`
	// Banned is true once actionban has run.
	Banned bool `json:"banned,omitempty"`
}

type duty struct {
	Duty
	queued  bool
	checkAt time.Time
	tries   int
}

type dutyKey struct {
	laneKey
	client netip.Prefix
}

func (d Duty) key() dutyKey { return dutyKey{laneKey{d.Jail, d.Action}, d.Client} }

// addDuty leaves one that is there already, as from a lower rung: its unban waits for the jail's last ban of that client.
func (r *Runner) addDuty(added Duty) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.duties[added.key()] != nil:
	case len(r.duties) >= maxDuties:
		r.note(added, "full", fmt.Sprintf("was not run for %s, since %d other commands wait or have bans to lift: shorten bantime, or make the command quicker", added.address(), maxDuties))
	default:
		d := &duty{Duty: added}
		r.duties[added.key()] = d
		r.unsaved[d.key()] = struct{}{}
		r.followLocked()
		r.queueLocked(d)
	}
}

// followLocked follows the ledger only while there are duties.
func (r *Runner) followLocked() {
	switch {
	case len(r.duties) > 0 && r.feed == nil:
		r.feed = r.Ledger.Follow()
		r.checks.Reset(checkInterval)
	case len(r.duties) == 0:
		if r.feed != nil {
			r.feed.Close()
		}
		r.feed = nil
		r.checks.Stop()
	}
}

// check queues the duties whose time has come, or whose client the ledger has news of.
func (r *Runner) check() {
	r.mu.Lock()
	feed := r.feed
	r.mu.Unlock()
	if feed == nil {
		return
	}
	changed := map[netip.Prefix]bool{}
	for _, change := range feed.Take() {
		changed[change.Client] = true
	}
	now := r.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := 0
	for _, d := range r.duties {
		if changed[d.Client] {
			d.checkAt = time.Time{}
		}
		if !d.queued && !now.Before(d.checkAt) {
			r.queueLocked(d)
		}
		seen++
		if seen%checksAtOnce == 0 {
			fairlock.Yield(&r.mu)
		}
	}
	r.followLocked()
}

func (r *Runner) queueLocked(d *duty) {
	if r.lanes == nil {
		return
	}
	l := r.lanes[d.key().laneKey]
	if l == nil {
		l = &lane{Queue: serial.Queue{Limit: maxDuties}, started: map[string]bool{}}
		r.lanes[d.key().laneKey] = l
	}
	d.queued = l.Add(1, func() { r.perform(d, l) })
}

// perform runs whichever command the ledger calls for now, so a ban and its unban cannot change places.
func (r *Runner) perform(d *duty, l *lane) {
	r.mu.Lock()
	state := *d
	// A check that finds news while the command runs sets this back.
	d.checkAt = d.Until
	r.mu.Unlock()
	next, done := r.advance(state, l)
	r.mu.Lock()
	defer r.mu.Unlock()
	if done || d.Banned != next.Banned {
		r.unsaved[d.key()] = struct{}{}
	}
	if done {
		delete(r.duties, d.key())
		r.renewLocked(d)
		return
	}
	if d.checkAt.IsZero() {
		next.checkAt = time.Time{}
	}
	next.queued = false
	*d = next
}

// renewLocked keeps a duty whose client was banned again while its unban ran.
func (r *Runner) renewLocked(d *duty) {
	if _, known := r.commandOf(d.Jail, d.Action); known && d.Banned && !r.bannedUntil(d.Duty).IsZero() {
		renewed := &duty{Duty: d.Duty}
		renewed.Banned = false
		r.duties[d.key()] = renewed
	}
}

func (r *Runner) commandOf(jail, action string) (_ Command, known bool) {
	commands := r.settings.Load().Jails[jail].Commands
	i := slices.IndexFunc(commands, func(c Command) bool { return c.Name == action })
	if i < 0 {
		return Command{}, false
	}
	return commands[i], true
}

func (r *Runner) advance(d duty, l *lane) (next duty, done bool) {
	command, known := r.commandOf(d.Jail, d.Action)
	until := r.bannedUntil(d.Duty)
	over := until.IsZero()
	d.checkAt = until
	switch {
	case !known && !over: // it may come back before the ban ends
		return d, !d.Banned
	case !known:
		if d.Banned {
			r.note(d.Duty, "gone", fmt.Sprintf("no longer runs, so it has not lifted its ban of %s: do that by hand", d.address()))
		}
		return d, true
	}
	scripts := command.scriptsFor(d.Ban)
	wanted := !over && !r.settings.Load().Suspended
	switch {
	case !d.Banned && (wanted || scripts.Unban.Empty()):
		// Even one that failed may have done its work, so its unban is owed. One that a stop cut short runs again.
		_ = r.runIn(l, command, d.Duty, "actionban", scripts.Ban)
		d.Banned = r.ctx.Err() == nil
		if d.Banned && !scripts.Unban.Empty() {
			d.Lines = nil // which would make the stored duties large
		}
		return d, d.Banned && scripts.Unban.Empty()
	case d.Banned && !wanted:
		failed := r.runIn(l, command, d.Duty, "actionunban", scripts.Unban) != nil
		if failed && d.tries < maxTries {
			d.checkAt = r.Now().Add(min(firstRetry<<min(d.tries, 10), longestRetry))
			d.tries++
			return d, false
		}
		if failed {
			r.Log.Error("an action has failed for a day to lift its ban, and gives up: do that by hand", "jail", d.Jail, "action", d.Action, "client", d.address())
			r.note(d.Duty, "given up", fmt.Sprintf("has failed for a day to lift its ban of %s, and gives up: do that by hand", d.address()))
		}
		d.tries = 0
		d.Banned = false
	}
	return d, over
}

func (r *Runner) runIn(l *lane, command Command, d Duty, key string, script Script) error {
	if start := command.scriptsFor(d.Ban).Start; !l.started[start.text] {
		l.started[start.text] = r.runScript(command, d, "actionstart", start) == nil
	}
	return r.runScript(command, d, key, script)
}

func (r *Runner) runScript(command Command, d Duty, key string, script Script) error {
	err := script.run(r.ctx, d.Ban, command.Timeout)
	if script.Empty() || r.ctx.Err() != nil {
		return err
	}
	r.Count(d.Jail, err == nil)
	if err != nil {
		r.note(d, "failed", fmt.Sprintf("failed in its %s for %s (%v). Commands run as edgeban's user, in its sandbox, and without CAP_NET_ADMIN", key, d.address(), err))
	}
	return err
}

// bannedUntil is the end of the client's last ban, by any host, or zero if none is in force. Other jails with the same action count too:
// a service such as Cloudflare has one rule for an address, which the end of a short ban must not lift.
func (r *Runner) bannedUntil(d Duty) (until time.Time) {
	now := r.Now()
	if _, spared := r.Ledger.Spared(d.Client, now); spared {
		return until
	}
	for _, record := range r.Ledger.Covering(d.Client) {
		_, hasAction := r.commandOf(record.Jail, d.Action)
		same := record.Kind == banner.Ban && record.Client == d.Client && (record.Jail == d.Jail || hasAction)
		if same && record.InForce(now) && record.Until.After(until) {
			until = record.Until
		}
	}
	return until
}

func (r *Runner) note(d Duty, what, message string) {
	r.Notices.Note(health.Problem{Kind: health.Action, Subject: d.Jail + " " + d.Action + " " + what, Message: fmt.Sprintf("the action %s of [%s] %s", d.Action, d.Jail, message)})
}
