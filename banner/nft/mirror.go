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

	mu        sync.Mutex
	ruleset   *ruleset       // nil when the kernel's state is unknown
	protected []netip.Prefix // the guard's prefixes as installed
	empty     bool           // the ruleset was built while suspended
	wipe      bool           // the last rebuild failed, so the next starts from an empty table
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
	m := &Mirror{ledger: ledger, feed: ledger.Follow(), now: now}
	m.status.Store(&Status{})
	return m
}

// Status never waits for the kernel.
func (m *Mirror) Status() Status { return *m.status.Load() }

// CoverNAT64 makes IPv4 bans also cover packets that a translator delivers from 64:ff9b::/96.
// It doubles the elements, so it is for hosts that have seen such a client.
func (m *Mirror) CoverNAT64() { m.nat64.Store(true) }

// Suspend takes all bans out of the kernel at the next Sync, or puts them back.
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
	for ctx.Err() == nil {
		ready := m.feed.Ready()
		if m.Status().Err != nil {
			ready = nil // retry at the ticker's pace, not the flood's
		}
		select {
		case <-ready:
		case <-ticker.C:
			m.check()
		case <-ctx.Done():
		}
		_ = m.Sync() // kept in Status
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.discardLocked()
}

// Sync returns once the kernel holds all that the ledger held when it was called.
func (m *Mirror) Sync() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	status, guard := m.Status(), m.ledger.Guard()
	status.Err = nil
	if m.ruleset != nil && (m.ruleset.nat64 != m.nat64.Load() || m.empty != m.suspended.Load() || !slices.Equal(guard.Prefixes(), m.protected)) {
		m.discardLocked()
	}
	if changes := m.feed.Take(); m.ruleset != nil && !m.empty && m.ruleset.write(edits(changes, guard, m.now())) != nil {
		status.Failures++
		m.discardLocked()
	}
	if m.ruleset == nil {
		err := m.rebuildLocked(guard)
		if m.wipe = err != nil; m.wipe {
			status.Err = fmt.Errorf("writing nftables table inet %s: %w", table.Name, err)
			status.Failures++
			m.discardLocked()
		}
	}
	m.status.Store(&status)
	return status.Err
}

func (m *Mirror) check() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ruleset != nil && !m.ruleset.intact() {
		m.discardLocked()
		status := m.Status()
		status.Repairs++
		status.LastRepair = m.now()
		m.status.Store(&status)
	} else if m.ruleset != nil {
		m.ruleset.resample(m.ledger)
	}
}

// rebuildLocked fills a new ruleset beside the old one and then removes that, so no ban lapses.
func (m *Mirror) rebuildLocked(guard banner.Guard) (err error) {
	if m.ruleset, err = createRuleset(m.wipe, m.now); err != nil {
		return err
	}
	m.protected, m.ruleset.nat64 = guard.Prefixes(), m.nat64.Load()
	all := editList{}
	if m.empty = m.suspended.Load(); !m.empty {
		all = edits(m.feed.Restart(), guard, m.now())
	}
	for _, prefix := range m.protected {
		all.add(edit{set: setOf(prefix, protect, ""), addr: prefix.Addr(), permanent: true})
	}
	if err := m.ruleset.write(all); err != nil {
		return err
	}
	return m.ruleset.removeOthers()
}

// discardLocked also closes the connection: after an error, a lasting one reports failures as successes.
func (m *Mirror) discardLocked() {
	if m.ruleset != nil {
		m.ruleset.close()
		m.ruleset = nil
	}
}
