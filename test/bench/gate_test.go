package bench

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/gate/markers"
	"github.com/edgeban/edgeban/test/lab"
)

const browserAgent = "User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"

// scattered returns addresses from all over the lower half of IPv4, which no visitor of a benchmark has.
func scattered(n int) string {
	random := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	for range n {
		fmt.Fprintln(&text, netip.AddrFrom4([4]byte{byte(11 + random.IntN(89)), byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32())}))
	}
	return text.String()
}

// A gatedSite serves a small file three times: with the snippet, without it, and with the released one, which asks about every request.
type gatedSite struct {
	*lab.Daemon
	visitor     *lab.Host
	contestants []contestant
}

func newGatedSite(b *testing.B, files lab.Files) gatedSite {
	network := lab.NewNetwork(b)
	edge := network.Host(edgeAddr)
	d := edge.Install(files)
	d.Configure(lab.Files{"edgeban.conf": "[listen]\ngate = 127.0.0.1:8430\ngate_markers = " + markers.DefaultFolder})
	d.Start()
	if result := edge.Execute(scattered(50_000), d.Command("ban", "-")...); result.Status != 0 {
		b.Fatal(result.Stderr)
	}
	// The released snippet has a daemon without rules, as it had.
	plain := edge.Edgeban(lab.Files{"edgeban.conf": "[listen]\ngate = 127.0.0.1:8431\nmetrics = off"})
	released := strings.ReplaceAll(lab.Read(b, "../testdata/format-1/nginx/edgeban-gate.conf"), "http://edgeban_gate", "http://plain_gate")
	snippets, err := filepath.Abs("../../systemd/nginx")
	lab.Must(b, err)
	nginx := edge.Nginx(lab.Dir(b), lab.NginxOptions{HTTP: fmt.Sprintf(`access_log off; include %s/edgeban-http.conf;
		upstream plain_gate { server 127.0.0.1:8431; keepalive 64; }
		server { listen 8001; include %[1]s/edgeban-gate.conf; }
		server { listen 8002; }
		server { listen 8003; %s }`, snippets, released)})
	all := []*lab.Process{nginx.Process, d.Process, plain.Process}
	return gatedSite{d, network.Host(visitorAddr), []contestant{{"gated", 8001, all}, {"ungated", 8002, all}, {"released", 8003, all}}}
}

func BenchmarkGate(b *testing.B) {
	shipped := func(names ...string) lab.Files {
		files := lab.Files{}
		for _, name := range names {
			files["rules.d/"+name] = lab.Read(b, "../../systemd/rules.d/"+name)
		}
		return files
	}
	for _, c := range []struct {
		name  string
		files lab.Files
		asked bool
	}{
		{"bans", nil, false},
		{"waiting-rules", shipped("50-browsers.conf"), false},
		{"rules-in-force", shipped("20-ai-crawlers.conf", "50-browsers.conf"), true},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := newGatedSite(b, c.files)
			race(b, s.visitor, request{path: "/index.html", headers: []string{browserAgent}}, s.contestants...)
			if asked := s.Metric("edgeban_gate_requests_total") > 0; asked != c.asked {
				b.Fatalf("the gate was asked: %v", asked)
			}
		})
	}
	b.Run("passes", func(b *testing.B) {
		files := shipped("50-browsers.conf")
		files["edgeban.d/pass.conf"] = "[pass]\nrequests = 100000000"
		s := newGatedSite(b, files)
		s.Run("mode", "attack")
		pass := s.visitor.From("").EarnPass("http://"+edgeAddr+":8001/", browserAgent)
		race(b, s.visitor, request{path: "/index.html", headers: []string{browserAgent, pass}}, s.contestants...)
	})
}

// BenchmarkNewBanAtTheGate times a ban from its last line to the first refusal.
func BenchmarkNewBanAtTheGate(b *testing.B) {
	s := newGatedSite(b, lab.Files{"jail.local": "[nginx-429]\nenforce = http"})
	s.visitor.Claim("198.18.0.0/15", s.Host)
	var waits series
	for round := 0; b.Loop(); round++ {
		for i := range 20 {
			addr := fmt.Sprintf("198.18.%d.1", 20*round+i)
			client := s.visitor.From(addr)
			began := time.Now()
			s.Log(lab.AccessLines(30, addr, 429))
			for client.Get("http://"+edgeAddr+":8001/index.html").Status != 429 {
				if time.Since(began) > lab.Timeout {
					b.Fatal(addr, "is still served")
				}
			}
			waits = append(waits, time.Since(began).Seconds()*1000)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(waits.median(), "median-ms")
	b.ReportMetric(slices.Max(waits), "worst-ms")
}
