package bench

import (
	"fmt"
	"testing"

	"github.com/edgeban/edgeban/test/lab"
)

// BenchmarkTenfold reports by how much CPU and memory grow with ten times of one thing.
func BenchmarkTenfold(b *testing.B) {
	read := func(b *testing.B, d *lab.Daemon, files int, w workload) float64 {
		logs := map[string]workload{}
		for i := range files {
			name := fmt.Sprint("site", i, ".log")
			lab.Write(b, d.Path(name), "")
			logs[name] = w
		}
		d.Configure(lab.Files{"jail.local": "[nginx-429]\nlogpath = DIR/site*.log\nmaxretry = 10000"})
		return follow(b, d.Start(), "nginx-429", logs) * float64(files*w.lines)
	}
	for _, growing := range []struct {
		name string
		work func(b *testing.B, d *lab.Daemon, n int) (cpu float64)
	}{
		{"lines", func(b *testing.B, d *lab.Daemon, n int) float64 { return read(b, d, 1, usual.of(n*50_000)) }},
		{"clients", func(b *testing.B, d *lab.Daemon, n int) float64 {
			return read(b, d, 1, workload{lines: n * 50_000, clients: n * 50_000, refused: 1, refusal: 429, spell: combined, inTurn: true})
		}},
		{"files", func(b *testing.B, d *lab.Daemon, n int) float64 { return read(b, d, n*10, usual.of(5000)) }},
		{"jails", func(b *testing.B, d *lab.Daemon, n int) float64 {
			for i := range n * 10 {
				d.Configure(lab.Files{fmt.Sprint("jail.d/more", i, ".conf"): fmt.Sprintf("[more%d]\nenabled = true\nfilter = nginx-429\nlogpath = DIR/site*.log\nmaxretry = 10000", i)})
			}
			return read(b, d, 1, usual.of(100_000))
		}},
		{"bans", func(b *testing.B, d *lab.Daemon, n int) float64 { return banAll(b, d.Start(), clientAddrs(n*50_000)) }},
	} {
		b.Run(growing.name, func(b *testing.B) {
			r := newResults(b)
			for b.Loop() {
				for _, n := range []int{1, 10} {
					d := newEdge(b).Install(nil)
					r.add(fmt.Sprint("cpu", n), growing.work(b, d, n))
					r.add(fmt.Sprint("memory", n), d.Memory())
					d.Kill()
				}
			}
			b.ReportMetric(0, "ns/op")
			r.ratio("times-cpu", "cpu10", "cpu1")
			r.ratio("times-memory", "memory10", "memory1")
		})
	}
}
