package jail

import (
	"net/netip"
	"testing"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/filter"
)

func BenchmarkPastTheCap(b *testing.B) {
	for b.Loop() {
		floodWithNetworks(b)
	}
}

// floodWithNetworks wants a network that is near its ban to stay.
func floodWithNetworks(b *testing.B) {
	j := New(&Settings{
		Filter: &filter.Filter{}, Networks: Networks{IPv4: 24, IPv6: 48, MinAddresses: 3},
		Policy: detector.Policy{Window: time.Hour, Ladder: []detector.Rung{{Strikes: 3, Duration: time.Hour}}},
	})
	now := time.Unix(1_800_000_000, 0)
	strike := func(addr [4]byte) (earned bool) {
		_, earned = j.AddStrikes(client.IDOf(client.Single(netip.AddrFrom4(addr))), now, 1, now)
		return earned
	}
	strike([4]byte{203, 0, 113, 1})
	strike([4]byte{203, 0, 113, 2})
	for i := range 10 * maxNetworks {
		strike([4]byte{20 + byte(i>>16), byte(i >> 8), byte(i), 1})
	}
	if len(j.networks) > maxNetworks || !strike([4]byte{203, 0, 113, 3}) {
		b.Errorf("%d networks are remembered, or the one with three clients is not banned", len(j.networks))
	}
}
