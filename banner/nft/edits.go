package nft

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/edgeban/edgeban/banner"
)

// A role is what a set does to its members. The order is that of writing:
// a client is spared before any wider ban can reach it.
type role int

const (
	protect role = iota
	exempt
	ban
	listed
)

// A setKey names one kernel set. There is a hash set for each prefix length,
// because interval sets refuse overlaps and are slow to add to.
type setKey struct {
	role  role
	ipv6  bool
	bits  int
	ports banner.Ports
	// list is the index of one, in the role listed.
	list int
}

func setOf(client netip.Prefix, role role, ports banner.Ports) setKey {
	return setKey{role: role, ipv6: client.Addr().Is6(), bits: client.Bits(), ports: ports}
}

// An edit gives one element its end. An end in the past removes it.
type edit struct {
	set       setKey
	addr      netip.Addr
	until     time.Time
	permanent bool
	// replaces is true if the kernel may hold the element already.
	replaces bool
}

// A batchKey groups the edits that one netlink message can carry.
type batchKey struct {
	set      setKey
	replaces bool
}

type editList map[batchKey][]edit

func (l editList) add(e edit) {
	key := batchKey{e.set, e.replaces}
	if len(l[key]) == cap(l[key]) {
		l[key] = slices.Grow(l[key], len(l[key])+1) // append alone would copy a long list five times over
	}
	l[key] = append(l[key], e)
}

var nat64Range = netip.MustParsePrefix("64:ff9b::/96")

// addNAT64 repeats each IPv4 edit for the address as a translator presents it, within nat64Range.
// A rule on the embedded address would save the elements, but nft cannot load its own listing of one.
func (l editList) addNAT64() {
	for _, key := range l.sortedKeys() {
		for _, e := range l[key] {
			if e.addr.Is4() {
				translated := nat64Range.Addr().As16()
				copy(translated[12:], e.addr.AsSlice())
				e.addr = netip.AddrFrom16(translated)
				e.set.ipv6 = true
				e.set.bits += nat64Range.Bits()
				l.add(e)
			}
		}
	}
}

func (l editList) sortedKeys() []batchKey {
	return slices.SortedFunc(maps.Keys(l), func(a, b batchKey) int { return cmp.Compare(a.set.role, b.set.role) })
}

// addChanges turns changes of the ledger into changes of elements. If kernelUnknown is set, the kernel
// may hold either side of a change, or neither.
func (l editList) addChanges(changes []banner.Change, kernelUnknown bool, guard banner.Guard, now time.Time) {
	var before, after []edit
	for _, change := range changes {
		if _, protected := guard.Protects(change.Client); protected {
			continue
		}
		before = appendElements(before[:0], change.Before)
		after = appendElements(after[:0], change.After)
		for _, e := range after {
			i := indexOfSet(before, e.set)
			e.replaces = i >= 0 || kernelUnknown
			endChanged := i >= 0 && !before[i].until.Equal(e.until)
			isNew := i < 0 && e.until.After(now)
			if kernelUnknown || endChanged || isNew {
				l.add(e)
			}
		}
		for _, e := range before {
			if indexOfSet(after, e.set) < 0 && e.until.After(now) {
				l.add(edit{set: e.set, addr: e.addr, replaces: true})
			}
		}
	}
}

// appendElements appends what one client's records ask of the kernel: in each set, the latest end.
func appendElements(edits []edit, records []banner.Record) []edit {
	for _, r := range records {
		e := edit{addr: r.Client.Addr(), until: r.Until, permanent: r.Permanent()}
		switch {
		case r.Kind == banner.Exemption:
			e.set = setOf(r.Client, exempt, "")
		case r.Kind == banner.Ban && r.Enforce == banner.Drop:
			e.set = setOf(r.Client, ban, r.Ports)
		default:
			continue
		}
		if i := indexOfSet(edits, e.set); i < 0 {
			edits = append(edits, e)
		} else if e.until.After(edits[i].until) {
			edits[i] = e
		}
	}
	return edits
}

func indexOfSet(edits []edit, set setKey) int {
	return slices.IndexFunc(edits, func(e edit) bool { return e.set == set })
}
