package limiter

import (
	"net/http"
	"net/netip"
	"testing"
	"time"
)

func TestTheWaitIsTheLongestOfAllThatWouldRefuse(t *testing.T) {
	guesses := Zone{Name: "guesses", Key: "field:user", Rate: Rate{2, 10 * time.Minute}, Algorithm: SlidingLog}
	for name, route := range map[string]Route{
		"a lock on the address": {Zones: []Zone{guesses}, Lockout: &Lockout{Keys: []Key{"ip"}, Failure: []int{401}, Policy: twoStrikes}},
		"a lock on both":        {Zones: []Zone{guesses}, Lockout: &Lockout{Keys: []Key{"ip+field:user"}, Failure: []int{401}, Policy: twoStrikes}},
		"a local zone":          {Zones: []Zone{guesses, {Name: "quick", Key: "ip", Rate: Rate{1, time.Second}, Burst: 1, Local: true}}},
	} {
		t.Run(name, func(t *testing.T) {
			route.Name = "otp"
			onBoth(t, func(t *testing.T, r *rig) {
				r.routes(route)
				r.login("sam", 401)
				r.login("sam", 401)
				for range 10 {
					wait := r.login("sam", 200).RetryAfter
					equal(t, "about ten minutes", wait >= 600 && wait <= 660, true)
				}
				r.pass(10 * time.Minute)
				equal(t, "after that wait, since asking cost nothing", r.login("sam", 200).Status, 200)
			})
		})
	}
}

func TestABansWaitAllowsForALongerLock(t *testing.T) {
	r := newRig(t, nil)
	client := Client{Prefix: netip.MustParsePrefix("192.0.2.1/32")}
	r.Limiter = New(Options{Observe: func(e Event) { r.last = e }, Clock: r.now, ClockDrivesCounts: true, Identify: func(*http.Request) Client { return client }})
	r.locking("ip+field:user").failUntilLocked("sam")
	client.BannedFor = 10 * time.Second
	equal(t, "the locked account", r.login("sam", 200).refusalBody, refusalBody{Error: "Too Many Requests", Code: Banned, RetryAfter: 60})
	equal(t, "another", r.login("kim", 200).RetryAfter, 10)
}
