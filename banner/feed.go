package banner

import (
	"iter"
	"net/netip"
	"slices"
)

// A Change is one client's records before and after. The slices must not be modified.
type Change struct {
	Client        netip.Prefix
	Before, After []Record
}

// Added yields the records that are new in After.
func (c Change) Added() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for _, r := range c.After {
			if !slices.Contains(c.Before, r) && !yield(r) {
				return
			}
		}
	}
}

// A Feed collects the ledger's changes for one follower. Changes to one client fold into one,
// so a slow follower never holds the ledger up and never needs more room than the ledger does.
type Feed struct {
	ledger  *Ledger
	ready   chan struct{}
	changes []Change
	index   map[netip.Prefix]int
}

// Follow returns a Feed of all later changes.
func (l *Ledger) Follow() *Feed {
	l.mu.Lock()
	defer l.mu.Unlock()
	feed := &Feed{ledger: l, ready: make(chan struct{}, 1)}
	l.feeds = append(l.feeds, feed)
	return feed
}

// Ready receives when there may be changes to take.
func (f *Feed) Ready() <-chan struct{} { return f.ready }

// Take returns the changes since the last call.
func (f *Feed) Take() []Change {
	f.ledger.mu.Lock()
	defer f.ledger.mu.Unlock()
	changes := f.changes
	f.changes, f.index = nil, nil
	return changes
}

// Restart returns the whole ledger as changes from nothing, for a follower that lost its copy.
// The next Take continues from there.
func (f *Feed) Restart() []Change {
	f.ledger.mu.Lock()
	defer f.ledger.mu.Unlock()
	f.changes, f.index = nil, nil
	all := make([]Change, 0, f.ledger.clients.Size())
	for client, records := range f.ledger.clients.All() {
		all = append(all, Change{Client: client, After: records})
	}
	return all
}

func (f *Feed) noteLocked(client netip.Prefix, before, after []Record) {
	if i, noted := f.index[client]; noted {
		f.changes[i].After = after
		return
	}
	if f.index == nil {
		f.index = map[netip.Prefix]int{}
	}
	f.index[client] = len(f.changes)
	f.changes = append(f.changes, Change{client, before, after})
	select {
	case f.ready <- struct{}{}:
	default:
	}
}
