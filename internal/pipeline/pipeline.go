// Package pipeline leads log lines through jails and detectors into the ledger.
//
// The daemon and replay share it. It does no I/O and has no clock: lines and the time are arguments.
package pipeline

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/fairlock"
	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/hostnames"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog/blame"
	"github.com/edgeban/edgeban/internal/serial"
	"github.com/edgeban/edgeban/internal/source"
)

// A Ban is one that a jail decided, with the last lines that earned it.
type Ban struct {
	banner.Record
	// Addr is the address within Client that was seen last. A subnet that a line has named has none,
	// and a network has one only for Screen.
	Addr     netip.Addr
	Evidence []string
	// Strikes is how many its rung takes, and Captures is what the filter took from the last of them.
	Strikes  int
	Captures []failregex.Capture
	// Route is the route or the path of the last strike, if this host saw that, and Read is when it was counted.
	Route string
	Read  time.Time
	// FromLog is false of a ban for the proxy's refusals, or for other bans.
	FromLog bool
}

// Options say what a pipeline is for.
type Options struct {
	// Enforced is true if bans bite, so that a request served during one is a leak.
	Enforced bool
	// OnNAT64 must be set if Enforced is. It is told of IPv4 clients whose packets arrive as IPv6.
	OnNAT64 func()
	// Now is set for logs that are live. Slow filters then run beside the pipeline, and Finish must be called.
	Now func() time.Time
	// KeepEvidence fills Ban.Evidence.
	KeepEvidence bool
	// Screen, OnBan and OnStrike are called with the pipeline locked, and only OnBan must be set.
	// If Screen returns true, the ban waits until it calls decided, from another goroutine.
	Screen   func(ban Ban, decided func(spared bool)) (pending bool)
	OnBan    func(Ban)
	OnStrike func(jail string, client netip.Prefix, at time.Time)
	// OnVisit is told of each request's client if the settings say CountsVisits. It too is called with the pipeline locked.
	OnVisit func(client client.ID, at, now time.Time)
	// OnRequest is told of each access line if the settings say CountsTraffic. It must not call the pipeline.
	OnRequest func(*parse.Request)
}

// A Pipeline is safe for concurrent use.
type Pipeline struct {
	options Options
	ledger  *banner.Ledger
	feed    *banner.Feed
	excuses blame.Excuses
	waiting waitingStrikes
	wake    chan struct{}

	mu           sync.Mutex
	settings     Settings
	rules        *client.Rules
	jails        []*jail.Jail
	logs         map[string]*Log
	addressZones []blame.Zone
	newcomers    blame.Newcomers
	copies       blame.Copies
	unbanned     *unbannedRanges
	slow         map[string]*serial.Queue
	resolved     hostnames.Answers
	// refreshed is the client whose bans the jails were last told of. It holds until the ledger or the jails change.
	refreshed    client.ID
	hasRefreshed bool
	// resumed is when bans were last enforced again. None leaks before that.
	resumed time.Time

	leaks, ledgerFull, droppedStrikes health.Notice
}

// New returns a pipeline that has no jails until Configure.
func New(rules *client.Rules, ledger *banner.Ledger, options Options) *Pipeline {
	return &Pipeline{
		options: options, rules: rules, ledger: ledger, feed: ledger.Follow(), wake: make(chan struct{}, 1),
		logs: map[string]*Log{}, slow: map[string]*serial.Queue{}, unbanned: &unbannedRanges{},
	}
}

// Configure sets the jails. Those that keep their names keep their counts.
func (p *Pipeline) Configure(settings Settings, rules *client.Rules, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	if p.settings.Suspended && !settings.Suspended {
		p.resumed = now
	}
	if rules.IPv6Prefix != p.rules.IPv6Prefix { // counts by another length would fall on the wrong clients
		p.jails = nil
	}
	var jails []*jail.Jail
	for _, wanted := range settings.Jails {
		j := p.jailLocked(wanted.Name)
		if j == nil {
			j = jail.New(wanted)
		} else {
			j.Configure(wanted)
		}
		jails = append(jails, j)
	}
	p.settings = settings
	p.rules = rules
	p.jails = jails
	p.hasRefreshed = false
	p.applyResolvedLocked()
	p.addressZones = nil
	for _, name := range settings.Nginx.AddressZones {
		p.addressZones = append(p.addressZones, blame.ZoneOf([]byte(name)))
	}
	for _, l := range p.logs {
		l.assign(l.patterns, jails)
	}
}

// Recount forgets all strikes. After the clock was set back, they would lie in the future and hide new ones.
func (p *Pipeline) Recount() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, j := range p.jails {
		j.ForgetAll()
	}
	p.hasRefreshed = false
}

// SetRules changes who is a proxy and who is protected, but not the length of a client's prefix.
func (p *Pipeline) SetRules(rules *client.Rules) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = rules
}

// SetResolved says for which addresses the host names in ignoreip stand.
func (p *Pipeline) SetResolved(answers hostnames.Answers) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resolved = answers
	p.applyResolvedLocked()
}

func (p *Pipeline) applyResolvedLocked() {
	for _, j := range p.jails {
		j.Resolved = nil
		for _, name := range j.IgnoreNames {
			j.Resolved = append(j.Resolved, p.resolved[name]...)
		}
	}
}

// Sink is how sources reach the pipeline.
func (p *Pipeline) Sink(now func() time.Time) source.Sink {
	return source.Sink{
		Consume: func(batch source.Batch) { p.Read(batch, now()) },
		Date: func(path string, patterns []string, line []byte) source.Stamp {
			return p.date(path, patterns, line, now())
		},
		ReadFirst: p.readFirst,
	}
}

// Read judges the lines that a source hands on.
func (p *Pipeline) Read(batch source.Batch, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	log := p.logLocked(batch.Path, batch.Patterns)
	log.Load(batch, now)
	for l := log.advance(); l != nil; l = log.advance() {
		if p.options.Enforced && l.event.Nginx != nil && !p.settings.Suspended {
			p.noticeLeakLocked(l, now)
			if l.event.Kind == parse.Access && l.event.Nginx.OverNAT64() {
				p.options.OnNAT64()
			}
		}
		if p.settings.CountsVisits && p.options.OnVisit != nil {
			p.noteVisitLocked(l, now)
		}
		l.noteTraffic(now)
		if l.relevant() {
			p.judgeLocked(l, now)
		}
	}
}

// Log returns the reader of a log that stands for the given patterns, for a caller
// that merges several logs by time. A Log is not safe for concurrent use.
func (p *Pipeline) Log(path string, patterns []string) *Log {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.logLocked(path, patterns)
}

// Judge counts the line at which Log.Next stopped.
func (p *Pipeline) Judge(l *Log, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.judgeLocked(l.current, now)
}

// Sweep frees what can no longer matter.
func (p *Pipeline) Sweep(now time.Time) {
	p.ledger.Prune(now)
	p.excuses.Sweep(now)
	p.forgetUnbanned(func() {})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	for p.feed.Waiting() {
		fairlock.Yield(&p.mu)
		p.catchUpLocked()
	}
	p.copies.Sweep(now)
	p.newcomers.Sweep(now)
	for _, j := range p.jails {
		j.Sweep(now, &p.mu)
	}
}

// Retain forgets the logs for which keep is false.
func (p *Pipeline) Retain(keep func(path string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for path := range p.logs {
		if !keep(path) {
			delete(p.logs, path)
		}
	}
}

func (p *Pipeline) logLocked(path string, patterns []string) *Log {
	l := p.logs[path]
	if l == nil {
		l = &Log{pipeline: p, path: path}
		p.logs[path] = l
	}
	if !slices.Equal(l.patterns, patterns) {
		l.assign(patterns, p.jails)
	}
	return l
}

func (p *Pipeline) jailLocked(name string) *jail.Jail {
	for _, j := range p.jails {
		if j.Name == name {
			return j
		}
	}
	return nil
}
