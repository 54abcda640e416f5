package bench

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/edgeban/edgeban/test/lab"
)

const (
	application = `access_log off; server { listen 127.0.0.1:8000; return 200 "ok"; }`
	keptAlive   = `proxy_http_version 1.1; proxy_set_header Connection ""; upstream app { server 127.0.0.1:8000; keepalive 64; }`
)

// A contestant answers on a port, at the cost of its processes.
type contestant struct {
	name      string
	port      int
	processes []*lab.Process
}

var wrkTotals = regexp.MustCompile(`(\d+) requests in[^\n]*\n(?:\s*Non-2xx or 3xx responses: (\d+))?`)

// A request is what wrk sends again and again.
type request struct {
	path    string
	headers []string
	// script is the file of a wrk script, or empty.
	script  string
	refused bool
}

// cpuPerRequest is in microseconds. It checks that the requests were all refused, or none.
func (c contestant) cpuPerRequest(b *testing.B, from *lab.Host, r request) (micros float64, requests int) {
	b.Helper()
	spent := func() (total time.Duration) {
		for _, p := range c.processes {
			total += p.CPU()
		}
		return total
	}
	before := spent()
	command := []string{"wrk", "-t1", "-c32", "-d1s", fmt.Sprintf("http://%s:%d%s", edgeAddr, c.port, r.path)}
	for _, header := range r.headers {
		command = append(command, "-H", header)
	}
	if r.script != "" {
		command = append(command, "-s", r.script)
	}
	output := from.Run(command...)
	m := wrkTotals.FindStringSubmatch(output)
	requests, _ = strconv.Atoi(m[1])
	refusals, _ := strconv.Atoi(m[2])
	if r.refused && refusals < requests-1 || !r.refused && refusals > 0 || requests == 0 {
		b.Fatalf("%s did other work:\n%s", c.name, output)
	}
	return float64((spent() - before).Microseconds()) / float64(requests), requests
}

// race reports each contestant's CPU for a request, and the first one's as a multiple of the others'.
func race(b *testing.B, from *lab.Host, r request, contestants ...contestant) {
	b.Helper()
	costs := make([]series, len(contestants))
	for b.Loop() {
		for turn := range 3 * len(contestants) { // short turns even out a noisy machine
			i := turn % len(contestants)
			cost, _ := contestants[i].cpuPerRequest(b, from, r)
			costs[i] = append(costs[i], cost)
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, c := range contestants {
		b.ReportMetric(costs[i].median(), c.name+"-µs")
		if i > 0 {
			b.ReportMetric(costs[0].median()/costs[i].median(), "times-"+c.name)
		}
	}
}

// A limit passes every request of the benchmark, or only the first.
type limit struct {
	refused  bool
	rate     string
	interval time.Duration
	burst    int
}

func forBothLimits(b *testing.B, run func(b *testing.B, l limit, edge, visitor *lab.Host)) {
	for i, l := range []limit{{rate: "100000r/s", interval: 10 * time.Microsecond, burst: 100_000}, {refused: true, rate: "1r/m", interval: time.Minute}} {
		b.Run([]string{"allowed", "refused"}[i], func(b *testing.B) {
			network := lab.NewNetwork(b)
			edge := network.Host(edgeAddr)
			edge.Nginx(lab.Dir(b), lab.NginxOptions{HTTP: application})
			run(b, l, edge, network.Host(visitorAddr))
		})
	}
}

// edgeban only observes its jail, which counts as usual but leaves the visitor its packets.
func (l limit) edgeban(edge *lab.Host, more lab.Files) *lab.Daemon {
	d := edge.Install(more)
	d.Configure(lab.Files{
		"edgeban.conf": "[listen]\nproxy = :8429", "jail.local": "[limiter]\nenforce = observe",
		"limit.conf": fmt.Sprintf("[zone z]\nrate = %s\nburst = %d\n[route default]\nzones = z\nupstream = http://127.0.0.1:8000\non_error = closed", l.rate, l.burst),
	})
	return d.Start()
}

func BenchmarkLimiterInMemory(b *testing.B) {
	bare := filepath.Join(lab.Dir(b), "bareproxy")
	cpuOf(b, "", "env", "CGO_ENABLED=0", "go", "build", "-buildvcs=false", "-o", bare, "./bareproxy")
	forBothLimits(b, func(b *testing.B, l limit, edge, visitor *lab.Host) {
		command := []string{bare, "-upstream=127.0.0.1:8000", fmt.Sprint("-interval=", l.interval), fmt.Sprint("-burst=", l.burst)}
		plain := edge.Start(slices.Concat(command, []string{"-listen=:8001"})...)
		alike := edge.Start(slices.Concat(command, []string{"-listen=:8003", "-alike"})...)
		burst := ""
		if !l.refused {
			burst = fmt.Sprintf("burst=%d nodelay", l.burst)
		}
		nginx := edge.Nginx(lab.Dir(b), lab.NginxOptions{ErrorLog: "DIR/error.log crit", HTTP: keptAlive + `
			access_log off;
			limit_req_zone $binary_remote_addr zone=z:10m rate=` + l.rate + `;
			server { listen 8002; location / { limit_req zone=z ` + burst + `; proxy_pass http://app; } }`})
		race(b, visitor, request{path: "/", refused: l.refused}, contestant{"edgeban", 8429, []*lab.Process{l.edgeban(edge, nil).Process}},
			contestant{"bare", 8001, []*lab.Process{plain}}, contestant{"alike", 8003, []*lab.Process{alike}}, contestant{"nginx", 8002, []*lab.Process{nginx.Process}})
	})
}

const (
	luaModules = "load_module /usr/lib/nginx/modules/ndk_http_module.so; load_module /usr/lib/nginx/modules/ngx_http_lua_module.so;"
	luaBucket  = `local t = redis.call('TIME'); local now = t[1] * 1000000 + t[2]
		local debt = math.max((tonumber(redis.call('GET', KEYS[1])) or 0) - now, 0)
		if debt > ARGV[1] * ARGV[2] then return 0 end
		redis.call('SET', KEYS[1], string.format('%.0f', now + debt + ARGV[1]), 'PX', math.ceil((debt + ARGV[1]) / 1000)); return 1`
	luaSite = `access_log off; server { listen 8002; location / {
		access_by_lua_block {
			local redis = require("nginx.redis"):new()
			assert(redis:connect("127.0.0.1", 6380))
			local passes = assert(redis:evalsha("%s", 1, ngx.var.binary_remote_addr, %d, %d))
			redis:set_keepalive(60000, 64)
			if passes == 0 then ngx.exit(429) end
		}
		proxy_pass http://app;
	} }`
)

func BenchmarkLimiterWithRedis(b *testing.B) {
	forBothLimits(b, func(b *testing.B, l limit, edge, visitor *lab.Host) {
		own, theirs := edge.Redis("6379"), edge.Redis("6380")
		site := fmt.Sprintf(luaSite, theirs.CLI("script", "load", luaBucket), l.interval.Microseconds(), l.burst)
		nginx := edge.Nginx(lab.Dir(b), lab.NginxOptions{Main: luaModules, HTTP: keptAlive + site})
		d := l.edgeban(edge, own.Settings()).AwaitConnected()
		race(b, visitor, request{path: "/", refused: l.refused}, contestant{"edgeban", 8429, []*lab.Process{d.Process, own.Process}},
			contestant{"nginx+lua", 8002, []*lab.Process{nginx.Process, theirs.Process}})
	})
}

// BenchmarkSync has one daemon with three zones, on one busy key and on a new key for each request.
func BenchmarkSync(b *testing.B) {
	for name, script := range map[string]string{
		"one-key":  `function request() return wrk.format(nil, nil, {["X-Key"] = "busy"}) end`,
		"new-keys": `n = 0; function request() n = n + 1; return wrk.format(nil, nil, {["X-Key"] = tostring(n)}) end`,
	} {
		b.Run(name, func(b *testing.B) {
			network := lab.NewNetwork(b)
			edge, visitor := network.Host(edgeAddr), network.Host(visitorAddr)
			edge.Nginx(lab.Dir(b), lab.NginxOptions{HTTP: application})
			redis := edge.Redis("6379")
			d := edge.Install(redis.Settings())
			routes := ""
			for zone, sharing := range map[string]string{"sync": "sync = 100ms", "memory": "shared = false", "exact": ""} {
				routes += fmt.Sprintf("[zone %[1]s]\nkey = header:X-Key\nrate = 100000r/s\nburst = 100000\n%[2]s\n"+
					"[route %[1]s]\nmatch = /%[1]s\nzones = %[1]s\nupstream = http://127.0.0.1:8000\n", zone, sharing)
			}
			d.Configure(lab.Files{"edgeban.conf": "[listen]\nproxy = :8429", "limit.conf": routes, "keys.lua": script})
			c := contestant{"edgeban", 8429, []*lab.Process{d.Start().AwaitConnected().Process, redis.Process}}
			r := newResults(b)
			for b.Loop() {
				for range 3 {
					for _, zone := range []string{"sync", "memory", "exact"} {
						redis.CLI("config", "resetstat")
						cost, requests := c.cpuPerRequest(b, visitor, request{path: "/" + zone, script: d.Path("keys.lua")})
						r.add(zone+"-µs", cost)
						r.add(zone+"-calls", scriptCalls(redis)/float64(requests))
					}
				}
			}
			r.report()
			r.ratio("times-memory", "sync-µs", "memory-µs")
			r.ratio("share-of-calls", "sync-calls", "exact-calls")
		})
	}
}

var scriptStats = regexp.MustCompile(`cmdstat_evalsha:calls=(\d+)`)

func scriptCalls(redis *lab.Redis) (calls float64) {
	if m := scriptStats.FindStringSubmatch(redis.CLI("info", "commandstats")); m != nil {
		calls, _ = strconv.ParseFloat(m[1], 64) // the pattern admits only numbers
	}
	return calls
}
