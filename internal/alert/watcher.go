// Package alert tells operators of spikes and faults, once for a whole cluster.
//
// Every host reports what it has seen. The one that holds the lease judges all reports, and keeps the active
// alerts where its successor finds them. Nothing that bans ever waits for this package.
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
	deputyWindows    = 3
	leaseBreakRounds = 3
)

// A Coordinator is where the hosts of a cluster meet.
type Coordinator interface {
	// Post files this host's report. If it can send alerts, it also takes or keeps the lease where it is free.
	Post(ctx context.Context, report Report, canSend bool, lease time.Duration) (Round, error)
	Save(ctx context.Context, active Active) error
	// Leave says that this host stops on purpose.
	Leave(ctx context.Context)
}

// A Round is what a host learns from posting its report.
type Round struct {
	Leader, Deputy bool
	// Active is the cluster's, unless Redis has lost it.
	Active    Active
	HasActive bool
	// Reports has those of all hosts, for the leader. A host that has fallen silent reports health.Alone.
	Reports []Report
}

// A Sample is the daemon's counters, which only grow, and its problems.
type Sample struct {
	FailedLogins uint64
	Routes       map[string]RouteSample
	Problems     []health.Problem
	// Crowd is nil unless there is one.
	Crowd *Level
}

// A RouteSample counts a route's requests, and the refused ones among them.
type RouteSample struct{ Requests, Refused uint64 }

// Options connect a Watcher to the daemon.
type Options struct {
	Node     string
	Settings func() Settings
	Sample   func() Sample
	Now      func() time.Time
	// Coordinator is nil on a host that stands alone.
	Coordinator Coordinator
	// Active is what Watcher.Active returned before a restart.
	Active Active
}

// A Watcher is safe for concurrent use.
type Watcher struct {
	options  Options
	notifier notifier

	// These belong to the goroutine of Run.
	logins            *series
	requests, refused map[string]*series
	lasted            map[ID]int
	// own has the alerts that this host raised on its own, and last is what it last heard of the cluster.
	own  Active
	last Round
	// unsent has those of a host without receivers, which only status shows.
	unsent Active
	// unsaved is true if last's alerts are newer than the coordinator's.
	unsaved bool
	// aloneSince is zero while the coordinator answers, and joined is true once it has.
	aloneSince time.Time
	joined     bool
	// roundsWithoutLease is the rounds for which this host leaves the lease to others.
	roundsWithoutLease int
	// untoldRounds is for how many the leader has raised no alert for a crowd that this host sees.
	untoldRounds int

	mu              sync.Mutex
	bans, repeaters *series
	repeater        string
	saved, firing   Active
}

// New returns a Watcher that only counts before Run.
func New(options Options) *Watcher {
	return &Watcher{
		options: options, notifier: notifier{node: options.Node, now: options.Now, states: map[string]receiverState{}},
		logins: newSeries(), bans: newSeries(), repeaters: newSeries(), requests: map[string]*series{}, refused: map[string]*series{},
		own: slices.Clone(options.Active), saved: options.Active,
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

// Active is what must outlive the process, so that a restart neither repeats an alert nor leaves one unresolved.
func (w *Watcher) Active() Active {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.saved
}

// Firing returns the alerts that fire as far as this host knows, whether or not anybody receives them.
func (w *Watcher) Firing() Active {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.firing
}

// Problems names the receivers that alerts do not reach.
func (w *Watcher) Problems() []health.Problem { return w.notifier.problems() }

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
	if w.options.Coordinator != nil {
		w.options.Coordinator.Leave(context.WithoutCancel(ctx))
	}
}

func (w *Watcher) round(ctx context.Context, settings Settings, lease time.Duration) {
	report := w.report(settings.Window)
	receivers := receiversOf(settings)
	now := w.options.Now().UTC()
	// Another host may reach a receiver that this one does not.
	w.roundsWithoutLease--
	if w.last.Leader && w.notifier.stuck() {
		w.roundsWithoutLease = leaseBreakRounds
	}
	inTouch := w.post(ctx, report, len(receivers) > 0 && w.roundsWithoutLease <= 0, lease)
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
		w.last.Active.resolve(findings, false, settings.Window, now)
		w.last.Active = w.last.Active.raise(w.due(findings, told), now)
	case len(receivers) == 0:
		w.unsent.resolve(local, false, settings.Window, now)
		w.unsent = w.unsent.raise(w.due(local, nil), now).prune(nil, now)
	case !inTouch:
		w.last.Active.resolve(local, true, settings.Window, now)
		told := w.last.Active.firing()
		if w.joined && !w.last.Leader && (!w.last.Deputy || time.Since(w.aloneSince) < deputyWindows*settings.Window) {
			told = append(told, ID{Name: RedisLost})
		}
		w.own = w.own.raise(w.due(local, told), now)
	default:
		w.lasted = nil
		w.raiseUntoldCrowd(local, now)
	}
	w.noteFiring(len(receivers) > 0)
	w.deliver(ctx, receivers, w.last.Leader, now)
}

func (w *Watcher) noteFiring(canSend bool) {
	known := w.unsent
	if canSend {
		w.unsent = nil
		known = slices.Concat(w.last.Active, w.own)
	}
	var firing Active
	for _, a := range known {
		if a.firing() && !slices.Contains(firing.firing(), a.ID) {
			firing = append(firing, Alert{ID: a.ID, Summary: a.Summary, Began: a.Began, Threshold: a.Threshold})
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.firing = firing
}

// raiseUntoldCrowd speaks for a leader whose version knows no crowds.
func (w *Watcher) raiseUntoldCrowd(local []finding, now time.Time) {
	crowds := slices.DeleteFunc(local, func(f finding) bool { return f.Name != Crowd })
	w.untoldRounds++
	if len(crowds) == 0 || slices.Contains(w.last.Active.firing(), ID{Name: Crowd}) {
		w.untoldRounds = 0
	}
	if w.untoldRounds > faultRounds {
		w.own = w.own.raise(crowds, now)
	}
}

func (w *Watcher) post(ctx context.Context, report Report, canSend bool, lease time.Duration) (inTouch bool) {
	if w.options.Coordinator == nil {
		return false
	}
	round, err := w.options.Coordinator.Post(ctx, report, canSend, lease)
	if err != nil {
		if w.aloneSince.IsZero() {
			w.aloneSince = time.Now()
		}
		return false
	}
	if !round.HasActive || round.Leader && w.last.Leader && w.unsaved {
		round.Active = w.last.Active
	}
	w.last = round
	w.joined = true
	w.aloneSince = time.Time{}
	return true
}

// due picks the findings that are alerts, apart from those that operators have been told of otherwise.
func (w *Watcher) due(findings []finding, told []ID) (due []finding) {
	lasted := map[ID]int{}
	for _, f := range findings {
		if f.value < f.threshold || slices.Contains(told, f.ID) {
			continue
		}
		lasted[f.ID] = w.lasted[f.ID] + 1
		if !f.isFault() || lasted[f.ID] > faultRounds {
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
	for i := 0; leads && i < len(w.last.Active); i++ {
		alerts = append(alerts, &w.last.Active[i])
	}
	w.notifier.deliver(ctx, receivers, alerts)
	w.own = w.own.prune(receivers, now)
	if leads {
		w.last.Active = w.last.Active.prune(receivers, now)
		w.unsaved = w.options.Coordinator.Save(context.WithoutCancel(ctx), w.last.Active) != nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.saved = slices.Clone(w.own)
}

func (w *Watcher) report(window time.Duration) Report {
	sample := w.options.Sample()
	w.logins.follow(sample.FailedLogins)
	r := Report{Node: w.options.Node, Logins: w.logins.level(window), Routes: map[string]Share{}, Crowd: sample.Crowd, Told: w.own.firing()}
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
