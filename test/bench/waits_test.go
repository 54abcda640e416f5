package bench

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/test/lab"
)

// A prober keeps asking a daemon for the things that must not wait.
type prober struct {
	b       *testing.B
	results results
	d       *lab.Daemon
	visitor *lab.Client
	// intruder stands for every address of a range, and dials from the next one that is to be banned.
	intruder *lab.Host
	next     netip.Addr
}

// newProber starts a daemon, whose proxy must listen on port 8429. It bans addresses of the range intruders.
func newProber(b *testing.B, intruders string, files lab.Files) *prober {
	network := lab.NewNetwork(b)
	edge := network.Host(edgeAddr)
	intruder := network.Host("192.0.2.2")
	intruder.Claim(intruders, edge)
	edge.Run("sysctl", "-w", "net.ipv4.icmp_ratemask=0")
	return &prober{
		b: b, results: newResults(b), d: edge.Edgeban(files), visitor: network.Client(visitorAddr),
		intruder: intruder, next: netip.MustParsePrefix(intruders).Addr(),
	}
}

func (p *prober) request() error {
	// Each is refused, and so looks into the ledger and is a strike.
	reply, err := p.visitor.Try(p.b.Context(), http.MethodGet, "http://"+edgeAddr+":8429/", "")
	if err == nil && reply.Status != http.StatusTooManyRequests && reply.Status != http.StatusBadGateway {
		return fmt.Errorf("status %d", reply.Status)
	}
	return err
}

func (p *prober) status() error {
	_, err := control.GetStatus.Call(p.b.Context(), p.d.Path("control.sock"), control.None{})
	return err
}

// ban returns once a flooder's lines have put it in the kernel.
func (p *prober) ban() error {
	p.next = p.next.Next()
	for deadline := time.Now().Add(lab.Timeout); time.Now().Before(deadline); {
		// An unban of all may void the first.
		p.d.Log(lab.AccessLinesAt(time.Now().Add(time.Second), 30, p.next.String(), 429))
		for range 100 {
			if p.isDropped() {
				return nil
			}
			time.Sleep(time.Millisecond)
		}
	}
	return fmt.Errorf("%s is not dropped", p.next)
}

// isDropped relies on the kernel's answer to a closed port being there when the call returns.
func (p *prober) isDropped() bool {
	conn, err := p.intruder.Dial(p.b.Context(), "udp", p.next.String(), edgeAddr+":443")
	if err != nil {
		return false
	}
	defer conn.Close()
	_, _ = conn.Write([]byte{0})
	_, err = conn.Write([]byte{0})
	return err == nil
}

// during reports the worst wait for each while work is done.
func (p *prober) during(name string, work func()) {
	ctx, stop := context.WithTimeout(p.b.Context(), 5*time.Minute)
	defer stop()
	var probes sync.WaitGroup
	var reporting sync.Mutex
	for what, probe := range map[string]func() error{"request": p.request, "status": p.status, "ban": p.ban} {
		probes.Go(func() {
			var worst time.Duration
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				began := time.Now()
				if err := probe(); err != nil {
					p.b.Error(name, what, err)
					return
				}
				worst = max(worst, time.Since(began))
			}
			reporting.Lock()
			defer reporting.Unlock()
			p.results.add(name+"-"+what+"-ms", milliseconds(worst))
		})
	}
	began := time.Now()
	work()
	took := time.Since(began)
	stop()
	probes.Wait()
	p.results.add(name+"-s", took.Seconds())
}

func (p *prober) order(command string, clients []string, flags ...string) {
	if result := p.d.Host.Execute(strings.Join(clients, "\n"), p.d.Command(append([]string{command, "-"}, flags...)...)...); result.Status != 0 {
		p.b.Fatal(result.Stderr)
	}
}

// BenchmarkWorstWaits takes one round, since it reports the worst of thousands of waits.
func BenchmarkWorstWaits(b *testing.B) {
	p := newProber(b, "203.1.0.0/16", lab.Files{
		"edgeban.conf":      "[listen]\nproxy = :8429",
		"limit.d/test.conf": "[zone z]\nrate = 1r/h\n[route default]\nzones = z\nupstream = http://127.0.0.1:8000",
		"jail.local":        "[nginx-429]\nfindtime = 1h\n[limiter]\nenforce = observe",
	})
	d := p.d
	follow(b, d, "nginx-429", map[string]workload{"access.log": {lines: 900_000, clients: 900_000, refused: 1, refusal: 429, spell: combined, inTurn: true}})
	addrs := clientAddrs(1_000_000)
	var ranges []string
	for i := range 5000 {
		ranges = append(ranges, fmt.Sprintf("100.%d.%d.0/24", 128+i/256, i%256))
	}

	p.during("idle", func() { time.Sleep(3 * time.Second) })
	p.during("ban", func() { p.order("ban", addrs) })
	p.during("reload", func() {
		d.Configure(lab.Files{"edgeban.local": "[clients]\nallow = 198.51.100.7", "jail.d/more.conf": "[more]\nenabled = true\nfilter = nginx-429\nlogpath = DIR/access.log\nmaxretry = 1000"})
		d.Run("reload")
	})
	p.during("scrape", func() {
		for range 50 {
			if d.Metric("edgeban_bans_active") < float64(len(addrs)) {
				b.Fatal("bans are missing")
			}
		}
	})
	p.during("sweep", func() { time.Sleep(65 * time.Second) }) // there is one each minute
	p.during("unban-ranges", func() { p.order("unban", ranges) })
	p.during("unban", func() { p.order("unban", addrs[:200_000]) })
	p.during("unban-all", func() { d.Run("unban", "--all") })
	if left := d.Status().Bans; left > 10_000 {
		b.Fatalf("%d bans are left", left)
	}
	for b.Loop() {
		lab.Must(b, p.status())
	}
	p.results.report()
}

func BenchmarkQuietLogs(b *testing.B) {
	const rest = 10 * time.Second
	r := newResults(b)
	for b.Loop() {
		for _, logs := range []int{1000, 5000} {
			d := newEdge(b).Install(lab.Files{"jail.local": "[nginx-429]\nlogpath = DIR/sites/*.log"})
			for i := range logs {
				lab.Write(b, d.Path(fmt.Sprintf("sites/site%d.log", i)), lab.AccessLines(10, clientAddr(i), 200))
			}
			d.Start()
			time.Sleep(2 * time.Second)
			cpu, written := d.CPU(), bytesWritten(b, d)
			for range 10 {
				lab.Append(b, d.Path("sites/site0.log"), lab.AccessLines(1, visitorAddr, 200))
				time.Sleep(rest / 10)
			}
			r.add(fmt.Sprint(logs, "-%cpu"), 100*float64(d.CPU()-cpu)/float64(rest))
			r.add(fmt.Sprint(logs, "-kB/s"), (bytesWritten(b, d)-written)/1000/rest.Seconds())
			d.AwaitMetric("edgeban_log_lines_total", 10)
			d.Kill()
		}
	}
	r.report()
}

func bytesWritten(b *testing.B, d *lab.Daemon) (written float64) {
	var read float64
	_, err := fmt.Sscanf(lab.Read(b, fmt.Sprintf("/proc/%d/io", d.PID())), "rchar: %f\nwchar: %f", &read, &written)
	lab.Must(b, err)
	return written
}
