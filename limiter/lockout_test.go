package limiter

import (
	"fmt"
	"testing"
	"time"

	"github.com/edgeban/edgeban/detector"
)

func (r *rig) locking(keys ...Key) *rig {
	return r.routes(Route{Name: "login", Lockout: &Lockout{Keys: keys, Failure: []int{401}, Policy: detector.Policy{
		Window: time.Hour, Decay: 24 * time.Hour, Escalation: &detector.Escalation{},
		Ladder: []detector.Rung{{Strikes: 5, Duration: time.Minute}, {Strikes: 10, Duration: 15 * time.Minute}, {Strikes: 20, Duration: time.Hour}},
	}}})
}

func (r *rig) login(user string, status int, headers ...string) reply {
	return r.send("POST /", "user="+user, append(headers, form, fmt.Sprint("Answer: ", status))...)
}

// failUntilLocked returns the failures and the lock's seconds.
func (r *rig) failUntilLocked(user string) (failures int, seconds int64) {
	for ; failures < 100; failures++ {
		if a := r.login(user, 401); a.Status != 401 {
			equal(r.t, "code", a.refusalBody.Code, LockedOut)
			return failures, a.RetryAfter
		}
	}
	return failures, 0
}

func TestALockoutClimbsDoublesAndDecays(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.locking("ip")
		climb := func() (steps string) {
			for range 3 {
				failures, seconds := r.failUntilLocked("sam")
				steps += fmt.Sprintf("%d:%d ", failures, seconds)
				r.pass(time.Duration(seconds-1) * time.Second)
				equal(t, "the last second", r.login("sam", 200).RetryAfter, 1)
				equal(t, "earned", r.last.Earned, true)
				r.pass(time.Second)
			}
			return steps
		}
		equal(t, "first", climb(), "5:60 5:900 10:3600 ")
		equal(t, "second", climb(), "5:60 5:900 10:7200 ")
		r.pass(49 * time.Hour)
		equal(t, "two days later", climb(), "5:60 5:900 10:3600 ")
	})
}

func TestASuccessClearsAnAccountButNeverAnAddress(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		for key, want := range map[Key]int{"ip": 1, "field:user": 5} {
			r.locking(key)
			for _, status := range []int{401, 401, 401, 401, 502, 302} {
				r.login("sam", status)
			}
			failures, _ := r.failUntilLocked("sam")
			equal(t, "failures left for "+string(key), failures, want)
			equal(t, "earned", r.last.Earned, key == "ip")
		}
		r.locking("field:user")
		for range 4 {
			r.login("kim", 401)
		}
		r.send("GET /?user=kim", "")
		r.send("POST //", "user=kim", form)
		r.login("kim", 307)
		failures, _ := r.failUntilLocked("kim")
		equal(t, "failures left after fetching the form", failures, 1)
	})
}

func TestAnOperatorLiftsALock(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.locking("ip", "field:user").failUntilLocked("sam")
		equal(t, "from elsewhere", r.login("sam", 200, "From: 203.0.113.1").Status, 429)
		routes, err := r.Unlock(" SAM")
		must(t, err)
		equal(t, "routes", fmt.Sprint(routes), "[login]")
		equal(t, "from elsewhere", r.login("sam", 200, "From: 203.0.113.1").Status, 200)
		equal(t, "from the address", r.login("sam", 200).Status, 429)
	})
}
