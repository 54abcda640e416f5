package limiter

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"
)

// naive decides from the times of all requests that passed, at 5 in 100 s with a burst of 4.
func naive(algorithm Algorithm, passed []int64, now int64) bool {
	const size, span = 5, int64(100e6)
	between := func(from, to int64) (n int64) {
		for _, at := range passed {
			if from <= at && at < to {
				n++
			}
		}
		return n
	}
	start := now - now%span
	switch algorithm {
	case FixedWindow:
		return between(start, now+1) < size
	case SlidingLog:
		return between(now-span+1, now+1) < size
	case SlidingCounter:
		return between(start-span, start)*(start+span-now)+(between(start, now+1)+1)*span <= size*span
	}
	// No stretch of time may hold more than the bucket and what flowed into it.
	return !slices.ContainsFunc(passed, func(at int64) bool { return (between(at, now+1)+1-size)*span/size > now-at })
}

func TestEveryAlgorithmAgreesWithItsNaiveTwinAndNamesTheExactWait(t *testing.T) {
	for algorithm := range algorithmKinds {
		t.Run(string(algorithm), func(t *testing.T) {
			z := Zone{Name: "z", Key: "ip", Rate: Rate{5, 100 * time.Second}, Algorithm: algorithm}
			if algorithm == TokenBucket {
				z.Burst = 4
			}
			memory := newRig(t, nil).zones(z)
			shared := newRig(t, startRedis(t)).zones(z)
			ask := func(r *rig) verdict {
				x := newExchange(r.Limiter, nil, new(http.Request))
				x.route = r.router.Load().fallback
				x.pass(x.route.zones)
				x.settle()
				return x.claims[0].verdict
			}
			random, refusals := rand.New(rand.NewPCG(4, 4)), 0
			var passed []int64
			for range 600 {
				step := micros(random.Int64N([]int64{1, 1e6, 1e6, 10e6, 40e6, 150e6}[random.IntN(6)]))
				memory.pass(step)
				shared.pass(step)
				now, v := memory.now(), ask(memory)
				passed = slices.DeleteFunc(passed, func(at int64) bool { return at < now-3000e6 })
				fromRedis := ask(shared)
				if v.wait > 0 {
					fromRedis.reset = v.reset // a known refusal keeps the reset of its own time
				}
				equal(t, "Redis's verdict", fromRedis, v)
				equal(t, "the twin's verdict", naive(algorithm, passed, now), v.wait == 0)
				if v.wait == 0 {
					passed = append(passed, now)
					continue
				}
				refusals++
				equal(t, "passes just before and after the wait", fmt.Sprint(naive(algorithm, passed, now+v.wait-1), naive(algorithm, passed, now+v.wait)), "false true")
			}
			equal(t, "there were refusals", refusals > 30, true)
		})
	}
}

func TestARefusalCostsNothingInOtherZones(t *testing.T) {
	for _, local := range []bool{false, true} {
		onBoth(t, func(t *testing.T, r *rig) {
			r.zones(Zone{Name: "ip", Key: "ip", Rate: hourly, Burst: 2, Local: local}, Zone{Name: "user", Key: "header:User", Rate: hourly})
			equal(t, "one user", r.statuses(5, "User: a"), "200 429 429 429 429")
			equal(t, "a shared key is no strike", r.last.Earned, false)
			equal(t, "others", fmt.Sprint(r.get("User: b").Status, r.get("User: c").Status, r.get("User: d").Status), "200 200 429")
			equal(t, "its own is", fmt.Sprint(r.last.Earned, r.last.Zone), "trueip")
			equal(t, "the user who was refused", r.get("User: d", "From: 203.0.113.1").Status, 200)
			equal(t, "without a value", r.get("From: 203.0.113.2").Status+r.get("From: 203.0.113.3").Status, 200+429)
		})
	}
}

func TestAnswersDescribeTheTightestZone(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.routes(Route{Name: "all", Docs: "https://shop.example/limits", Zones: []Zone{
			{Name: "wide", Key: "global", Rate: hourly, Burst: 50}, {Name: "tight", Key: "ip", Rate: Rate{1, 100 * time.Second}, Burst: 1},
			{Name: "trial", Key: "ip", Rate: hourly, DryRun: true},
		}})
		for _, want := range []string{"200 2 1 []", "200 2 0 [trial]", "429 2 0 [trial]"} {
			a := r.get()
			equal(t, "answer", fmt.Sprintln(a.Status, a.Header().Get("X-RateLimit-Limit"), a.Header().Get("X-RateLimit-Remaining"), r.last.DryRuns), want+"\n")
		}
		for range 50 {
			a := r.get()
			reset, _ := strconv.ParseInt(a.Header().Get("X-RateLimit-Reset"), 10, 64)
			equal(t, "the reset lies ahead", reset > time.Now().Unix()+100, true)
			equal(t, "the wait", a.RetryAfter >= 100 && a.RetryAfter <= 110 && a.Header().Get("Retry-After") == fmt.Sprint(a.RetryAfter), true)
			equal(t, "the body", fmt.Sprint(a.Error, "|", a.refusalBody.Code, "|", a.Docs), "Too Many Requests|RATE_LIMIT_EXCEEDED|https://shop.example/limits")
		}
	})
}

func TestConfigureKeepsWhatIsOwed(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		z := Zone{Name: "z", Key: "ip", Rate: hourly, Burst: 1}
		equal(t, "before", r.zones(z).statuses(3), "200 200 429")
		equal(t, "unchanged", r.zones(z).statuses(1), "429")
		z.Rate.Per = time.Minute
		equal(t, "at a higher rate", r.zones(z).statuses(1), "429")
		r.pass(time.Minute)
		equal(t, "a token later", r.statuses(2), "200 429")
	})
}

func TestAFloodOfKeysStaysWithinTheCapAndPushesOutNoRefusedKey(t *testing.T) {
	r := newRig(t, nil).zones(Zone{Name: "z", Key: "header:User", Rate: hourly})
	equal(t, "before", r.statuses(2, "User: victim"), "200 429")
	route := r.router.Load().fallback
	request := &http.Request{Header: http.Header{}}
	for i := range 1_000_000 {
		request.Header["User"] = []string{strconv.Itoa(i)}
		x := newExchange(r.Limiter, nil, request)
		x.route = route
		if x.pass(route.limits) != nil || x.settle() != nil || len(x.claims[0].table.buckets) > maxKeys {
			t.Fatalf("key %d was refused, or the table is over its cap", i)
		}
	}
	equal(t, "after", r.statuses(1, "User: victim"), "429")
	equal(t, "reported", fmt.Sprint(r.Status().Full), "[z]")
}

func TestConnectionsAreCappedUntilTheyEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		var inner []int
		r.routes(Route{Name: "all", Zones: []Zone{{Name: "z", Key: "ip", Connections: 2}}, Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			status := r.get().Status
			inner = append(inner, status)
		})})
		equal(t, "outer", r.statuses(2), "200 200")
		equal(t, "nested", fmt.Sprint(inner), "[429 200 429 200]")
		equal(t, "left over", len(r.tables["z:connections"].buckets), 0)
	})
}
