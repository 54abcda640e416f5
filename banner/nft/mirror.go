// Package nft mirrors a ledger into the kernel as timed elements of nftables sets,
// so that bans end on time even when the process is gone.
//
// It touches only the table "inet edgeban", and needs CAP_NET_ADMIN.
package nft

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgeban/edgeban/banner"
)

// checkInterval is how soon a flushed firewall is noticed. It is polled because
// a netlink monitor overflows on our own bursts.
const checkInterval = 500 * time.Millisecond

// A Mirror keeps the kernel in step with a ledger. It is safe for concurrent use.
type Mirror struct {
	ledger *banner.Ledger
	feed   *banner.Feed
	now    func() time.Time
	status atomic.Pointer[Status]
	// These are what the next Sync is to install.
	nat64, suspended atomic.Bool
	lists            atomic.Pointer[listPlan]

	packetsMu sync.Mutex
	packets   map[string]uint64 // by the name of a list

	mu      sync.Mutex
	ruleset *ruleset // nil when the kernel's state is unknown
	// unwritten is the rest of the ledger while the ruleset is being filled, and nil once it is complete.
	unwritten *banner.Cursor
	// resampling is the rest of a search for samples, if one is under way.
	resampling     *banner.Cursor
	protected      []netip.Prefix // the guard's prefixes as installed
	builtSuspended bool           // the ruleset was built while suspended
	deleteTable    bool           // the last rebuild failed, so the next starts from an empty table
}

// A Status says how the mirror fares.
type Status struct {
	// Err is why the kernel is behind the ledger, or nil.
	Err error
	// Failures counts failed writes, and Repairs the times that someone else changed our table.
	Failures, Repairs uint64
	LastRepair        time.Time
}

// New returns a mirror of ledger, whose times are those of the clock now. It writes nothing before Sync or Run.
func New(ledger *banner.Ledger, now func() time.Time) *Mirror {
	m := &Mirror{ledger: ledger, feed: ledger.Follow(), now: now, packets: map[string]uint64{}}
	m.status.Store(&Status{})
	m.lists.Store(&listPlan{})
	return m
}

// Status never waits for the kernel.
func (m *Mirror) Status() Status { return *m.status.Load() }

// CoverNAT64 makes IPv4 bans also cover packets that a translator delivers from 64:ff9b::/96.
// It doubles the elements, so it is for hosts that have seen such a client.
func (m *Mirror) CoverNAT64() { m.nat64.Store(true) }

// Suspend takes all bans and lists out of the kernel at the next Sync, or puts them back.
func (m *Mirror) Suspend(suspended bool) { m.suspended.Store(suspended) }

// Rebuild makes the next Sync write all bans anew. The kernel's timers do not follow a step of the clock.
func (m *Mirror) Rebuild() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.discardLocked()
}

// Run follows the ledger and repairs the table until ctx ends. It leaves the bans in place.
func (m *Mirror) Run(ctx context.Context) {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	alwaysReady := make(chan struct{})
	close(alwaysReady)
	more := false
	for ctx.Err() == nil {
		ready := m.feed.Ready()
		if more {
			ready = alwaysReady
		} else if m.Status().Err != nil {
			ready = nil // retry at the ticker's pace, not the flood's
		}
		select {
		case <-ready:
		case <-ticker.C:
			_, _ = m.syncOnce() // a new sample may not be written yet
			m.checkKernel()
		case <-ctx.Done():
		}
		more, _ = m.syncOnce() // kept in Status
		if m.resample() {
			more = true
		}
	}
	_ = m.Sync() // kept in Status
	m.mu.Lock()
	defer m.mu.Unlock()
	m.discardLocked()
}

// Sync returns once the kernel holds all that the ledger held when it was called.
func (m *Mirror) Sync() error {
	for {
		if more, err := m.syncOnce(); err != nil || !more {
			return err
		}
	}
}

// SyncBans returns once the kernel holds the bans that were entered before the call.
// Unlike Sync it waits neither for a large removal, nor for older bans to be written anew.
func (m *Mirror) SyncBans() error {
	_, err := m.syncOnce()
	return err
}

// syncOnce writes all new bans, and a bounded part of any other work. It reports whether more of that is left.
func (m *Mirror) syncOnce() (more bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := m.Status()
	guard := m.ledger.Guard()
	if m.ruleset != nil && m.isOutdatedLocked(guard) {
		m.discardLocked()
	}
	wasComplete := m.isCompleteLocked()
	more, err = m.writeLocked(guard)
	if err != nil && wasComplete { // someone may have changed the table
		status.Failures++
		m.discardLocked()
		more, err = m.writeLocked(guard)
	}
	if err != nil {
		status.Err = fmt.Errorf("writing nftables table inet %s: %w", table.Name, err)
		status.Failures++
		m.deleteTable = true
		m.discardLocked()
	} else if m.unwritten == nil {
		status.Err = nil
		m.deleteTable = false
	}
	m.status.Store(&status)
	if err != nil {
		return false, status.Err
	}
	return more, nil
}

func (m *Mirror) isCompleteLocked() bool { return m.ruleset != nil && m.unwritten == nil }

func (m *Mirror) isOutdatedLocked(guard banner.Guard) bool {
	tooManyRules := m.isCompleteLocked() && m.ruleset.rules > 2*m.ruleset.initialRules+spareRules
	settingsChanged := m.ruleset.nat64 != m.nat64.Load() || m.builtSuspended != m.suspended.Load() || m.ruleset.lists.plan != m.lists.Load()
	return tooManyRules || settingsChanged || !slices.Equal(guard.Prefixes(), m.protected)
}

// writeLocked fills a new ruleset beside the old one and then removes that, so no ban lapses.
func (m *Mirror) writeLocked(guard banner.Guard) (more bool, err error) {
	if m.ruleset == nil {
		if err := m.startRulesetLocked(guard); err != nil {
			return false, err
		}
	}
	filling := m.unwritten != nil
	var page []banner.Change
	if filling && !m.builtSuspended {
		page = m.unwritten.Next()
	}
	// Taken after the page, these are at least as new as that.
	changes, more := m.feed.TakeSome(maxElements)
	if !m.builtSuspended {
		list := editList{}
		list.addChanges(changes, filling, guard, m.now())
		list.addChanges(withoutClientsOf(page, changes), false, guard, m.now())
		err = m.ruleset.write(list)
	}
	filled := filling && len(page) == 0
	if err == nil && filled && !m.builtSuspended {
		var wrote bool
		wrote, err = m.ruleset.writeListPage()
		filled = !wrote
	}
	if err == nil && filled {
		m.unwritten = nil
		m.ruleset.initialRules = m.ruleset.rules
		err = m.ruleset.removeOldGenerations()
	}
	return more || m.unwritten != nil, err
}

// withoutClientsOf deletes from changes the clients that others name.
func withoutClientsOf(changes, others []banner.Change) []banner.Change {
	if len(changes) == 0 || len(others) == 0 {
		return changes
	}
	named := make(map[netip.Prefix]bool, len(others))
	for _, other := range others {
		named[other.Client] = true
	}
	return slices.DeleteFunc(changes, func(c banner.Change) bool { return named[c.Client] })
}

// startRulesetLocked makes a ruleset with all that is spared, which must be there before any wider ban.
func (m *Mirror) startRulesetLocked(guard banner.Guard) (err error) {
	if m.ruleset, err = createRuleset(m.deleteTable, m.lists.Load(), m.now); err != nil {
		return err
	}
	m.protected = guard.Prefixes()
	m.ruleset.nat64 = m.nat64.Load()
	m.builtSuspended = m.suspended.Load()
	m.unwritten = m.ledger.Walk()
	spared := editList{}
	for _, prefix := range m.protected {
		spared.add(edit{set: setOf(prefix, protect, ""), addr: prefix.Addr(), permanent: true})
	}
	if !m.builtSuspended {
		var exemptions []banner.Change
		for _, exemption := range m.ledger.Exemptions() {
			exemptions = append(exemptions, banner.Change{Client: exemption.Client, After: []banner.Record{exemption}})
		}
		spared.addChanges(exemptions, false, guard, m.now())
	}
	return m.ruleset.write(spared)
}

func (m *Mirror) checkKernel() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.isCompleteLocked() {
		return
	}
	if !m.ruleset.intact() || !m.tendListsLocked() {
		m.discardLocked()
		status := m.Status()
		status.Repairs++
		status.LastRepair = m.now()
		m.status.Store(&status)
	} else if m.resampling == nil && m.ruleset.beginResampling() {
		m.resampling = m.ledger.Walk()
	}
}

// resample looks through one more page, if any set has lost its sample.
func (m *Mirror) resample() (more bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.resampling == nil {
		return false
	}
	page := m.resampling.Next()
	m.ruleset.resample(page, m.ledger.Guard())
	if len(page) == 0 {
		m.resampling = nil
	}
	return len(page) > 0
}

// discardLocked also closes the connection: after an error, a lasting one reports failures as successes.
func (m *Mirror) discardLocked() {
	if m.ruleset != nil {
		m.ruleset.close()
		m.ruleset, m.unwritten, m.resampling = nil, nil, nil
	}
}
