package action

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/serial"
)

// Options are what a Runner works with.
type Options struct {
	Ledger  *banner.Ledger
	Now     func() time.Time
	Log     *slog.Logger
	Notices *health.Notices
	// Count is told of each command that has run, and whether it succeeded.
	Count func(jail string, succeeded bool)
}

// A Runner is safe for concurrent use. Each action has a queue of its own, so one that hangs holds up no other.
type Runner struct {
	Options
	settings atomic.Pointer[Settings]
	// ctx ends the commands that still run at a stop.
	ctx    context.Context
	cancel func()

	asking      sync.WaitGroup
	askingSlots chan struct{}
	held        atomic.Int32

	mailer mailer

	mu     sync.Mutex
	duties map[dutyKey]*duty
	lanes  map[laneKey]*lane
	// unsaved has the duties that have changed since TakeChanges.
	unsaved map[dutyKey]struct{}
	// feed is nil, and checks does not tick, while there are no duties.
	feed   *banner.Feed
	checks *time.Ticker
}

// A lane runs the commands of one action of one jail, in order.
type lane struct {
	serial.Queue
	// started has the actionstart scripts that have run. Only the queue's goroutine uses it.
	started map[string]bool
}

type laneKey struct{ jail, action string }

// New takes the duties from before a restart. It runs nothing until Configure.
func New(options Options, saved []Duty) *Runner {
	r := &Runner{
		Options: options, askingSlots: make(chan struct{}, maxAsking),
		duties: map[dutyKey]*duty{}, unsaved: map[dutyKey]struct{}{}, lanes: map[laneKey]*lane{}, checks: time.NewTicker(checkInterval),
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.mailer = mailer{runner: r, digests: map[digestKey]*digest{}}
	r.settings.Store(&Settings{})
	for _, d := range saved {
		r.duties[d.key()] = &duty{Duty: d}
	}
	return r
}

// Configure also has every duty looked at again, since its client may be protected now.
func (r *Runner) Configure(settings Settings) {
	r.settings.Store(&settings)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, d := range r.duties {
		d.checkAt = time.Time{}
	}
	r.followLocked()
}

// OnBan takes a ban that this host has decided, once it is in the ledger. It never waits.
func (r *Runner) OnBan(ban Ban) {
	settings := r.settings.Load()
	if settings.Suspended {
		return
	}
	jail := settings.Jails[ban.Jail]
	for _, command := range jail.Commands {
		if !ban.Imported || !command.OnlyNew {
			r.addDuty(Duty{Ban: ban, Action: command.Name})
		}
	}
	if settings.Mail.Server != nil && !ban.Imported {
		for i := range jail.Mails {
			r.mailer.add(ban, jail.Mails[i], settings)
		}
	}
}

// Run looks for bans that have ended, until ctx does.
func (r *Runner) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.checks.C:
			r.check()
		}
	}
}

// Settle returns once no ban waits for an ignorecommand. When ctx ends, those that still do are not made.
func (r *Runner) Settle(ctx context.Context) {
	defer context.AfterFunc(ctx, r.cancel)()
	r.asking.Wait()
}

// Close sends the mail that is gathered, and lets commands run until ctx ends. What is left is done after the next start.
func (r *Runner) Close(ctx context.Context) {
	defer context.AfterFunc(ctx, r.cancel)()
	r.mailer.flush()
	r.mu.Lock()
	lanes := r.lanes
	r.lanes = nil
	r.mu.Unlock()
	for _, l := range lanes {
		l.Close(ctx)
	}
}
