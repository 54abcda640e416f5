package witness

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/client"
)

func TestListingRefusalsChangesNoPairing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	now := time.Unix(1_800_000_000, 0)
	pairs := 0
	listing, filing := Witness{Depth: 4}, Witness{Depth: 4}
	for step := range 20_000 {
		now = now.Add(time.Duration(random.IntN(20)) * time.Second)
		key := client.ID{byte(random.IntN(3))}
		got := false
		want := false
		switch choice := random.IntN(100); {
		case choice < 10:
			_, got = listing.AddErrorLine(key, 0, now)
			_, want = filing.AddErrorLine(key, 0, now)
		case choice < 12:
			listing.Forget(key)
			filing.Forget(key)
		case choice < 20:
			listing.Sweep(now)
		default:
			_, got = listing.AddRefusal(key, now)
			_, want = filing.pairRefusal(key, now)
		}
		if got != want {
			t.Fatalf("step %d: paired is %v", step, got)
		} else if got {
			pairs++
		}
	}
	if pairs < 1000 {
		t.Fatalf("only %d pairs", pairs)
	}
}
