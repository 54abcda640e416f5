package test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

var soakRounds = flag.Int("soak", 60, "the `rounds` of the soak, each about half a second")

// The same 200 clients are banned again and again, so nothing has a reason to grow.
func TestASoakLeavesMemoryGoroutinesAndDescriptorsFlat(t *testing.T) {
	network, redis, hosts := newProxies(t, mirror, proxying("[zone z]\nkey = header:X-User\nrate = 5r/s\n[route default]\nzones = z"),
		lab.Files{"jail.local": "[nginx-429]\nbantime = 1\nbantime.increment = false"})
	d := hosts[0]
	visitor := network.Client(bystanderAddr)
	clients := lab.Addrs("198.18.0.1", 200)
	samples := map[string][]float64{"go_goroutines": nil, "process_open_fds": nil, "go_memstats_next_gc_bytes": nil}
	for round := range *soakRounds {
		var lines strings.Builder
		for _, addr := range clients {
			lines.WriteString(lab.AccessLines(30, addr, 429) + lab.AccessLines(30, bystanderAddr, 200))
		}
		d.Log(lines.String())
		for i := range 50 {
			visitor.Get(hosts.url(0, "/"), fmt.Sprint("X-User: ", i%10), "Connection: close")
		}
		switch round % 5 {
		case 0:
			d.Run("reload")
		case 1:
			lab.Must(t, os.Truncate(d.Path("access.log"), 0))
		case 2:
			d.Host.Run("nft", "flush ruleset")
		case 3:
			redis.CLI("client", "kill", "type", "pubsub")
		}
		time.Sleep(300 * time.Millisecond)
		for name := range samples {
			samples[name] = append(samples[name], d.Metric(name))
		}
	}
	equal(t, "there were bans", d.Metric("edgeban_bans_total") > float64(20**soakRounds), true)
	for name, slack := range map[string]float64{"go_goroutines": 3, "process_open_fds": 3, "go_memstats_next_gc_bytes": 6e6} {
		third := *soakRounds / 3
		early := slices.Min(samples[name][third : 2*third])
		late := slices.Min(samples[name][2*third:])
		t.Logf("%s: %.0f, then %.0f", name, early, late)
		if late > early+slack {
			t.Errorf("%s grows: %.0f", name, samples[name])
		}
	}
}
