package test

import (
	"net"
	"strings"
	"testing"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/test/lab"
)

func TestOnlyAConfirmedSearchEngineIsSpared(t *testing.T) {
	_, edge := newEdge(t)
	questions := edge.ServeNames(map[string]string{
		"1.113.0.203.in-addr.arpa.": "crawl-1.googlebot.com.", "crawl-1.googlebot.com.": "203.0.113.1",
		"2.113.0.203.in-addr.arpa.": "crawl-1.googlebot.com.",
		"3.113.0.203.in-addr.arpa.": "crawl.notgooglebot.com.", "crawl.notgooglebot.com.": "203.0.113.3",
		"5.113.0.203.in-addr.arpa.": "crawl-5.googlebot.com.",
	})
	d := edge.Edgeban(lab.Files{"edgeban.conf": "[clients]\nallow_crawlers = Google, bing\nresolver = 127.0.0.1"})
	d.Log(lab.AccessLines(29, "203.0.113.5", 429))
	for _, addr := range []string{"203.0.113.1", "203.0.113.2", "203.0.113.3", "203.0.113.4"} {
		d.Log(lab.AccessLines(30, addr, 429))
	}
	d.AwaitBanned("203.0.113.2", "203.0.113.3", "203.0.113.4")
	d.Log(lab.AccessLines(30, "203.0.113.1", 429))
	lab.Eventually(t, "it is spared again", func() bool { return strings.Count(d.Output(), "since it is a search engine") == 2 })
	equal(t, "none is asked twice, or before a ban is due", questions.Load() <= 5, true)
}

var googlebot = map[string]string{"1.113.0.203.in-addr.arpa.": "crawl-1.googlebot.com.", "crawl-1.googlebot.com.": "203.0.113.1"}

// listenSilently takes questions and answers none.
func listenSilently(t *testing.T, host *lab.Host, address string) {
	t.Helper()
	lab.Must(t, host.Do(func() error {
		conn, err := net.ListenPacket("udp", address)
		if err == nil {
			t.Cleanup(func() { _ = conn.Close() })
		}
		return err
	}))
}

func TestASilentFirstNameServerBansNoSearchEngine(t *testing.T) {
	_, edge := newEdge(t)
	edge.ServeNames(googlebot)
	listenSilently(t, edge, "127.0.0.2:53")
	d := edge.Install(lab.Files{"edgeban.conf": "[clients]\nallow_crawlers = google", "resolv.conf": "nameserver 127.0.0.2\nnameserver 127.0.0.1\n"})
	d.Prefix = []string{"unshare", "--mount", "sh", "-c", `mount --bind "$0" /etc/resolv.conf && exec "$@"`, d.Path("etc/resolv.conf")}
	d.Start().Log(lab.AccessLines(30, "203.0.113.1", 429))
	lab.Eventually(t, "it is spared", func() bool { return strings.Contains(d.Output(), "since it is a search engine") })
	contains(t, d.AwaitProblem(health.Verifier), "did not answer within a second")
	d.AwaitBanned()
}

func TestABanThatWaitsForSilentNameServersOutlivesAStopAndIsReported(t *testing.T) {
	_, edge := newEdge(t)
	listenSilently(t, edge, "127.0.0.1:53")
	d := edge.Edgeban(lab.Files{"edgeban.conf": "[clients]\nallow_crawlers = google\nresolver = 127.0.0.1"})
	d.Log(lab.AccessLines(30, abuserAddr, 429))
	d.AwaitMetric("edgeban_log_lines_total", 30)
	d.Stop()
	equal(t, "the bans", d.Start().Banned(), []string{abuserAddr})
	d.Log(lab.AccessLines(30, thirdAddr, 429))
	contains(t, d.AwaitProblem(health.Verifier), "no name server answers", thirdAddr)
}
