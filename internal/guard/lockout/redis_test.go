package lockout

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/redislink"
	"github.com/edgeban/edgeban/internal/redistest"
)

// Requests that are under way read a key's state between the failure that earns a lock and the storing of that.
func TestALockOutlastsAStateThatWasReadBeforeItWasStored(t *testing.T) {
	for _, failed := range []bool{false, true} {
		client := redistest.Start(t)
		client.AddHook(redistest.SettableClock{})
		micros := time.Date(2030, 1, 30, 0, 0, 0, 0, time.UTC).UnixMicro()
		pass := func(d time.Duration) {
			micros += d.Microseconds()
			redistest.SetClock(t, client, micros)
		}
		pass(0)
		link := redislink.New(client, "test")
		env := &guard.Env{Redis: link, Clock: time.Now, Counts: counter.NewStore(link, func() int64 { return micros })}
		store := NewStore(env, Options{})
		policy := detector.Policy{Window: time.Hour, Ladder: []detector.Rung{{Strikes: 5, Duration: time.Minute}, {Strikes: 10, Duration: time.Hour}}}
		lockout := store.New("login", &Settings{Keys: []key.Spec{"query:user"}, Failure: []int{401}, Policy: policy})
		isLocked := func(status int) bool {
			r := &guard.Request{HTTP: httptest.NewRequest(http.MethodPost, "/?user=sam", nil), Writer: httptest.NewRecorder(), Route: &guard.Route{}}
			r.Begin(env.Counts)
			if lockout.Check(r) != nil {
				return true
			}
			r.Answer(status, time.Now)
			return false
		}
		for range 5 {
			isLocked(401)
		}

		id, _ := lockout.rules[0].key.With([]string{"sam"})
		underWay := attempt{rule: lockout.rules[0], id: id}
		removed := client.HDel(t.Context(), underWay.redisKey(), "until", "rung", "top", "offences").Val()
		pass(confirmationTime / 2)
		if err := store.fetch([]attempt{underWay}, failed); err != nil || removed != 4 {
			t.Fatal(removed, err)
		}
		if !isLocked(200) {
			t.Error("the lock is gone at once")
		}
		pass(confirmationTime / 2)
		if isLocked(200) {
			t.Error("the lock holds although Redis was asked again, as after an unlock")
		}
	}
}
