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
// so a slow follower never holds the ledger up and needs room in proportion to the clients that changed.
type Feed struct {
	ledger  *Ledger
	ready   chan struct{}
	changes []Change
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
	changes := f.changes
	f.changes = nil
	f.ledger.mu.Unlock()
	return fold(changes)
}

// Restart returns the whole ledger as changes from nothing, for a follower that lost its copy.
// The next Take continues from there.
func (f *Feed) Restart() []Change {
	f.ledger.mu.Lock()
	defer f.ledger.mu.Unlock()
	f.changes = nil
	all := make([]Change, 0, f.ledger.clients.Size())
	for client, records := range f.ledger.clients.All() {
		all = append(all, Change{Client: client, After: records})
	}
	return all
}

func (f *Feed) noteLocked(client netip.Prefix, before, after []Record) {
	if len(f.changes) == cap(f.changes) {
		f.changes = fold(f.changes)
		f.changes = slices.Grow(f.changes, len(f.changes)+1)
	}
	f.changes = append(f.changes, Change{client, before, after})
	select {
	case f.ready <- struct{}{}:
	default:
	}
}

func fold(changes []Change) []Change {
	rising := true // as those of a large order are, which then need no table
	for i := 1; i < len(changes) && rising; i++ {
		rising = changes[i-1].Client.Compare(changes[i].Client) < 0
	}
	if rising {
		return changes
	}
	folded, index := changes[:0], make(map[netip.Prefix]int, len(changes))
	for _, change := range changes {
		if i, noted := index[change.Client]; noted {
			folded[i].After = change.After
		} else {
			index[change.Client], folded = len(folded), append(folded, change)
		}
	}
	clear(changes[len(folded):])
	return folded
}
