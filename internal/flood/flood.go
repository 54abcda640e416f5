// Package flood counts several bans for the same requests as one. A refusal is in both of nginx's logs,
// so two jails ban for it, and a ladder bans at each rung.
package flood

import (
	"net/netip"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/fairlock"
)

// maxFloods bounds a Tracker. Past it the older half is forgotten, and a second ban for one of those counts as a new flood.
const maxFloods = 100_000

// span is how far apart the bans of one flood may begin, as when a log is buffered.
const span = 10 * time.Minute

// A Ban is what a Tracker needs to know of one.
type Ban struct {
	Client netip.Prefix
	// Jail and Reason name the rule. One rule bans a client again only for a new flood.
	Jail, Reason string
	At, Until    time.Time
}

// A Tracker is safe for concurrent use.
type Tracker struct {
	mu sync.Mutex
	// These have the first ban of each flood. A map from which single ones were evicted would go on growing.
	newer, older map[netip.Prefix]Ban
}

// IsNew takes each ban once, in any order, and reports whether it is the first for its flood.
func (t *Tracker) IsNew(ban Ban) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	first, known := t.newer[ban.Client]
	if !known {
		first, known = t.older[ban.Client]
	}
	otherRule := ban.Jail != first.Jail || ban.Reason != first.Reason
	overlaps := ban.At.Before(first.Until) && first.At.Before(ban.Until)
	if known && otherRule && overlaps && ban.At.Sub(first.At).Abs() < span {
		return false
	}
	if t.newer == nil || len(t.newer) >= maxFloods/2 {
		t.older = t.newer
		t.newer = map[netip.Prefix]Ban{}
	}
	t.newer[ban.Client] = ban
	return true
}

// Sweep forgets the floods that no further ban can belong to.
func (t *Tracker) Sweep(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	pause := fairlock.Pauser(&t.mu) // a new ban may be waiting
	for _, floods := range []map[netip.Prefix]Ban{t.older, t.newer} {
		for client, ban := range floods {
			if now.Sub(ban.At) > span {
				delete(floods, client)
			}
			pause()
		}
	}
	if len(t.newer)+len(t.older) == 0 { // a map never shrinks
		t.newer, t.older = nil, nil
	}
}
