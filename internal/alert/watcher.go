// Package alert tells operators of spikes and faults, once for a whole cluster.
//
// Every host reports what it has seen. The one that holds the lease judges all reports, and keeps the book of
// alerts where its successor finds it. Nothing that bans ever waits for this package.
package alert

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/health"
)

const (
	roundsPerWindow = 60
	minRound        = 250 * time.Millisecond
	// deputyWindows is how long the deputy leaves the loss of Redis to the leader, which may have gone down with it.
	deputyWindows = 3
	abstainRounds = 3
)

// A Board is where the hosts of a cluster meet.
type Board interface {
	// Post files this host's report. If it can send alerts, it also takes or keeps the lease where it is free.
	Post(ctx context.Context, report Report, canSend bool, lease time.Duration) (Round, error)
	Save(ctx context.Context, book Book) error
	// Leave says that this host stops on purpose.
	Leave(ctx context.Context)
}

// A Round is what a host learns from posting its report.
type Round struct {
	Leader, Deputy bool
	// Book is the cluster's, unless Redis has lost it.
	Book    Book
	HasBook bool
	// Reports has those of all hosts, for the leader. A host that has fallen silent reports health.Alone.
	Reports []Report
}

// A Sample is the daemon's counters, which only grow, and its problems.
type Sample struct {
	FailedLogins uint64
	Routes       map[string]RouteSample
	Problems     []health.Problem
}

// A RouteSample counts a route's requests, and the refused ones among them.
type RouteSample struct{ Requests, Refused uint64 }

// Options connect a Watcher to the daemon.
type Options struct {
	Node     string
	Settings func() Settings
	Sample   func() Sample
	Now      func() time.Time
	// Board is nil on a host that stands alone.
	Board Board
	// Book is what Watcher.Book returned before a restart.
	Book Book
}

// A Watcher is safe for concurrent use.
type Watcher struct {
	options Options
	courier courier

	// These belong to the goroutine of Run.
	logins            *series
	requests, refused map[string]*series
	lasted            map[Key]int
	// own has the alerts that this host raised on its own, and last is what it last heard of the cluster.
	own  Book
	last Round
	// unsaved is true if last's book is newer than the board's.
	unsaved bool
	// aloneSince is zero while the board answers, and joined is true once it has.
	aloneSince time.Time
	joined     bool
	// abstaining is the rounds for which this host leaves the lease to others.
	abstaining int

	mu              sync.Mutex
	bans, repeaters *series
	repeater        string
	saved           Book
}

// New returns a Watcher that only counts before Run.
func New(options Options) *Watcher {
	return &Watcher{
		options: options, courier: courier{node: options.Node, now: options.Now, standing: map[string]standing{}},
		logins: newSeries(), bans: newSeries(), repeaters: newSeries(), requests: map[string]*series{}, refused: map[string]*series{},
		own: slices.Clone(options.Book), saved: options.Book,
	}
}

// CountBan takes a client that a jail of any host has banned.
func (w *Watcher) CountBan(age time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bans.add(age, 1)
	w.bans.first = min(w.bans.first, time.Since(w.bans.began)-age)
}

// CountRepeater takes one that has been banned again and again.
func (w *Watcher) CountRepeater(banned netip.Prefix, age time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.repeaters.add(age, 1)
	w.repeater = client.Name(banned)
}

// Memory is the age up to which bans matter.
func Memory(settings Settings) time.Duration { return (baselineWindows + 1) * settings.Window }

// Book is what must outlive the process, so that a restart neither repeats an alert nor leaves one unresolved.
func (w *Watcher) Book() Book {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.saved
}

// Problems names the receivers that alerts do not reach.
func (w *Watcher) Problems() []health.Problem { return w.courier.problems() }

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for ctx.Err() == nil {
		settings := w.options.Settings()
		pause := max(settings.Window/roundsPerWindow, minRound)
		w.round(ctx, settings, 3*sendTimeout+2*pause)
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	if w.options.Board != nil {
		w.options.Board.Leave(context.WithoutCancel(ctx))
	}
}

func (w *Watcher) round(ctx context.Context, settings Settings, lease time.Duration) {
	report := w.report(settings.Window)
	receivers := receiversOf(settings)
	now := w.options.Now().UTC()
	// Another host may reach a receiver that this one does not.
	w.abstaining--
	if w.last.Leader && w.courier.stuck() {
		w.abstaining = abstainRounds
	}
	inTouch := w.post(ctx, report, len(receivers) > 0 && w.abstaining <= 0, lease)
	if ctx.Err() != nil {
		return
	}
	local := judge(settings, []Report{report})
	leads := inTouch && w.last.Leader
	w.own.resolve(local, false, settings.Window, now)
	switch {
	case leads:
		findings := judge(settings, w.last.Reports)
		told := w.own.firing()
		for _, r := range w.last.Reports {
			told = append(told, r.Told...)
		}
		w.last.Book.resolve(findings, false, settings.Window, now)
		w.last.Book = w.last.Book.raise(w.due(findings, told), now)
	case !inTouch && len(receivers) > 0:
		w.last.Book.resolve(local, true, settings.Window, now)
		told := w.last.Book.firing()
		if w.joined && !w.last.Leader && (!w.last.Deputy || time.Since(w.aloneSince) < deputyWindows*settings.Window) {
			told = append(told, Key{Name: RedisLost})
		}
		w.own = w.own.raise(w.due(local, told), now)
	default:
		w.lasted = nil
	}
	w.deliver(ctx, receivers, w.last.Leader, now)
}

func (w *Watcher) post(ctx context.Context, report Report, canSend bool, lease time.Duration) (inTouch bool) {
	if w.options.Board == nil {
		return false
	}
	round, err := w.options.Board.Post(ctx, report, canSend, lease)
	if err != nil {
		if w.aloneSince.IsZero() {
			w.aloneSince = time.Now()
		}
		return false
	}
	if !round.HasBook || round.Leader && w.last.Leader && w.unsaved {
		round.Book = w.last.Book
	}
	w.last = round
	w.joined = true
	w.aloneSince = time.Time{}
	return true
}

// due picks the findings that are alerts, apart from those that operators have been told of otherwise.
func (w *Watcher) due(findings []finding, told []Key) (due []finding) {
	lasted := map[Key]int{}
	for _, f := range findings {
		if f.value < f.threshold || slices.Contains(told, f.Key) {
			continue
		}
		lasted[f.Key] = w.lasted[f.Key] + 1
		if !f.patient() || lasted[f.Key] > patienceRounds {
			due = append(due, f)
		}
	}
	w.lasted = lasted
	return due
}

func (w *Watcher) deliver(ctx context.Context, receivers []receiver, leads bool, now time.Time) {
	var alerts []*Alert
	for i := range w.own {
		w.own[i].own = true
		alerts = append(alerts, &w.own[i])
	}
	for i := 0; leads && i < len(w.last.Book); i++ {
		alerts = append(alerts, &w.last.Book[i])
	}
	w.courier.deliver(ctx, receivers, alerts)
	w.own = w.own.tidy(receivers, now)
	if leads {
		w.last.Book = w.last.Book.tidy(receivers, now)
		w.unsaved = w.options.Board.Save(context.WithoutCancel(ctx), w.last.Book) != nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.saved = slices.Clone(w.own)
}

func (w *Watcher) report(window time.Duration) Report {
	sample := w.options.Sample()
	w.logins.follow(sample.FailedLogins)
	r := Report{Node: w.options.Node, Logins: w.logins.level(window), Routes: map[string]Share{}, Told: w.own.firing()}
	for route, counts := range sample.Routes {
		if w.requests[route] == nil {
			w.requests[route] = newSeries()
			w.refused[route] = newSeries()
		}
		w.requests[route].follow(counts.Requests)
		w.refused[route].follow(counts.Refused)
		r.Routes[route] = Share{w.requests[route].level(window).Now, w.refused[route].level(window).Now}
	}
	kinds := map[health.Kind]bool{}
	for _, p := range sample.Problems {
		kinds[p.Kind] = true
	}
	r.Problems = slices.Collect(maps.Keys(kinds))

	w.mu.Lock()
	defer w.mu.Unlock()
	r.Bans = w.bans.level(window)
	r.Repeaters = w.repeaters.level(window).Now
	r.Repeater = w.repeater
	return r
}
