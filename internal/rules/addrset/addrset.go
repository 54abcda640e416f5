// Package addrset holds large sets of addresses in little memory: 8 bytes for a range of IPv4, and 32 for one of IPv6.
// netipx's set takes 48, and several copies of that while it is built.
package addrset

import (
	"iter"
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// A Set never changes, and is safe for concurrent use. The zero value is empty.
type Set struct {
	v4 spans[ipv4]
	v6 spans[ipv6]
}

// A Builder gathers ranges in any order. The zero value is ready.
type Builder struct {
	v4 blocks[ipv4]
	v6 blocks[ipv6]
}

// Add takes a valid range.
func (b *Builder) Add(r netipx.IPRange) {
	if r.From().Is4() {
		b.v4.add(span[ipv4]{toIPv4(r.From()), toIPv4(r.To())})
	} else {
		b.v6.add(span[ipv6]{toIPv6(r.From()), toIPv6(r.To())})
	}
}

// Set ends the builder's use.
func (b *Builder) Set() *Set { return &Set{b.v4.merged(), b.v6.merged()} }

// Of returns the set of some prefixes.
func Of(prefixes ...netip.Prefix) *Set {
	var b Builder
	for _, prefix := range prefixes {
		b.Add(netipx.RangeOfPrefix(prefix))
	}
	return b.Set()
}

// Union shares the memory of a single set.
func Union(sets ...*Set) *Set {
	if len(sets) == 1 {
		return sets[0]
	}
	var b Builder
	for _, s := range sets {
		b.v4 = append(b.v4, s.v4)
		b.v6 = append(b.v6, s.v6)
	}
	return b.Set()
}

// Contains takes a canonical address.
func (s *Set) Contains(addr netip.Addr) bool {
	return addr.IsValid() && s.Overlaps(netipx.IPRangeFrom(addr, addr))
}

// Overlaps reports whether the set has any address of a valid range.
func (s *Set) Overlaps(r netipx.IPRange) bool {
	if r.From().Is4() {
		return s.v4.overlaps(toIPv4(r.From()), toIPv4(r.To()))
	}
	return s.v6.overlaps(toIPv6(r.From()), toIPv6(r.To()))
}

// Equal reports whether two sets have the same addresses.
func (s *Set) Equal(other *Set) bool {
	return s == other || slices.Equal(s.v4, other.v4) && slices.Equal(s.v6, other.v6)
}

// CountIPv4 is how many addresses of that family it has.
func (s *Set) CountIPv4() (count uint64) {
	for _, r := range s.v4 {
		count += uint64(r.last-r.first) + 1
	}
	return count
}

// Complement has all other addresses.
func (s *Set) Complement() *Set { return &Set{s.v4.complement(), s.v6.complement()} }

// Intersect has the addresses that are in both sets.
func (s *Set) Intersect(other *Set) *Set {
	return &Set{slices.Collect(s.v4.within(other.v4)), slices.Collect(s.v6.within(other.v6))}
}

// PrefixesWithin yields the intersection as prefixes, in order, and makes no copy of it.
func (s *Set) PrefixesWithin(other *Set) iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) {
		if yieldPrefixes(s.v4.within(other.v4), yield) {
			yieldPrefixes(s.v6.within(other.v6), yield)
		}
	}
}

func yieldPrefixes[A address[A]](all iter.Seq[span[A]], yield func(netip.Prefix) bool) (more bool) {
	var prefixes []netip.Prefix
	for s := range all {
		prefixes = netipx.IPRangeFrom(s.first.addr(), s.last.addr()).AppendPrefixes(prefixes[:0])
		for _, prefix := range prefixes {
			if !yield(prefix) {
				return false
			}
		}
	}
	return true
}
