package bench

import (
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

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
