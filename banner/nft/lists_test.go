package nft

import (
	"net/netip"
	"testing"
)

func TestListsOfTenTimesTheCapAreRefusedBeforeTheirEnd(t *testing.T) {
	walked := 0
	prefixes := func(yield func(netip.Prefix) bool) {
		prefix := netip.MustParsePrefix("203.0.113.9/32")
		for walked < 10*MaxListed && yield(prefix) {
			walked++
		}
	}
	var m Mirror
	if err := m.SetLists([]List{{Name: "bad", Prefixes: prefixes}}); err == nil || walked > MaxListed || m.lists.Load() != nil {
		t.Errorf("got %v after %d prefixes", err, walked)
	}
}
