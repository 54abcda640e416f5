package traffic

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

func TestATableAgreesWithAPlainCountAsFarAsItSays(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 1))
		const room, requests = 64, 5000
		bounded, plain := table{room: room}, map[string]uint64{}
		keys := rand.NewZipf(random, 1.01+random.Float64(), 1, 2000)
		for i := range requests {
			key := fmt.Sprint(keys.Uint64(), i/2500) // the heavy ones change halfway
			bounded.add([]byte(key), Count{Requests: 1})
			plain[key]++
		}
		counted := map[string]uint64{}
		for _, e := range bounded.entries {
			counted[e.key] = e.Requests
		}
		if len(bounded.entries) > room || bounded.missed > 2*requests/room {
			t.Fatalf("seed %d: %d entries, and %d missed", seed, len(bounded.entries), bounded.missed)
		}
		for key, sent := range plain {
			if counted[key] > sent || counted[key]+bounded.missed < sent {
				t.Fatalf("seed %d: %s has sent %d, and is counted as %d with %d missed", seed, key, sent, counted[key], bounded.missed)
			}
		}
	}
}

var noon = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)

func send(t *testing.T, c *Counter, at time.Time, n int, addr, text string) {
	t.Helper()
	var line nginxlog.Line
	raw := fmt.Appendf(nil, `%s %s - - [02/Mar/2026:12:00:00 +0000] "GET /%[1]s HTTP/1.1" 200 1 "-" "%[1]s"`, text, addr)
	if err := nginxlog.Default.Parse(raw, &line); err != nil {
		t.Fatal(err)
	}
	for range n {
		c.Add(&parse.Request{Line: &line, Addr: line.Addr(), At: at})
	}
}

func newLive(now time.Time) *Counter {
	c := NewLive(now)
	c.Configure(Settings{Clients: client.Policy{IPv6Prefix: 64}})
	return c
}

func rowsOf(c *Counter, window time.Duration, now time.Time) string {
	report, err := c.Report(Query{By: Client, Window: window, Rows: 9}, now)
	return fmt.Sprint(report.Rows, err)
}

func TestARequestCountsAtItsOwnTime(t *testing.T) {
	c := newLive(noon)
	send(t, c, noon, 1, "203.0.113.1", "a")
	send(t, c, noon.Add(-10*time.Minute), 2, "203.0.113.2", "a")
	send(t, c, noon.Add(-time.Hour), 3, "203.0.113.3", "a")
	for window, want := range map[time.Duration]string{
		time.Minute:   "[{203.0.113.1 {1 0} }] <nil>",
		2 * time.Hour: "[{203.0.113.2 {2 0} } {203.0.113.1 {1 0} }] <nil>",
	} {
		if got := rowsOf(c, window, noon); got != want {
			t.Errorf("in %v: got %s, want %s", window, got, want)
		}
	}
	if minutes := c.Minutes(noon); minutes[4].Requests != 2 || minutes[14].Requests != 1 {
		t.Error("the minutes are", minutes)
	}

	setBack := noon.Add(-24 * time.Hour)
	c.Sweep(setBack)
	send(t, c, setBack, 4, "2001:db8::4", "a")
	if got := rowsOf(c, time.Hour, setBack); got != "[{2001:db8::/64 {4 0} }] <nil>" {
		t.Error("after the clock was set back:", got)
	}
}

func heap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestMemoryIsBoundedAndTheHeavySenderStays(t *testing.T) {
	before, c, now := heap(), newLive(noon), noon
	long := strings.Repeat("x", 300)
	for i := range 200_000 {
		now = noon.Add(time.Duration(i) * 10 * time.Millisecond)
		send(t, c, now, 1, fmt.Sprintf("2001:db8:%x:%x::1", i&0xffff, i>>16), fmt.Sprint(i, long))
		if i%20 == 0 {
			send(t, c, now, 1, "203.0.113.9", "a")
		}
	}
	if grown := heap() - before; grown > 25<<20 {
		t.Errorf("the counter holds %d MiB", grown>>20)
	}
	if got := rowsOf(c, 0, now); !strings.HasPrefix(got, "[{203.0.113.9 {4525 0} }") {
		t.Error("the rows are", got)
	}
}

func TestAFloodIsSampledAndItsTotalIsExact(t *testing.T) {
	c := newLive(noon)
	send(t, c, noon, 1_000_000, "203.0.113.9", "a")
	report, _ := c.Report(Query{By: Client, Rows: 1}, noon)
	if estimate := report.Rows[0].Requests; !report.Sampled || report.Total.Requests != 1_000_000 || estimate < 920_000 || estimate > 1_080_000 {
		t.Errorf("%+v", report)
	}
}

func FuzzARowIsShortAndSafeToPrint(f *testing.F) {
	f.Add("/a\x1b[2J\u202e\xff")
	f.Add(strings.Repeat("é", 10*maxKey))
	f.Fuzz(func(t *testing.T, text string) {
		key := appendText(nil, []byte(text))
		for _, by := range []Dimension{Client, Path} {
			shown := showKey(by, string(key))
			if len(key) > maxKey+len("…") || shown == "" || !utf8.ValidString(shown) || strings.ContainsFunc(shown, unicode.IsControl) {
				t.Errorf("by %s it is shown as %q", by, shown)
			}
		}
	})
}

func BenchmarkPastTheCap(b *testing.B) {
	for b.Loop() {
		for _, window := range []time.Duration{0, time.Minute} {
			c := NewForFiles(Settings{}, Client, window)
			for i := range 10 * c.room {
				c.Add(&parse.Request{Addr: netip.AddrFrom4([4]byte{11, byte(i >> 16), byte(i >> 8), byte(i)}), At: noon})
			}
			if report, _ := c.Report(Query{By: Client, Rows: math.MaxInt}, noon); len(report.Rows) > c.room || report.Missed == 0 {
				b.Errorf("%d rows, and %d missed", len(report.Rows), report.Missed)
			}
		}
	}
}
