// Package banner keeps the ledger: who is banned, why, and until when.
//
// The ledger is the one source of truth. The kernel, the disk and other hosts follow it through
// a Feed. Ledgers that are given the same records, in any order and with repeats, end equal.
package banner

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/gaissmai/bart"
)

// MaxClients is the most clients that a ledger holds bans on. Past it new clients are
// refused, because dropping an old record would lift a ban. Unbans and exemptions do not count.
const MaxClients = 2_000_000

// ErrFull says that a ban was refused at MaxClients.
var ErrFull = errors.New("the ban list holds its limit of 2,000,000 clients")

// A Guard names the addresses that this host never bans, whatever the ledger holds.
type Guard interface {
	// Protects reports whether all of client is safe from bans, and why.
	Protects(client netip.Prefix) (reason string, protected bool)
	// Prefixes lists what a wider ban must not cut off.
	Prefixes() []netip.Prefix
}

// A Ledger holds the latest records on each client. It is safe for concurrent use,
// and holds its lock for no more than a page of clients at a time.
type Ledger struct {
	mu    sync.RWMutex
	guard Guard
	// clients is what tableOf returns. Each importer that saw that type would compile its methods again, for seconds.
	clients interface{ Size() int }
	terms   termsPool
	// bannedCount counts the clients with a ban among their records, and exempted has those with an exemption.
	bannedCount int
	exempted    map[netip.Prefix]struct{}
	feeds       []*Feed
}

func tableOf(l *Ledger) *bart.Table[*entry] { return l.clients.(*bart.Table[*entry]) }

//go:noinline
func newTable() interface{ Size() int } { return &bart.Table[*entry]{} }

// New returns an empty ledger.
func New(guard Guard) *Ledger {
	return &Ledger{guard: guard, clients: newTable(), terms: termsPool{}, exempted: map[netip.Prefix]struct{}{}}
}

// Guard returns the never-ban rules in force.
func (l *Ledger) Guard() Guard {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.guard
}

// SetGuard replaces the never-ban rules. Records stay; only their enforcement changes.
func (l *Ledger) SetGuard(guard Guard) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.guard = guard
}

// Merge adds a valid record, and reports whether it was news: neither known, outdated nor void.
func (l *Ledger) Merge(record Record, now time.Time) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mergeLocked(record, now)
}

// MergeAll adds valid records, and returns those that were news. It leaves out a jail's ban that only
// takes the place of another host's for the same offence. An error does not stop the others.
func (l *Ledger) MergeAll(records []Record, now time.Time) (added []Record, err error) {
	for _, record := range records {
		l.mu.Lock()
		before, _ := tableOf(l).Get(record.Client)
		merged, mergeErr := l.mergeLocked(record, now)
		l.mu.Unlock()
		err = cmp.Or(err, mergeErr)
		if merged && !before.hasSameOffence(record) {
			added = append(added, record)
		}
	}
	return added, err
}

// Restore puts back a record of a ledger that was stored, without judging it again.
// Even a spent one comes in, so that a later Prune tells the store to drop it.
// Unbans should come last: they void the bans that a crash has left stored beside them.
func (l *Ledger) Restore(record Record, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	record.receivedAt = now.UnixNano()
	before := l.recordsLocked(record.Client)
	l.replaceLocked(record.Client, before, append(slices.Clip(before), record))
	if record.Kind == Unban {
		l.liftBansLocked(record)
	}
}

// Decree adds an operator's decision so that it overrules all that the ledger holds on the
// matter, even records from a host whose clock runs ahead. It returns the record as entered.
func (l *Ledger) Decree(record Record, now time.Time) (Record, error) {
	if record.Kind == Unban && !record.Client.IsSingleIP() {
		for _, records := range l.WalkWithin(record.Client).borrowed() {
			record.postdate(records)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	record.postdate(l.coveringLocked(record.Client))
	_, err := l.mergeLocked(record, now)
	return record, err
}

// postdate moves the record's times past those of the records that it overrules. It takes the records of a
// client within or around the record's.
func (r *Record) postdate(records []Record) {
	for _, known := range records {
		lifted := r.Kind == Unban && known.Kind == Ban && known.Client.Bits() >= r.Client.Bits()
		replaced := known.Client == r.Client && sameSlot(known, *r)
		blocking := r.Kind == Ban && known.Kind == Unban && known.Client.Bits() <= r.Client.Bits()
		if (lifted || replaced || blocking) && !r.At.After(known.At) {
			shift := known.At.Sub(r.At) + time.Nanosecond
			r.At = r.At.Add(shift)
			r.Keep = r.Keep.Add(shift)
			if r.Kind == Ban {
				r.Until = r.Until.Add(shift)
			}
		}
		// Outlive what is overruled, or a host that missed this record would bring that back.
		if (lifted || replaced) && known.Keep.After(r.Keep) {
			r.Keep = known.Keep
		}
	}
}

// Prune drops the records that can no longer matter.
func (l *Ledger) Prune(now time.Time) {
	l.removeAll(l.Walk(), func(r Record) bool { return !now.Before(r.Keep) })
}

func (l *Ledger) mergeLocked(record Record, now time.Time) (bool, error) {
	if !now.Before(record.Keep) {
		return false, nil
	}
	if record.Kind == Ban && !record.At.After(l.unbannedAtLocked(record.Client)) {
		return false, nil
	}
	before := l.recordsLocked(record.Client)
	if record.Kind == Ban && l.bannedCount >= MaxClients && !hasKind(before, Ban) {
		return false, ErrFull
	}
	record.receivedAt = now.UnixNano()
	after := append(make([]Record, 0, len(before)+1), record)
	for _, other := range before {
		if !sameSlot(other, record) {
			after = append(after, other)
		} else if precedence(record, other) <= 0 {
			return false, nil
		}
	}
	l.replaceLocked(record.Client, before, after)
	if record.Kind == Unban {
		l.liftBansLocked(record)
	}
	return true, nil
}

// liftBansLocked lets go of the lock while it removes the bans within a prefix. The unban is in the ledger
// by then, and keeps older bans out.
func (l *Ledger) liftBansLocked(unban Record) {
	isLifted := func(r Record) bool { return r.Kind == Ban && !r.At.After(unban.At) }
	l.removeLocked(unban.Client, isLifted)
	if unban.Client.IsSingleIP() {
		return
	}
	l.mu.Unlock()
	defer l.mu.Lock()
	l.removeAll(l.WalkWithin(unban.Client), isLifted)
}

func (l *Ledger) removeAll(clients *Cursor, unwanted func(Record) bool) {
	for client, records := range clients.borrowed() {
		if slices.ContainsFunc(records, unwanted) {
			l.mu.Lock()
			l.removeLocked(client, unwanted)
			l.mu.Unlock()
		}
	}
}

func (l *Ledger) unbannedAtLocked(client netip.Prefix) time.Time {
	var latest time.Time
	for around, entries := range tableOf(l).Supernets(client) {
		for r := range entries.all(around) {
			if r.Kind == Unban && r.At.After(latest) {
				latest = r.At
			}
		}
	}
	return latest
}

func (l *Ledger) recordsLocked(client netip.Prefix) []Record {
	entries, _ := tableOf(l).Get(client)
	return entries.appendTo(nil, client)
}

func (l *Ledger) removeLocked(client netip.Prefix, unwanted func(Record) bool) {
	before := l.recordsLocked(client)
	if slices.ContainsFunc(before, unwanted) {
		l.replaceLocked(client, before, slices.DeleteFunc(slices.Clone(before), unwanted))
	}
}

func (l *Ledger) replaceLocked(client netip.Prefix, before, after []Record) {
	if len(after) == 0 {
		tableOf(l).Delete(client)
	} else {
		tableOf(l).Insert(client, l.terms.newEntries(after))
	}
	if hasKind(before, Ban) {
		l.bannedCount--
	}
	if hasKind(after, Ban) {
		l.bannedCount++
	}
	if hasKind(after, Exemption) {
		l.exempted[client] = struct{}{}
	} else if hasKind(before, Exemption) {
		delete(l.exempted, client)
	}
	for _, feed := range l.feeds {
		feed.addChangeLocked(client, before, after)
	}
}

func hasKind(records []Record, kind Kind) bool {
	for i := range records {
		if records[i].Kind == kind {
			return true
		}
	}
	return false
}
