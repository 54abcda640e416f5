package evict_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/edgeban/edgeban/internal/evict"
)

func TestTheLowestRanksGoUntilATenthIsFree(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	identity := func(rank int) int { return rank }
	for range 500 {
		limit := 1 + random.IntN(200)
		highest := random.IntN(6)
		table := map[int]int{}
		for key := range limit {
			table[key] = random.IntN(highest+3) + evict.Never
		}

		// The naive way: sort, and cut.
		var kept, ranked []int
		for _, rank := range slices.Sorted(maps.Values(table)) {
			if rank == evict.Never {
				kept = append(kept, rank)
			} else if rank != evict.Expired {
				ranked = append(ranked, rank)
			}
		}
		excess := len(kept) + len(ranked) - (limit - max(limit/10, 1))
		wantEvicted := min(max(excess, 0), len(ranked))
		kept = append(kept, ranked[wantEvicted:]...)

		evicted := evict.Tenth(table, limit, identity)
		if got := slices.Sorted(maps.Values(table)); evicted != wantEvicted || !slices.Equal(got, kept) {
			t.Fatalf("at a limit of %d, %d were evicted and %v kept; want %d and %v", limit, evicted, got, wantEvicted, kept)
		}
	}
}

func TestALimitOnSizesTakesTheSmallEntriesFirst(t *testing.T) {
	table := map[string]int{"a": 4, "b": 7, "c": 9, "d": 80}
	identity := func(size int) int { return size }
	evicted, left := evict.TenthBySize(table, 100, identity, identity)
	if got := fmt.Sprint(evicted, left, table); got != "2 89 map[c:9 d:80]" {
		t.Fatal(got)
	}
}
