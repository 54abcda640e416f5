package markers

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
)

func TestPastTheCapNginxAsksAboutEveryone(t *testing.T) {
	now := time.Now()
	ledger := banner.New(client.NewRules(client.Policy{}, nil))
	w := New(t.TempDir(), ledger, func() time.Time { return now })
	rewrite := func() { w.rewriteIf(func() bool { return true }) }
	rewrite()
	if !w.folder.has(quietName) {
		t.Fatal("nginx asks without a ban:", w.WhyAsking())
	}
	// Each of these bans takes 65,536 markers.
	for i := range 10*maxMarkers>>16 + 1 {
		ban := banner.Record{
			Kind: banner.Ban, Client: netip.PrefixFrom(netip.AddrFrom16([16]byte{0x20, 0x01, 0x10, byte(i)}), 32),
			At: now, Until: now.Add(time.Hour), Keep: now.Add(time.Hour), Jail: "manual", Ports: banner.WebPorts, Enforce: banner.Drop,
		}
		if _, err := ledger.Merge(ban, now); err != nil {
			t.Fatal(err)
		}
	}
	for _, update := range []func(){w.Sync, rewrite} {
		update()
		if written, _ := w.folder.names(); w.folder.has(quietName) || !errors.Is(w.WhyAsking(), tooMany) || len(written) > 1 {
			t.Errorf("%d markers are written, and nginx asks since %v", len(written), w.WhyAsking())
		}
	}
}
