package addrset

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"net/netip"
)

// An address is a number, which wraps around at both ends.
type address[A any] interface {
	comparable
	compare(A) int
	next() A
	previous() A
	addr() netip.Addr
}

type ipv4 uint32

func toIPv4(addr netip.Addr) ipv4 {
	bytes := addr.As4()
	return ipv4(binary.BigEndian.Uint32(bytes[:]))
}

func (a ipv4) compare(b ipv4) int { return cmp.Compare(a, b) }
func (a ipv4) next() ipv4         { return a + 1 }
func (a ipv4) previous() ipv4     { return a - 1 }

func (a ipv4) addr() netip.Addr {
	var bytes [4]byte
	binary.BigEndian.PutUint32(bytes[:], uint32(a))
	return netip.AddrFrom4(bytes)
}

type ipv6 struct{ high, low uint64 }

func toIPv6(addr netip.Addr) ipv6 {
	bytes := addr.As16()
	return ipv6{binary.BigEndian.Uint64(bytes[:8]), binary.BigEndian.Uint64(bytes[8:])}
}

func (a ipv6) compare(b ipv6) int {
	return cmp.Or(cmp.Compare(a.high, b.high), cmp.Compare(a.low, b.low))
}

func (a ipv6) next() ipv6 {
	low, carry := bits.Add64(a.low, 1, 0)
	return ipv6{a.high + carry, low}
}

func (a ipv6) previous() ipv6 {
	low, borrow := bits.Sub64(a.low, 1, 0)
	return ipv6{a.high - borrow, low}
}

func (a ipv6) addr() netip.Addr {
	var bytes [16]byte
	binary.BigEndian.PutUint64(bytes[:8], a.high)
	binary.BigEndian.PutUint64(bytes[8:], a.low)
	return netip.AddrFrom16(bytes)
}
