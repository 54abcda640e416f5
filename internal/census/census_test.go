package census

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
)

func naiveCount(ledger *banner.Ledger, now time.Time) Count {
	count := Count{Jails: map[string]int{}}
	clients := map[netip.Prefix]bool{}
	enforced := map[netip.Prefix]bool{}
	for ban := range ledger.Bans(now) {
		count.Jails[ban.Jail]++
		clients[ban.Client] = true
		if ban.Enforce != banner.Observe {
			enforced[ban.Client] = true
		}
	}
	count.Enforced = len(enforced)
	count.Observed = len(clients) - len(enforced)
	return count
}

func TestACountAgreesWithAWalk(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	now := time.Unix(1_800_000_000, 0)
	randomPrefix := func() netip.Prefix {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte{203, 0, 113, byte(random.IntN(64))}), 32-random.IntN(2)*random.IntN(5)).Masked()
	}
	ledger := banner.New(client.NewRules(client.Policy{}, nil))
	census := New(ledger)
	for step := range 5000 {
		now = now.Add(time.Duration(random.IntN(3)) * time.Second)
		until := now.Add(time.Duration(1+random.IntN(200)) * time.Second)
		r := banner.Record{Kind: banner.Ban, Client: randomPrefix(), At: now, Until: until, Keep: until.Add(time.Minute)}
		switch random.IntN(20) {
		case 0:
			r.Kind = banner.Unban
			r.Until = time.Time{}
		case 1:
			r.Kind = banner.Exemption
		case 2:
			ledger.SetGuard(client.NewRules(client.Policy{Allow: []netip.Prefix{randomPrefix()}}, nil))
			ledger.Prune(now)
			continue
		default:
			r.Jail = []string{"a", "b"}[random.IntN(2)]
			r.Rung = random.IntN(3)
			r.Enforce = []banner.Enforcement{banner.Drop, banner.Observe}[random.IntN(2)]
		}
		if _, err := ledger.Merge(r, now); err != nil {
			t.Fatal(err)
		}
		got, want := census.Count(now), naiveCount(ledger, now)
		maps.DeleteFunc(got.Jails, func(_ string, n int) bool { return n == 0 })
		if got.Enforced != want.Enforced || got.Observed != want.Observed || !maps.Equal(got.Jails, want.Jails) {
			t.Fatalf("step %d: got %v, want %v", step, got, want)
		}
	}
}
