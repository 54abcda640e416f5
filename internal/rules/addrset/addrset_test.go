package addrset_test

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"go4.org/netipx"

	"github.com/edgeban/edgeban/internal/rules/addrset"
)

// landmarks lie at both ends of each family, and around the carry in the middle of an IPv6 address.
func landmarks(starts ...string) (addrs []netip.Addr) {
	for _, start := range starts {
		addr := netip.MustParseAddr(start)
		for range 8 {
			addrs = append(addrs, addr)
			addr = addr.Next()
		}
	}
	return addrs
}

var families = [][]netip.Addr{
	landmarks("0.0.0.0", "203.0.112.252", "255.255.255.248"),
	landmarks("::", "2001:db8::ffff:ffff:ffff:fffc", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:fff8"),
}

func randomSet(random *rand.Rand) (*addrset.Set, *netipx.IPSet) {
	var ours addrset.Builder
	var twin netipx.IPSetBuilder
	for range random.IntN(12) {
		addrs := families[random.IntN(2)]
		first := random.IntN(len(addrs))
		r := netipx.IPRangeFrom(addrs[first], addrs[min(first+random.IntN(4), len(addrs)-1)])
		ours.Add(r)
		twin.AddRange(r)
	}
	set, _ := twin.IPSet()
	return ours.Set(), set
}

func TestSetsAgreeWithNetipx(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	everything := addrset.Of().Complement()
	for round := range 500 {
		a, twinA := randomSet(random)
		b, twinB := randomSet(random)
		expect := func(what string, got []netip.Prefix, change func(*netipx.IPSetBuilder)) {
			var twin netipx.IPSetBuilder
			twin.AddSet(twinA)
			change(&twin)
			want, _ := twin.IPSet()
			if !slices.Equal(got, want.Prefixes()) {
				t.Fatalf("round %d: %s of %v and %v is %v, want %v", round, what, twinA.Ranges(), twinB.Ranges(), got, want.Prefixes())
			}
		}
		expect("the union", slices.Collect(addrset.Union(a, b).PrefixesWithin(everything)), func(s *netipx.IPSetBuilder) { s.AddSet(twinB) })
		expect("the intersection", slices.Collect(a.Intersect(b).PrefixesWithin(everything)), func(s *netipx.IPSetBuilder) { s.Intersect(twinB) })
		expect("the difference", slices.Collect(a.PrefixesWithin(b.Complement())), func(s *netipx.IPSetBuilder) { s.RemoveSet(twinB) })
		for _, addr := range slices.Concat(families...) {
			if a.Contains(addr) != twinA.Contains(addr) {
				t.Fatalf("round %d: %v is wrong about %v", round, twinA.Ranges(), addr)
			}
		}
		if a.Equal(b) != twinA.Equal(twinB) || !a.Equal(a.Complement().Complement()) {
			t.Fatalf("round %d: Equal is wrong about %v and %v", round, twinA.Ranges(), twinB.Ranges())
		}
	}
}
