package banner_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/edgeban/edgeban/banner"
)

var noon = time.Unix(1_800_000_000, 0)

// randomClient often lies within or around another.
func randomClient(random *rand.Rand) netip.Prefix {
	addr := netip.AddrFrom4([4]byte{198, 18, byte(random.IntN(64)), byte(random.IntN(256))})
	if random.IntN(2) == 0 {
		addr = netip.AddrFrom16([16]byte{0x20, 1, 0x0d, 0xb8, 14: byte(random.IntN(64)), 15: byte(random.IntN(256))})
	}
	return netip.PrefixFrom(addr, addr.BitLen()-random.IntN(3)*random.IntN(6)).Masked()
}

func merge(t *testing.T, ledger *banner.Ledger, r banner.Record) {
	t.Helper()
	if _, err := ledger.Merge(r, noon); err != nil {
		t.Fatal(err)
	}
}

func TestAWalkShowsEachClientOnceAndInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	ledger := banner.New(noGuard{})
	all := map[netip.Prefix]bool{}
	for range 20_000 {
		client := randomClient(random)
		all[client] = true
		merge(t, ledger, record(banner.Ban, client, noon, time.Hour))
	}
	within := netip.MustParsePrefix("198.18.16.0/20")
	want := slices.SortedFunc(maps.Keys(all), netip.Prefix.Compare)
	wantWithin := slices.DeleteFunc(slices.Clone(want), func(p netip.Prefix) bool { return !within.Contains(p.Addr()) })
	for cursor, want := range map[*banner.Cursor][]netip.Prefix{ledger.Walk(): want, ledger.WalkWithin(within): wantWithin} {
		var got []netip.Prefix
		for client := range cursor.All() {
			got = append(got, client)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%d clients, not %d, or in another order", len(got), len(want))
		}
	}
}

func TestAFollowerThatTakesFewRemovalsEndsEqualAndGetsEachBanAtOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	ledger := banner.New(noGuard{})
	feed := ledger.Follow()
	copied := map[netip.Prefix][]banner.Record{}
	follow := func() (more bool) {
		changes, more := feed.TakeSome(3)
		for _, change := range changes {
			if !slices.Equal(copied[change.Client], change.Before) {
				t.Fatalf("%v was %v", change, copied[change.Client])
			}
			copied[change.Client] = change.After
		}
		return more
	}
	for i := range time.Duration(30_000) {
		kind, client := banner.Ban, randomClient(random)
		if random.IntN(200) == 0 {
			kind, client = banner.Unban, netip.PrefixFrom(client.Addr(), client.Addr().BitLen()-12).Masked()
		}
		merge(t, ledger, record(kind, client, noon.Add(i), time.Hour))
		if random.IntN(50) == 0 {
			follow()
			if len(copied[client]) == 0 {
				t.Fatalf("%s has to wait", client)
			}
		}
	}
	for follow() {
		continue
	}
	maps.DeleteFunc(copied, func(_ netip.Prefix, records []banner.Record) bool { return len(records) == 0 })
	if !maps.EqualFunc(copied, maps.Collect(ledger.Walk().All()), slices.Equal) || len(feed.Restart()) != len(copied) {
		t.Fatal("the copy differs")
	}
}

func TestOnlyBansFillALedger(t *testing.T) {
	ledger := banner.New(noGuard{})
	addr := netip.MustParseAddr("100.64.0.0")
	fill := func(kind banner.Kind, at time.Time) {
		next := addr
		for range banner.MaxClients {
			ledger.Restore(record(kind, netip.PrefixFrom(next, 32), at, time.Hour), noon)
			next = next.Next()
		}
	}
	fill(banner.Unban, noon)
	merge(t, ledger, record(banner.Ban, netip.MustParsePrefix("203.0.113.9/32"), noon, time.Hour))
	fill(banner.Ban, noon.Add(time.Second))
	if _, err := ledger.Merge(record(banner.Ban, netip.MustParsePrefix("203.0.113.10/32"), noon, time.Hour), noon); !errors.Is(err, banner.ErrFull) {
		t.Fatal(err)
	}
}
