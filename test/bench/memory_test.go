package bench

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

var peakPattern = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory is in MB.
func peakMemory(b *testing.B, p *lab.Process) float64 {
	b.Helper()
	kiB, err := strconv.ParseFloat(peakPattern.FindStringSubmatch(lab.Read(b, fmt.Sprintf("/proc/%d/status", p.PID())))[1], 64)
	lab.Must(b, err)
	return kiB * 1024 / 1e6
}

func BenchmarkMemory(b *testing.B) {
	const rest = 5 * time.Second
	million := workload{lines: 1_000_000, clients: 1_000_000, refused: 1, refusal: 429, spell: combined, inTurn: true}
	r := newResults(b)
	for b.Loop() {
		for name, start := range map[string]func(*testing.B) peer{"edgeban": startEdgeban, "fail2ban": startFail2ban, "crowdsec": startCrowdsec} {
			p, total := start(b), 0.0
			text, _ := usual.of(30_000).text()
			lab.Append(b, p.log, string(text))
			for _, process := range p.awaitBan(b, "203.0.113.2").processes {
				total += process.Memory()
				process.Kill()
			}
			r.add(name+"-30000-lines-MB", total)
		}
		d := newEdge(b).Edgeban(nil)
		before := d.CPU()
		time.Sleep(rest)
		r.add("idle-%cpu", 100*float64(d.CPU()-before)/float64(rest))
		r.add("idle-MB", d.Memory())
		follow(b, d, "nginx-429", map[string]workload{"access.log": million})
		d.AwaitMetric(`edgeban_clients_tracked{jail="nginx-429"}`, million.clients)
		r.add("million-clients-MB", d.Memory())
		d.Kill()
		lab.Write(b, d.Path("access.log"), "")
	}
	r.report()
}

// BenchmarkMemoryOfAMillionBans has them made by hand, and by a jail, whose bans each have their own time and line.
func BenchmarkMemoryOfAMillionBans(b *testing.B) {
	const bans = 1_000_000
	for name, ban := range map[string]func(*testing.B, *lab.Daemon){
		"by-hand": func(b *testing.B, d *lab.Daemon) { banAll(b, d, clientAddrs(bans)) },
		"by-a-jail": func(b *testing.B, d *lab.Daemon) {
			text, _ := workload{lines: bans, clients: bans, refused: 1, refusal: 429, spell: combined, inTurn: true}.text()
			lab.Append(b, d.Path("access.log"), string(text))
			awaitBans(b, d, bans)
		},
	} {
		b.Run(name, func(b *testing.B) {
			r := newResults(b)
			for b.Loop() {
				d := newEdge(b).Edgeban(lab.Files{"jail.local": "[nginx-429]\nmaxretry = 1"})
				ban(b, d)
				d.Run("history", "--since", "1s") // which waits for the disk
				r.add("start-cpu-s", restore(d))
				awaitBans(b, d, bans)
				r.add("start-peak-MB", peakMemory(b, d.Process))
				d.Run("unban", "--all")
				time.Sleep(30 * time.Second)
				r.add("unbanned-MB", d.Memory())
				d.Kill()
			}
			r.report()
		})
	}
}

// awaitBans has more patience than the lab.
func awaitBans(b *testing.B, d *lab.Daemon, bans int) {
	b.Helper()
	for range 600 {
		if int(d.Metric("edgeban_bans_active")) == bans {
			return
		}
		time.Sleep(time.Second)
	}
	b.Fatalf("the daemon does not have %d bans", bans)
}
