package banner

import (
	"iter"
	"net/netip"
	"time"
)

// An entry is a record as the ledger keeps it, in well under half the room. A client's entries form a list, and nil is the empty one.
// A list is replaced and never changed, so it can be read without the lock.
type entry struct {
	at, until, keep time.Time
	receivedAt      int64
	terms           *terms
	next            *entry
}

// terms are the fields of a record that many clients have in common.
type terms struct {
	kind                     Kind
	node, user, reason, jail string
	ports                    Ports
	enforce                  Enforcement
	rung, offences           int
	top                      bool
}

// maxSharedTerms bounds a termsPool. A full one starts afresh, which costs only a second copy of the terms in use.
const maxSharedTerms = 10_000

// A termsPool has one copy of equal terms. Package unique would do that too, but its weak pointers make
// the caller wait for the garbage collector, which takes 200 ms under the lock of a large ledger.
type termsPool map[terms]*terms

func (p termsPool) share(t terms) *terms {
	if shared := p[t]; shared != nil {
		return shared
	}
	if len(p) == maxSharedTerms {
		clear(p)
	}
	shared := new(t)
	p[t] = shared
	return shared
}

func (p termsPool) newEntries(records []Record) (first *entry) {
	for i := len(records) - 1; i >= 0; i-- {
		r := &records[i]
		t := terms{
			kind: r.Kind, node: r.Node, user: r.User, reason: r.Reason, jail: r.Jail,
			ports: r.Ports, enforce: r.Enforce, rung: r.Rung, offences: r.Offences, top: r.Top,
		}
		first = &entry{at: r.At, until: r.Until, keep: r.Keep, receivedAt: r.receivedAt, terms: p.share(t), next: first}
	}
	return first
}

// all yields the list as records on client.
func (e *entry) all(client netip.Prefix) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for next := e; next != nil; next = next.next {
			if !yield(next.record(client)) {
				return
			}
		}
	}
}

func (e *entry) appendTo(records []Record, client netip.Prefix) []Record {
	for ; e != nil; e = e.next {
		records = append(records, e.record(client))
	}
	return records
}

func (e *entry) record(client netip.Prefix) Record {
	t := e.terms
	return Record{
		Kind: t.kind, Client: client, At: e.at, Until: e.until, Keep: e.keep, Node: t.node, User: t.user, Reason: t.reason,
		Jail: t.jail, Ports: t.ports, Enforce: t.enforce, Rung: t.rung, Offences: t.offences, Top: t.top, receivedAt: e.receivedAt,
	}
}

// hasSameOffence reports whether a jail's ban only takes the place of one in the list.
func (e *entry) hasSameOffence(ban Record) bool {
	if ban.Rung <= 0 {
		return false
	}
	for r := range e.all(ban.Client) {
		if sameSlot(r, ban) && r.InForce(ban.At) {
			return true
		}
	}
	return false
}
