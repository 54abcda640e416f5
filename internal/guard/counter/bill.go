package counter

import (
	"slices"
	"time"
)

// OnError is what a request does while Redis is out of reach.
type OnError string

// The choices. The zero value is Local.
const (
	// Local counts on this host alone.
	Local OnError = "local"
	// Open lets requests through.
	Open OnError = "open"
	// Closed answers 503.
	Closed OnError = "closed"
)

// A Bill is the charges of one request. It must not be copied after Open.
type Bill struct {
	Charges []Charge

	store *Store
	// room spares most requests an allocation.
	room [3]Charge
	// paidEarly has the charges that were paid before the rest.
	paidEarly []Charge
	// setAside has those that will not be paid.
	setAside []Charge
	// onlyLooks is true of a bill that is judged and never paid.
	onlyLooks bool
	lease     string
	releases  []func()
}

// Open begins a bill, which must end with Close.
func (b *Bill) Open(store *Store) {
	b.store = store
	b.Charges = b.room[:0]
}

// Add puts a charge on the bill.
func (b *Bill) Add(c Charge) { b.Charges = append(b.Charges, c) }

// Has reports whether any charge is such.
func (b *Bill) Has(such func(*Charge) bool) bool {
	for i := range b.Charges {
		if such(&b.Charges[i]) {
			return true
		}
	}
	return false
}

// Refused reports whether some charge refuses.
func (b *Bill) Refused() bool { return b.Has((*Charge).Refuses) }

// Pay pays all charges, or none if one refuses. It fails if Redis is needed and out of reach.
func (b *Bill) Pay(onError OnError) error {
	for i := range b.Charges {
		if c := &b.Charges[i]; c.Sync > 0 && b.store.redis.Err() != nil {
			c.Sync = 0 // so that onError decides
		}
	}
	b.payInMemory((*Charge).inMemory)
	if !b.Refused() && b.Has((*Charge).asksRedis) {
		needsRedis := func(c *Charge) bool { return c.Kind == Once || onError == Closed && c.Shared && !c.DryRun }
		switch err := b.payInRedis(); {
		case err == nil:
		case b.Has(needsRedis):
			b.refund(everyCharge)
			return err
		case onError != Open:
			b.payInMemory(func(c *Charge) bool { return !c.inMemory() })
		}
	}
	if b.Refused() {
		b.refund(everyCharge)
	}
	return nil
}

func everyCharge(*Charge) bool { return true }

// KeepClientsOwn sets aside the charges that others share.
func (b *Bill) KeepClientsOwn() {
	all := b.Charges
	b.Charges = all[:0]
	for _, c := range all {
		if c.ClientsOwn {
			b.Add(c)
		} else {
			b.setAside = append(b.setAside, c)
		}
	}
}

// Postpone takes all but the first n charges off the bill, so that those can be paid early. Resume puts the others back.
func (b *Bill) Postpone(n int) (later []Charge) {
	later = slices.Clone(b.Charges[n:])
	b.Charges = b.Charges[:n]
	return later
}

// Resume takes what Postpone returned.
func (b *Bill) Resume(later []Charge) {
	b.paidEarly = b.Charges
	b.Charges = later
}

// PaidEarly reports whether some charges were paid before the rest.
func (b *Bill) PaidEarly() bool { return len(b.paidEarly) > 0 }

// RecallRefusals judges the charges that Redis is known to refuse, and pays nothing.
func (b *Bill) RecallRefusals() {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	b.recallRefusalsLocked(b.store.now())
}

func (b *Bill) recallRefusalsLocked(now int64) {
	for i := range b.Charges {
		b.Charges[i].recallRefusal(now)
	}
}

// Delay is how long a request that has paid must wait for its turn.
func (b *Bill) Delay() time.Duration {
	var delay int64
	for i := range b.Charges {
		if c := &b.Charges[i]; c.DelayAfter > 0 && !c.DryRun {
			delay = max(delay, c.Reset-c.DelayAfter)
		}
	}
	return Micros(delay)
}

// Close gives back the request's connections.
func (b *Bill) Close() {
	b.Charges = append(b.Charges, b.paidEarly...)
	b.refund(func(c *Charge) bool { return c.Kind == Connections })
	for _, release := range b.releases {
		release()
	}
}

func (b *Bill) payInMemory(chosen func(*Charge) bool) {
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	now := b.store.now()
	for i := range b.Charges {
		if c := &b.Charges[i]; c.Sync > 0 && !c.Judged && c.Table.hasNoRoomToSettle(c.ID) {
			c.Sync = 0
		}
	}
	b.recallRefusalsLocked(now)
	next := make([]count, 0, len(b.room))
	for i := range b.Charges {
		c := &b.Charges[i]
		if chosen(c) && c.Kind == Once && !c.Shared && c.held().n == 0 && c.Table.hasNoRoom(now) {
			c.Verdict = Verdict{Wait: 1, Remaining: -1}
			return
		}
		var held count
		switch {
		case !chosen(c):
		case c.Wait == 0:
			held, c.Verdict = b.store.tryLocked(c, now)
			c.Judged = true
		default:
			held = c.held()
		}
		next = append(next, held)
	}
	passes := !b.Refused()
	for i := range b.Charges {
		if c := &b.Charges[i]; chosen(c) && (passes || c.Wait > 0) {
			c.paidHere = c.Wait == 0
			b.store.keepLocked(c, next[i], now)
		}
	}
}

// tryLocked returns what this host's count of a key would become, were the charge paid.
func (s *Store) tryLocked(c *Charge, now int64) (count, Verdict) {
	if c.Sync > 0 {
		return s.replicaLocked(c, c.Table.bucket(c.ID, now)).take(now)
	}
	return c.take(c.held(), now)
}

// keepLocked takes what tryLocked has returned.
func (s *Store) keepLocked(c *Charge, next count, now int64) {
	b := c.record(now)
	switch {
	case c.Sync == 0:
		b.count = next
	case c.paidHere:
		r := s.replicaLocked(c, b)
		r.count = next
		b.expires = max(b.expires, now+2*c.Sync.Microseconds()) // so that Redis's answer finds it
		s.noteLocked(c.Table, r, 1, now)
	}
}

func (b *Bill) refund(chosen func(*Charge) bool) {
	if !b.Has(func(c *Charge) bool { return c.paidHere && chosen(c) }) {
		return
	}
	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	for i := range b.Charges {
		c := &b.Charges[i]
		bucket := c.Table.buckets[c.ID]
		if !c.paidHere || !chosen(c) || bucket == nil {
			continue
		}
		c.paidHere = false
		if r := bucket.replica; c.Sync > 0 && r != nil {
			r.count = c.giveBack(r.count)
			b.store.noteLocked(c.Table, r, -1, b.store.now())
			continue
		}
		bucket.count = c.giveBack(bucket.count)
		if c.Kind == Connections && bucket.n == 0 {
			delete(c.Table.buckets, c.ID)
		}
	}
}

// Micros converts the times of rules and verdicts.
func Micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
