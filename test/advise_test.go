package test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/advice"
	"github.com/edgeban/edgeban/test/lab"
	"github.com/edgeban/edgeban/test/visits"
)

// A player sends so many requests at once, and then waits.
type player struct {
	addr           string
	rounds, atOnce int
	wait           func(*rand.Rand) time.Duration
}

func every(d time.Duration) func(*rand.Rand) time.Duration {
	return func(*rand.Rand) time.Duration { return d }
}

var players = []player{
	{"203.0.113.1", 400, 1, every(20 * time.Millisecond)},
	{"203.0.113.2", 200, 1, func(r *rand.Rand) time.Duration { return time.Duration(r.ExpFloat64() * float64(40*time.Millisecond)) }},
	{"203.0.113.3", 3, 60, every(3100 * time.Millisecond)},
	{"2001:db8:7::4", 1, 300, every(0)},
	{"2001:db8:7::5", 6, 1, every(1300 * time.Millisecond)},
}

func (p player) play(t *testing.T, client *lab.Client, paths int) {
	random := rand.New(rand.NewPCG(1, 1))
	var sending sync.WaitGroup
	next := time.Now()
	for range p.rounds {
		time.Sleep(time.Until(next))
		next = next.Add(p.wait(random))
		for path := range paths {
			sending.Go(func() {
				for range p.atOnce {
					if _, err := client.Try(context.Background(), "GET", fmt.Sprint(site4, "/", path), "", "X-Forwarded-For: "+p.addr); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	sending.Wait()
}

func TestForecastsAreWithinATenthOfWhatNginxDoes(t *testing.T) {
	network, edge := newEdge(t)
	limits := []struct {
		rate  string
		burst int
	}{{"10r/s", 20}, {"5r/s", 40}, {"7r/m", 5}, {"20r/s", 3}, {"2r/s", 0}}
	var zones, locations strings.Builder
	for i, limit := range limits {
		burst := strings.TrimSuffix(fmt.Sprint(" nodelay burst=", limit.burst), " nodelay burst=0")
		fmt.Fprintf(&zones, "limit_req_zone $binary_remote_addr zone=z%d:1m rate=%s;\n", i, limit.rate)
		fmt.Fprintf(&locations, "location = /%d { limit_req zone=z%[1]d%s; try_files /index.html =404; }\n", i, burst)
	}
	const exact = `$remote_addr $msec $request_time "$request" $status`
	dir := lab.Dir(t)
	nginx := edge.Nginx(dir, lab.NginxOptions{HTTP: zones.String() + "log_format exact '" + exact + "'; access_log DIR/exact.log exact; access_log DIR/combined.log;" +
		"set_real_ip_from " + balancerAddr + "; real_ip_header X-Forwarded-For; limit_req_status 429; server { listen 80;" + locations.String() + "}"})
	balancer := network.Client(balancerAddr)
	var playing sync.WaitGroup
	for _, p := range players {
		playing.Go(func() { p.play(t, balancer, len(limits)) })
	}
	playing.Wait()
	nginx.Stop()

	for i, limit := range limits {
		did := strings.Count(lab.Read(t, filepath.Join(dir, "combined.log")), fmt.Sprintf(`/%d HTTP/1.1" 429`, i))
		for log, format := range map[string]string{"exact.log": exact, "combined.log": "combined"} {
			// The statuses are taken out, so that the forecast cannot lean on them.
			served := strings.ReplaceAll(lab.Read(t, filepath.Join(dir, log)), `" 429`, `" 200`)
			result := lab.Execute(t, served, lab.Binary(), "advise", "-c", t.TempDir(), "--json", "--logformat", format,
				"--rate", limit.rate, "--burst", fmt.Sprint(limit.burst), "--path", fmt.Sprint("/", i), "-")
			forecast := 0
			for _, hit := range lab.Decode[advice.Hit](t, result.Stdout) {
				forecast += hit.Refused
			}
			t.Logf("%s burst=%d, %s: nginx refused %d, and the forecast is %d", limit.rate, limit.burst, log, did, forecast)
			// With a burst below the rate, it matters when in its second a request came.
			isExcused := limit.rate == "20r/s" && log == "combined.log"
			if isExcused {
				contains(t, result.Stderr, "too coarse")
			} else if did == 0 || math.Abs(float64(forecast-did)) > 0.1*float64(did) {
				t.Error("that is more than a tenth off", result.Stderr)
			}
		}
	}
}

func TestTheAdvisedLinesProtectASiteAsTheyArePrinted(t *testing.T) {
	h := newNginxHost(t)
	traffic := visits.New(visits.Shop, 1).Visitors(200)
	traffic.Attack(visits.Attack{From: abuserAddr, Requests: 50, Over: time.Minute, Method: "POST", Paths: []string{`/x%22;%7D$a%20%23/login`, "/wp-login.php"}})
	output := lab.Execute(t, traffic.Log(), lab.Binary(), "advise", "-c", t.TempDir(), "-").Stdout
	pasted := strings.Split(output, "\n\n")[2]
	contains(t, pasted, "rate=5r/m", "burst=10 ", `/wp-login\.php`)

	h.Host.Serve(appAddr, application("shop"))
	h.serve(pasted + "\n" + server("shop.example", location("/", "rewrite ^ /index.php last;"), location("= /index.php", passToApp), location("/wp-", passToApp)))
	h.init()
	h.warns()
	h.start()
	refusals := func(addr, method, path string, n int) (refused int) {
		client := h.network.Client(addr)
		for range n {
			if client.Send(method, site4+path, "").Status == 429 {
				refused++
			}
		}
		return refused
	}
	equal(t, "refusals of a form, of other posts, of a login behind a rewrite, and of one that is spelled oddly", []int{
		refusals("203.0.113.21", "GET", visits.LoginPath, 15), refusals("203.0.113.22", "POST", "/cart", 15),
		refusals("203.0.113.23", "POST", visits.LoginPath+"?next=/", 15), refusals("203.0.113.24", "POST", "//wp-%6cogin.php", 15),
	}, []int{0, 0, 4, 4})
	h.network.Client(abuserAddr).Flood(2000, site4)
	h.AwaitBanned(abuserAddr)
}
