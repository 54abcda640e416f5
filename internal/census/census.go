// Package census counts the bans in force. It follows the ledger, so that a count takes no walk over all of them.
package census

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
)

// removalsAtOnce bounds what a count waits for. During a larger removal it lags a little.
const removalsAtOnce = 10_000

// A Count leaves out the clients that are spared.
type Count struct {
	// Enforced is the clients with an enforced ban, and Observed the further ones whose bans are only observed.
	Enforced, Observed int
	// Jails has the bans of each jail.
	Jails map[string]int
}

// ends counts things by the Unix millisecond at which they end.
type ends map[int64]int

func (e ends) add(end time.Time, n int) {
	if end.IsZero() {
		return
	}
	key := end.UnixMilli()
	e[key] += n
	if e[key] == 0 {
		delete(e, key)
	}
}

func (e ends) after(now time.Time) (total int) {
	stamp := now.UnixMilli()
	for end, n := range e {
		if end > stamp {
			total += n
		}
	}
	return total
}

type totals struct {
	clients, enforced ends
	jails             map[string]ends
	ports             map[banner.Ports]ends
}

func newTotals() totals { return totals{ends{}, ends{}, map[string]ends{}, map[banner.Ports]ends{}} }

// add takes the records of one client, n times.
func (t totals) add(records []banner.Record, n int) {
	var last, lastEnforced time.Time
	for i := range records {
		r := &records[i]
		if r.Kind != banner.Ban || r.OutlastedBy(records) {
			continue
		}
		if t.jails[r.Jail] == nil {
			t.jails[r.Jail] = ends{}
		}
		t.jails[r.Jail].add(r.Until, n)
		if r.Ports != banner.WebPorts {
			if t.ports[r.Ports] == nil {
				t.ports[r.Ports] = ends{}
			}
			t.ports[r.Ports].add(r.Until, n)
		}
		if r.Until.After(last) {
			last = r.Until
		}
		if r.Enforce != banner.Observe && r.Until.After(lastEnforced) {
			lastEnforced = r.Until
		}
	}
	t.clients.add(last, n)
	t.enforced.add(lastEnforced, n)
}

// A Census is safe for concurrent use.
type Census struct {
	ledger *banner.Ledger
	feed   *banner.Feed

	mu  sync.Mutex
	all totals
}

// New takes a ledger that nothing changes during the call.
func New(ledger *banner.Ledger) *Census {
	c := &Census{ledger: ledger, feed: ledger.Follow(), all: newTotals()}
	for _, records := range ledger.Walk().All() {
		c.all.add(records, 1)
	}
	return c
}

// Run keeps up with the ledger until ctx ends, so that no Count has much to catch up on.
func (c *Census) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.feed.Ready():
			for c.feed.Waiting() && ctx.Err() == nil {
				c.mu.Lock()
				c.catchUpLocked()
				c.mu.Unlock()
			}
		}
	}
}

func (c *Census) catchUpLocked() {
	changes, _ := c.feed.TakeSome(removalsAtOnce)
	for _, change := range changes {
		c.all.add(change.Before, -1)
		c.all.add(change.After, 1)
	}
}

// Count agrees with the ledger's Bans.
func (c *Census) Count(now time.Time) Count {
	spared := c.spared(now)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.catchUpLocked()
	// A change between the two looks could take a count below zero.
	inForce := func(all, spared ends) int { return max(all.after(now)-spared.after(now), 0) }
	count := Count{Enforced: inForce(c.all.enforced, spared.enforced), Jails: map[string]int{}}
	count.Observed = max(inForce(c.all.clients, spared.clients)-count.Enforced, 0)
	maps.DeleteFunc(c.all.jails, func(_ string, e ends) bool { return len(e) == 0 })
	for jail, e := range c.all.jails {
		count.Jails[jail] = inForce(e, spared.jails[jail])
	}
	return count
}

// PortSets lists those of the bans in force, apart from the web ports.
func (c *Census) PortSets(now time.Time) (sets []banner.Ports) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.catchUpLocked()
	maps.DeleteFunc(c.all.ports, func(_ banner.Ports, e ends) bool { return len(e) == 0 })
	for ports, e := range c.all.ports {
		if e.after(now) > 0 {
			sets = append(sets, ports)
		}
	}
	return sets
}

// spared sums up the bans on protected and exempt clients, which are few.
func (c *Census) spared(now time.Time) totals {
	prefixes := slices.Clone(c.ledger.Guard().Prefixes())
	for _, exemption := range c.ledger.Exemptions() {
		if exemption.InForce(now) {
			prefixes = append(prefixes, exemption.Client)
		}
	}
	found := newTotals()
	for banned, records := range c.ledger.WalkWithin(client.Outermost(prefixes)...).All() {
		if _, spared := c.ledger.Spared(banned, now); spared {
			found.add(records, 1)
		}
	}
	return found
}
