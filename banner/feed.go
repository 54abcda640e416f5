package banner

import (
	"iter"
	"net/netip"
	"slices"
	"sync/atomic"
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
	waiting atomic.Bool
	// removals has the clients that are left without records, and updates the others.
	updates, removals queue
}

// Follow returns a Feed of all later changes. The ledger collects them until the Feed is closed.
func (l *Ledger) Follow() *Feed {
	l.mu.Lock()
	defer l.mu.Unlock()
	feed := &Feed{ledger: l, ready: make(chan struct{}, 1)}
	l.feeds = append(l.feeds, feed)
	return feed
}

// Close makes the ledger stop collecting changes for the feed, and drops those that wait. Ready does not
// receive afterwards. Close may be called more than once, and while other goroutines use the feed.
func (f *Feed) Close() {
	f.ledger.mu.Lock()
	defer f.ledger.mu.Unlock()
	f.ledger.feeds = slices.DeleteFunc(f.ledger.feeds, func(other *Feed) bool { return other == f })
	f.updates, f.removals = queue{}, queue{}
	f.waiting.Store(false)
	select {
	case <-f.ready:
	default:
	}
}

// Ready receives when there may be changes to take.
func (f *Feed) Ready() <-chan struct{} { return f.ready }

// Waiting reports whether there are changes to take. It costs no lock.
func (f *Feed) Waiting() bool { return f.waiting.Load() }

// Take returns the changes since the last call.
func (f *Feed) Take() []Change {
	f.ledger.mu.Lock()
	updates, removals := f.updates, f.removals
	f.updates, f.removals = queue{}, queue{}
	f.waiting.Store(false)
	f.ledger.mu.Unlock()
	changes := updates.appendTo(nil)
	return removals.appendTo(changes)
}

// TakeSome is Take for a follower whose work is slow. Of the changes that leave a client without records it
// returns only so many, and reports whether more wait. So a new ban is not held up by a large removal.
func (f *Feed) TakeSome(removals int) (changes []Change, more bool) {
	f.ledger.mu.Lock()
	updates := f.updates
	f.updates = queue{}
	changes = f.removals.pop(removals)
	more = len(f.removals.byClient) > 0
	f.waiting.Store(more)
	f.ledger.mu.Unlock()
	return updates.appendTo(changes), more
}

// Restart returns the whole ledger as changes from nothing, for a follower that lost its copy.
// The next Take continues from there.
func (f *Feed) Restart() []Change {
	f.Take()
	var all []Change
	for client, records := range f.ledger.Walk().All() {
		all = append(all, Change{Client: client, After: records})
	}
	walked := len(all)
	for _, change := range f.Take() {
		change.Before = nil
		i, found := slices.BinarySearchFunc(all[:walked], change.Client, func(c Change, client netip.Prefix) int { return c.Client.Compare(client) })
		if found {
			all[i] = change
		} else {
			all = append(all, change)
		}
	}
	return slices.DeleteFunc(all, func(c Change) bool { return len(c.After) == 0 })
}

func (f *Feed) addChangeLocked(client netip.Prefix, before, after []Record) {
	f.waiting.Store(true)
	select {
	case f.ready <- struct{}{}:
	default:
	}
	if pending := f.updates.byClient[client]; pending != nil {
		pending.After = after
		return
	}
	if len(after) == 0 {
		f.removals.push(Change{client, before, after})
		return
	}
	if removal := f.removals.byClient[client]; removal != nil {
		before = removal.Before
		*removal = Change{}
		delete(f.removals.byClient, client)
	}
	f.updates.push(Change{client, before, after})
}

// A queue keeps changes in blocks that never move, since it grows under the ledger's lock.
// A change with no client has been withdrawn.
type queue struct {
	blocks   [][]Change
	byClient map[netip.Prefix]*Change
}

func (q *queue) push(change Change) {
	if q.byClient == nil {
		q.byClient = map[netip.Prefix]*Change{}
	}
	last := len(q.blocks) - 1
	if last < 0 || len(q.blocks[last]) == cap(q.blocks[last]) {
		q.blocks = append(q.blocks, make([]Change, 0, min(len(q.byClient)+1, pageSize)))
		last++
	}
	q.blocks[last] = append(q.blocks[last], change)
	q.byClient[change.Client] = &q.blocks[last][len(q.blocks[last])-1]
}

func (q *queue) pop(limit int) (changes []Change) {
	for len(q.byClient) > 0 && len(changes) < limit {
		if len(q.blocks[0]) == 0 {
			q.blocks[0] = nil
			q.blocks = q.blocks[1:]
			continue
		}
		if change := q.blocks[0][0]; change.Client.IsValid() {
			changes = append(changes, change)
			delete(q.byClient, change.Client)
		}
		q.blocks[0] = q.blocks[0][1:]
	}
	if len(q.byClient) == 0 {
		*q = queue{}
	}
	return changes
}

func (q *queue) appendTo(changes []Change) []Change {
	changes = slices.Grow(changes, len(q.byClient))
	for _, block := range q.blocks {
		for _, change := range block {
			if change.Client.IsValid() {
				changes = append(changes, change)
			}
		}
	}
	return changes
}
