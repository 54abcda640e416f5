package bench

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

func startEdgeban(b *testing.B) peer {
	d := newEdge(b).Edgeban(nil)
	return peer{d.Host, d.Dir, d.Path("access.log"), []*lab.Process{d.Process}}.awaitBan(b, "203.0.113.1")
}

// A stopwatch times a peer from a client's last strike to the kernel's commit.
type stopwatch struct {
	peer
	commits <-chan time.Time
	addrs   []string
	times   series
}

func newStopwatch(b *testing.B, p peer) *stopwatch {
	time.Sleep(time.Second) // for what the first ban has set off
	return &stopwatch{peer: p, commits: watchKernel(b, p.host), addrs: lab.Addrs("203.1.0.0", 10_000)}
}

// run pauses at random, so that it meets each phase of a peer's polling.
func (s *stopwatch) run(b *testing.B, bans int, pause time.Duration) {
	var addr string
	for range bans {
		addr = s.addrs[len(s.times)]
		lab.Append(b, s.log, lab.AccessLines(29, addr, 429))
		time.Sleep(pause + rand.N(pause))
		// CrowdSec's bucket has leaked one or two meanwhile.
		last, began := lab.AccessLines(3, addr, 429), time.Now()
		lab.Append(b, s.log, last)
		s.times = append(s.times, milliseconds(await(b, s.commits).Sub(began)))
	}
	if !strings.Contains(s.host.Run("nft", "list", "ruleset"), addr) || s.times.quantile(0) < 0 {
		b.Fatal("the commits were not those of the bans")
	}
}

func BenchmarkStrikeToDrop(b *testing.B) {
	idle := newStopwatch(b, startEdgeban(b))
	busy := newStopwatch(b, startEdgeban(b))
	fail2ban := newStopwatch(b, startFail2ban(b))
	crowdsec := newStopwatch(b, startCrowdsec(b))
	for b.Loop() {
		fail2ban.run(b, 6, time.Second)
		crowdsec.run(b, 4, time.Second)
		idle.run(b, 50, 20*time.Millisecond)

		text, _ := usual.of(5 * liveRate).text()
		poured := make(chan error)
		go func() { poured <- pour(map[string][]byte{busy.log: text}) }()
		time.Sleep(time.Second)
		busy.run(b, 100, 15*time.Millisecond)
		lab.Must(b, <-poured)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(idle.times.median(), "idle-median-ms")
	b.ReportMetric(busy.times.quantile(0.99), "busy-p99-ms")
	b.ReportMetric(fail2ban.times.median(), "fail2ban-median-ms")
	b.ReportMetric(crowdsec.times.median(), "crowdsec-median-ms")
	b.ReportMetric(fail2ban.times.median()/idle.times.median(), "idle-ahead")
	b.ReportMetric(fail2ban.times.median()/busy.times.quantile(0.99), "busy-ahead")
}
