package bench

import (
	"net/netip"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

// BenchmarkList replaces a list of a million addresses that is dropped, while bans are made.
func BenchmarkList(b *testing.B) {
	p := newProber(b, "198.18.0.0/15", lab.Files{"edgeban.conf": "[listen]\nproxy = :8429", "limit.conf": "[route default]\nupstream = http://127.0.0.1:8000"})
	d := p.d
	idle := d.Memory()
	d.Configure(lab.Files{"rules.d/bad.conf": "[list bad]\nsource = DIR/bad.txt\n[rule bad]\nlist = bad\naction = drop"})
	addresses := scattered(1_000_000)
	for last := netip.MustParseAddr("198.19.0.1"); b.Loop(); last = last.Next() {
		lab.Write(b, d.Path("bad.txt"), addresses+last.String())
		p.during("update", func() { d.Run("reload") })
		p.results.add("more-MB", d.Memory()-idle)
		if !p.intruder.From(last.String()).Dropped(edgeAddr + ":80") {
			b.Fatal("the last entry is not dropped")
		}
	}
	p.results.add("peak-MB", peakMemory(b, d.Process))
	p.results.report()
}
