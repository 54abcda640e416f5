package markers

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"regexp"
	"time"

	"go4.org/netipx"

	"github.com/edgeban/edgeban/banner"
)

const (
	// A marker stands for a network of so many bits.
	networkIPv4, networkIPv6 = 24, 48
	// widest is how many bits wider than that a ban may be. A wider one has nginx ask about everyone.
	widest = 16
)

// nat64Name is the network of all IPv4 clients who come through a translator, about whom nginx always asks.
const nat64Name = "64:ff9b:"

var namePattern = regexp.MustCompile(`^(\d+\.\d+\.\d+|[0-9a-f]+:[0-9a-f]+:[0-9a-f]*)$`)

// lastEnd is that of the bans in force which the gate enforces, or zero.
func lastEnd(records []banner.Record, now time.Time) (end time.Time) {
	for i := range records {
		r := &records[i]
		bites := r.Kind == banner.Ban && r.Enforce != banner.Observe && r.InForce(now)
		if bites && r.Until.After(end) && r.Ports.TouchesWeb() {
			end = r.Until
		}
	}
	return end
}

// names are networks as the snippet cuts them out of $remote_addr.
type names map[string]bool

// add takes the networks of a client, unless they are too many.
func (n names) add(client netip.Prefix) (fits bool) {
	bits := networkIPv6
	if client.Addr().Is4() {
		bits = networkIPv4
	}
	if client.Bits() < bits-widest {
		return false
	}
	for addr := client.Addr(); client.Contains(addr); {
		network := netip.PrefixFrom(addr, bits).Masked()
		n.addSpellings(network.Addr())
		addr = netipx.PrefixLastIP(network).Next()
	}
	return true
}

// addSpellings allows for a third group of zeros, which is left out of some addresses and not of others.
// About an address that lacks its second group, the snippet always asks.
func (n names) addSpellings(network netip.Addr) {
	b := network.AsSlice()
	if network.Is4() {
		n[fmt.Sprintf("%d.%d.%d", b[0], b[1], b[2])] = true
		return
	}
	group := func(i int) uint16 { return binary.BigEndian.Uint16(b[2*i:]) }
	start := fmt.Sprintf("%x:%x:", group(0), group(1))
	n[fmt.Sprintf("%s%x", start, group(2))] = true
	if group(2) == 0 {
		n[start] = true
	}
}
