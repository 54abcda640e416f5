// Package rules decides by the operator's rules which requests are let through, challenged, limited or refused, and which
// addresses the kernel drops. The gate and the proxy ask it. Bans are not its business, apart from those that a pass lifts.
package rules

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/edgeban/edgeban/banner/nft"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/crawler"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/challenge"
	"github.com/edgeban/edgeban/internal/guard/zone"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/rules/addrset"
	"github.com/edgeban/edgeban/internal/rules/lists"
)

// Options connect an Engine to the daemon.
type Options struct {
	Env        *guard.Env
	Challenges *challenge.Store
	// PassSecret signs passes on a host without Redis.
	PassSecret string
	Clients    func() *client.Rules
	Notices    *health.Notices
	// ListFolder holds the last good copy of each list. If it is empty, none are kept.
	ListFolder string
	// OnChange is told whether every request must now be judged.
	OnChange func(judgesEveryone bool)
	// Kernel is nil in a dry run.
	Kernel *nft.Mirror
	// OnCrowdRefusal is told of a client whom a rule for crowds has turned away, and whom no log will show.
	OnCrowdRefusal func(guard.Client)
	// OnPass is told of each that is earned.
	OnPass func()
}

// An Engine is safe for concurrent use, apart from SetLists and Close.
type Engine struct {
	options Options
	lists   lists.Keeper
	current atomic.Pointer[ruleset]
	// These count the challenges that were set, and the passes that were earned.
	challenges, passes atomic.Uint64
	// dropErr is why the kernel lacks the drops.
	dropErr atomic.Pointer[error]

	mu         sync.Mutex
	configured ruleset
	occasions  map[Occasion]bool
	drops      []drop
}

// A ruleset never changes once requests use it.
type ruleset struct {
	settings      Settings
	rules         []rule
	passes        *challenge.Passes
	searchEngines *crawler.Recognizer
	// judgesEveryone is true if some rule in force does more than allow.
	judgesEveryone bool
}

// A rule is a Rule as it runs.
type rule struct {
	Rule
	inForce         bool
	addressTests    []addressTest
	sparesProtected bool
	zones           []guard.Guard
	// readsHeaders is true if a zone counts by one.
	readsHeaders bool
	*counts
}

type counts struct{ matched, refused atomic.Uint64 }

// New returns an engine that must be configured before use.
func New(options Options) *Engine {
	e := &Engine{options: options, occasions: map[Occasion]bool{}}
	e.lists.Folder = options.ListFolder
	e.lists.OnUpdate = e.Refresh
	return e
}

// SetLists reads those of the next Configure, as far as the disk has them.
func (e *Engine) SetLists(all []lists.Settings, clients *client.Rules) {
	e.lists.Configure(all, addrset.Of(clients.Prefixes()...))
}

// Close ends the updates of lists.
func (e *Engine) Close() { e.lists.Close() }

// Configure replaces the rules. Those that keep their names keep their counts.
func (e *Engine) Configure(settings Settings, underAttack bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	next := ruleset{settings: settings, passes: e.options.Challenges.NewPasses(settings.Pass, e.options.PassSecret), searchEngines: e.configured.searchEngines}
	if next.searchEngines == nil || !reflect.DeepEqual(settings.Crawlers, e.configured.settings.Crawlers) {
		next.searchEngines = crawler.NewRecognizer(settings.Crawlers, e.options.Notices)
	}
	for _, wanted := range settings.Rules {
		wanted.DryRun = wanted.DryRun || settings.Suspended
		next.rules = append(next.rules, e.newRuleLocked(wanted))
	}
	e.configured = next
	e.occasions[Attack] = underAttack
	e.refreshLocked()
}

func (e *Engine) newRuleLocked(settings Rule) rule {
	r := rule{Rule: settings, counts: &counts{}}
	if i := slices.IndexFunc(e.configured.rules, func(old rule) bool { return old.Name == r.Name }); i >= 0 {
		r.counts = e.configured.rules[i].counts
	}
	byStrangers := slices.ContainsFunc(r.Addresses, func(c AddressCondition) bool { return c.SparesProtected })
	r.sparesProtected = r.Action == Drop || byStrangers && r.Action != Allow
	for _, zoneSettings := range r.Zones {
		z := zone.New(e.options.Env, zoneSettings)
		r.zones = append(r.zones, z.Check)
		r.readsHeaders = r.readsHeaders || z.Key.ReadsHeaders()
	}
	return r
}

// SetCrowd says whether there is one.
func (e *Engine) SetCrowd(isCrowd bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.occasions[Crowd] = isCrowd
	e.refreshLocked()
}

// Refresh is for a change of a list, or of the protected addresses.
func (e *Engine) Refresh() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.refreshLocked()
}

// refreshLocked puts the rules in force with the lists and occasions as they are now.
func (e *Engine) refreshLocked() {
	next := e.configured
	if next.passes == nil { // a list was quicker than the first Configure
		return
	}
	next.rules = slices.Clone(next.rules)
	for i := range next.rules {
		r := &next.rules[i]
		r.inForce = r.isInForce(func(o Occasion) bool { return e.occasions[o] })
		for _, condition := range r.Addresses {
			r.addressTests = append(r.addressTests, condition.resolve(r.Action, e.lists.Addresses))
		}
		next.judgesEveryone = next.judgesEveryone || r.inForce && (r.Action != Allow || r.DryRun || r.HasZones())
	}
	e.current.Store(&next)
	e.options.OnChange(next.judgesEveryone)
	e.updateKernelLocked(&next)
}
