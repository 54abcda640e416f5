package test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

// The application's latency is a sum of its load, and not a measurement, so a slow machine cannot fail the test.
func TestAdaptiveLimitsHoldLatencyNearTheTargetAndRecover(t *testing.T) {
	const each, target, clients = 20 * time.Millisecond, 200 * time.Millisecond, 50
	var underWay atomic.Int64
	var failing atomic.Bool
	var mu sync.Mutex
	var latencies []time.Duration
	app := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if failing.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		latency := each * time.Duration(underWay.Add(1))
		defer underWay.Add(-1)
		time.Sleep(latency)
		mu.Lock()
		defer mu.Unlock()
		latencies = append(latencies, latency)
	})
	network, _, hosts := newProxies(t, app, proxying("[route adaptive]\nmatch = /adaptive\nlatency_target = 200ms\n[route default]"))
	visitor := network.Client(bystanderAddr)
	medianUnderLoad := func(path string) time.Duration {
		var all sync.WaitGroup
		for i, end := 0, time.Now().Add(5*time.Second); i < clients; i++ {
			all.Go(func() {
				for ; time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
					_, _ = visitor.Try(context.Background(), http.MethodGet, hosts.url(i, path), "") // only the application's view counts
				}
			})
		}
		all.Wait()
		mu.Lock()
		defer mu.Unlock()
		settled := slices.Sorted(slices.Values(latencies[clients:]))
		latencies = nil
		return settled[len(settled)/2]
	}
	with := medianUnderLoad("/adaptive")
	without := medianUnderLoad("/")
	t.Logf("median latency: %v with a target of %v, %v without", with, target, without)
	equal(t, "near the target with, and far off without", with > target/3 && with < target*3/2 && without > 3*target, true)
	lab.Eventually(t, "the limit is gone", func() bool { return burst(visitor, 8, lab.Timeout, hosts.url(0, "/adaptive"))["200"] == 8 })

	failing.Store(true)
	lab.Eventually(t, "most requests are shed", func() bool { return strings.Count(hosts[:1].statuses(visitor, 40, "/adaptive"), "503") > 30 })
	failing.Store(false)
	lab.Eventually(t, "none is", func() bool { return !strings.Contains(hosts[:1].statuses(visitor, 20, "/adaptive"), "503") })
	hosts[0].AwaitMetric("edgeban_strikes_total", 0)
}

func TestBandwidthIsSharedByAllConnectionsOfAKey(t *testing.T) {
	const size = 100 << 10
	app := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size)) })
	network, redis, hosts := newProxies(t, app, proxying("[zone slow]\nbandwidth = 100k\nbandwidth_after = 100k\n[route default]\nzones = slow\n"+
		"[zone crawl]\nbandwidth = 1k\nbandwidth_after = 100k\n[route first]\nmatch = /first\nzones = crawl"))
	visitor := network.Client(bystanderAddr)
	equal(t, "the free part, which would otherwise outlast the client's patience", len(visitor.Get(hosts.url(0, "/first")).Body), size)
	download := func(from fleet) {
		var all sync.WaitGroup
		began := time.Now()
		for i := range from {
			all.Go(func() { burst(visitor, 4/len(from), lab.Timeout, from.url(i, "/")) })
		}
		all.Wait()
		if took := time.Since(began); took < 2900*time.Millisecond {
			t.Fatalf("400 KiB took %v, at 100 KiB a second after the first 100", took)
		}
	}
	download(hosts)
	redis.Kill()
	download(hosts[:1])
}

func TestLongRequestsDoNotShutAnAdaptiveRoute(t *testing.T) {
	network, edge := newEdge(t)
	edge.Serve(appAddr, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			<-r.Context().Done()
		}
	}))
	host := fleet{edge.Edgeban(proxying("[route default]\nlatency_target = 500ms"))}
	visitor := network.Host(bystanderAddr)
	for range 3 {
		dialAndSend(t, visitor, proxy4, "GET /poll HTTP/1.1\nHost: a\n\n")
		dialAndSend(t, visitor, proxy4, "POST /upload HTTP/1.1\nHost: a\nContent-Length: 1000000\n\nabc")
	}
	for range 4 {
		time.Sleep(1100 * time.Millisecond)
		equal(t, "a quick request", host.statuses(visitor.From(""), 1, "/"), "200")
	}
}
