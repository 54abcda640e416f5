package client

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// Canonical gives an IPv4 client one spelling, however it reached an IPv6 socket.
func Canonical(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return addr
	}
	addr = addr.WithZone("")
	if nat64.Contains(addr) {
		bytes := addr.As16()
		return netip.AddrFrom4([4]byte(bytes[12:]))
	}
	return addr.Unmap()
}

// Single is the prefix that holds only addr.
func Single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// ParsePrefix reads an address or a prefix, in canonical form.
func ParsePrefix(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return Single(Canonical(addr)), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%q is no address or prefix: write it as 203.0.113.9 or 2001:db8::/48 (only ignoreip takes host names)", text)
	}
	if addr := Canonical(prefix.Addr()); addr != prefix.Addr() && prefix.Bits() >= nat64.Bits() {
		prefix = netip.PrefixFrom(addr, prefix.Bits()-nat64.Bits())
	}
	return prefix.Masked(), nil
}

// WithoutPort cuts an address out of 203.0.113.9:51234 or [2001:db8::7], as logs and people give it. Any other text stays as it is.
func WithoutPort(text string) string {
	for _, withPort := range []string{text, text + ":0"} {
		if parsed, err := netip.ParseAddrPort(withPort); err == nil {
			return parsed.Addr().String()
		}
	}
	return text
}

// ParseRange is ParsePrefix that also takes a netmask in place of the length.
func ParseRange(text string) (netip.Prefix, error) {
	if addr, mask, _ := strings.Cut(text, "/"); strings.Contains(mask, ".") {
		if ones, bits := net.IPMask(net.ParseIP(mask).To4()).Size(); bits > 0 {
			text = fmt.Sprint(addr, "/", ones)
		}
	}
	return ParsePrefix(text)
}

// Name is how a client is shown: an address alone, or a prefix with its length.
func Name(client netip.Prefix) string {
	if client.IsSingleIP() {
		return client.Addr().String()
	}
	return client.String()
}

// An ID is a client in half the room of a prefix, and with no pointer for the collector to follow.
type ID [16]byte

// IDOf returns the key of a prefix from Rules.Prefix.
func IDOf(client netip.Prefix) ID { return client.Addr().As16() }

// Addr is the first address of the client.
func (k ID) Addr() netip.Addr { return netip.AddrFrom16(k).Unmap() }

// Outermost sorts prefixes, and leaves out those that lie within another.
func Outermost(prefixes []netip.Prefix) (outermost []netip.Prefix) {
	for _, prefix := range slices.SortedFunc(slices.Values(prefixes), netip.Prefix.Compare) {
		if n := len(outermost); n == 0 || !outermost[n-1].Overlaps(prefix) {
			outermost = append(outermost, prefix)
		}
	}
	return outermost
}

// WidestIPv4 and WidestIPv6 are the shortest prefixes that are banned without an operator's insisting.
const (
	WidestIPv4 = 16
	WidestIPv6 = 32
)

// IsWide reports whether a prefix is shorter than that.
func IsWide(prefix netip.Prefix) bool {
	return prefix.Addr().Is4() && prefix.Bits() < WidestIPv4 || prefix.Addr().Is6() && prefix.Bits() < WidestIPv6
}

// NetworkOf is the /24 or /48 around a client, which is what one customer of a provider commonly has.
func NetworkOf(client netip.Prefix) netip.Prefix {
	bits := 48
	if client.Addr().Is4() {
		bits = 24
	}
	return netip.PrefixFrom(client.Addr(), min(bits, client.Bits())).Masked()
}
