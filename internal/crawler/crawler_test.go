package crawler

import (
	"net/netip"
	"testing"

	"github.com/edgeban/edgeban/internal/health"
)

func TestAFloodOfOtherClientsPushesOutNoSearchEngine(t *testing.T) {
	v := newVerifier(Settings{}, "banned", &health.Notices{})
	engine := netip.MustParseAddr("203.0.113.9")
	v.remember(engine, "crawl.googlebot.com")
	for i := range 10 * maxCached {
		v.remember(netip.AddrFrom4([4]byte{100, byte(i >> 16), byte(i >> 8), byte(i)}), "")
	}
	if name, _ := v.recall(engine); name == "" || v.others.Len() != maxCached {
		t.Errorf("the search engine is known as %q, beside %d others", name, v.others.Len())
	}
}
