package registry_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/edgeban/edgeban/internal/registry"
)

func TestRegistriesEndEqualInAnyOrderAndARevocationStands(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 200 {
		var entries []registry.Entry
		revoked := map[string]bool{}
		for range 12 {
			text := pick("a", "b", "c")
			e := registry.Entry{At: time.Unix(random.Int64N(3), 0), Node: pick("x", "y")}
			e.Key = registry.NewAPIKey(text, pick("free", "gold"), text)
			e.Key.Revoked = random.IntN(8) == 0
			entries = append(entries, e)
			revoked[text] = revoked[text] || e.Key.Revoked
		}
		first := registry.New(entries)
		entries = append(entries, entries[:4]...)
		random.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
		sorted := func(r *registry.Registry) []registry.Entry {
			return slices.SortedFunc(slices.Values(r.Entries()), func(a, b registry.Entry) int { return strings.Compare(a.ID(), b.ID()) })
		}
		if diff := cmp.Diff(sorted(first), sorted(registry.New(entries))); diff != "" {
			t.Fatal(diff)
		}
		for text, want := range revoked {
			if first.Key(text).Revoked != want {
				t.Fatalf("%s: revoked is not %v", text, want)
			}
		}
	}
}
