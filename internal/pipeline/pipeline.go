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
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/fairlock"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/nginxlog/blame"
	"github.com/edgeban/edgeban/internal/source"
)

// lateness is how late a line may come, out of nginx's buffer or a backlog, and still find
// the counts and bans of its own time.
const lateness = 10 * time.Minute

// A Ban is one that a jail decided, with the last lines that earned it.
type Ban struct {
	banner.Record
	Evidence []string
	// Route is the route or the path of the last strike, if this host saw that, and Read is when it was counted.
	Route string
	Read  time.Time
}

// Options say what a pipeline is for.
type Options struct {
	// Enforced is true if bans bite, so that a request served during one is a leak.
	Enforced bool
	// OnNAT64 must be set if Enforced is. It is told of IPv4 clients whose packets arrive as IPv6.
	OnNAT64 func()
	// KeepEvidence fills Ban.Evidence.
	KeepEvidence bool
	// Vet, OnBan and OnStrike are called with the pipeline locked, and only OnBan must be set.
	// If Vet returns true, the ban waits until it calls decided, from another goroutine.
	Vet      func(addr netip.Addr, decided func(spared bool)) (pending bool)
	OnBan    func(Ban)
	OnStrike func(jail string, client netip.Prefix, at time.Time)
}

// A Pipeline is safe for concurrent use.
type Pipeline struct {
	options Options
	ledger  *banner.Ledger
	feed    *banner.Feed
	excuses blame.Excuses
	waiting waitingStrikes
	wake    chan struct{}

	mu                sync.Mutex
	node              string
	rules             *client.Rules
	jails             []*jailState
	sources           map[string]*Source
	nginx             config.Nginx
	logs              config.Logs
	addressZones      []blame.Zone
	hasGate, hasProxy bool
	newcomers         blame.Newcomers
	copies            blame.Copies
	leaks             notice
	full, overrun     notice
	unbanned          *unbannedRanges
	// adoptions counts the walks that are telling the jails of the ledger's bans.
	adoptions int
	// No ban leaks while all are suspended, or before they were resumed.
	suspended bool
	resumed   time.Time
}

// New returns a pipeline that has no jails until Configure.
func New(rules *client.Rules, ledger *banner.Ledger, options Options) *Pipeline {
	return &Pipeline{
		options: options, rules: rules, ledger: ledger, feed: ledger.Follow(), wake: make(chan struct{}, 1),
		sources: map[string]*Source{}, unbanned: &unbannedRanges{},
	}
}

// Configure sets the jails, which learn the offence history from the ledger. Those that keep their names keep their counts.
func (p *Pipeline) Configure(cfg *config.Config, rules *client.Rules, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	if p.suspended && !cfg.Suspended {
		p.resumed = now
	}
	p.suspended = cfg.Suspended
	var jails []*jailState
	anyNew := false
	for _, settings := range cfg.Enabled() {
		j := p.jailLocked(settings.Name)
		// Counts by another prefix length would fall on the wrong clients.
		if j == nil || rules.IPv6Prefix != p.rules.IPv6Prefix {
			j = &jailState{}
		}
		// Bans that were only observed, or were on the wrong ports, must not shield a client from one that bites.
		if j.Jail == nil || j.Enforce != settings.Enforce || j.Ports != settings.Ports {
			j.forgetAll(settings.Policy)
			anyNew = true
		}
		j.configure(settings)
		jails = append(jails, j)
	}
	p.node = cfg.Node
	p.rules = rules
	p.jails = jails
	p.nginx = cfg.Nginx
	p.logs = cfg.Logs
	p.addressZones = nil
	p.hasGate = cfg.Listen.Gate != ""
	p.hasProxy = cfg.Listen.Proxy != ""
	for _, name := range cfg.Nginx.AddressZones {
		p.addressZones = append(p.addressZones, blame.ZoneOf([]byte(name)))
	}
	for _, s := range p.sources {
		s.assign(s.patterns, jails)
	}
	if anyNew {
		p.adoptLedgerLocked()
	}
}

// Recount forgets all strikes. After the clock was set back, they would lie in the future and hide new ones.
func (p *Pipeline) Recount() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, j := range p.jails {
		j.forgetAll(j.Policy)
		j.configure(j.Jail)
	}
	p.adoptLedgerLocked()
}

// SetRules changes who is a proxy and who is protected, but not the length of a client's prefix.
func (p *Pipeline) SetRules(rules *client.Rules) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = rules
}

// Read judges the lines that a tailer found.
func (p *Pipeline) Read(batch source.Batch, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	s := p.sourceLocked(batch.Path, batch.Patterns)
	s.Load(batch, now)
	for s.advance() {
		if p.options.Enforced && s.parsed && !p.suspended {
			p.noticeLeakLocked(s, now)
			if s.kind == nginxlog.Access && s.line.OverNAT64() {
				p.options.OnNAT64()
			}
		}
		if s.relevant() {
			p.judgeLocked(s, now)
		}
	}
}

// Source returns the reader of a log that stands for the given patterns, for a caller
// that merges several logs by time. A Source is not safe for concurrent use.
func (p *Pipeline) Source(path string, patterns []string) *Source {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sourceLocked(path, patterns)
}

// Judge counts the line at which Source.Next stopped.
func (p *Pipeline) Judge(s *Source, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.judgeLocked(s, now)
}

// Sweep frees what can no longer matter.
func (p *Pipeline) Sweep(now time.Time) {
	p.ledger.Prune(now)
	p.excuses.Sweep(now)
	p.forgetUnbanned(func() {})
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.catchUpLocked(); p.feed.Waiting(); p.catchUpLocked() {
		fairlock.Yield(&p.mu)
	}
	p.copies.Sweep(now)
	p.newcomers.Sweep(now)
	pause := fairlock.Pauser(&p.mu)
	for _, j := range p.jails {
		j.detector.SweepPausing(now.Add(-lateness), pause)
		j.held.SweepPausing(now.Add(-lateness), pause)
		j.novelty.Sweep(now.Add(-lateness), pause)
		fairlock.Yield(&p.mu)
		j.witness.Sweep(now)
	}
}

// Retain forgets the logs for which keep is false.
func (p *Pipeline) Retain(keep func(path string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for path := range p.sources {
		if !keep(path) {
			delete(p.sources, path)
		}
	}
}

func (p *Pipeline) sourceLocked(path string, patterns []string) *Source {
	s := p.sources[path]
	if s == nil {
		s = &Source{pipeline: p, path: path}
		p.sources[path] = s
	}
	if !slices.Equal(s.patterns, patterns) {
		s.assign(patterns, p.jails)
	}
	return s
}

func (p *Pipeline) jailLocked(name string) *jailState {
	for _, j := range p.jails {
		if j.Name == name {
			return j
		}
	}
	return nil
}
