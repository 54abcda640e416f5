package limiter

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"
)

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
			equal(t, "the reset lies ahead", reset > r.now().Unix()+100, true)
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

func TestConnectionsAreCappedUntilTheyEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		var inner []int
		r.routes(Route{Name: "all", Zones: []Zone{{Name: "z", Key: "ip", Connections: 2}}, Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			status := r.get().Status
			inner = append(inner, status)
		})})
		equal(t, "outer", r.statuses(2), "200 200")
		equal(t, "nested", fmt.Sprint(inner), "[429 200 429 200]")
	})
}
