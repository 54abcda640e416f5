package lockout

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
)

// A host restarts with what it has saved. The clock of its counts begins anywhere.
type host struct {
	now     time.Time
	saved   map[string]Lock
	store   *Store
	lockout *Lockout
}

func (h *host) restart() {
	var saved []Lock
	if h.store != nil {
		h.save()
	}
	for _, lock := range h.saved {
		saved = append(saved, lock)
	}
	started := h.now
	env := &guard.Env{Clock: func() time.Time { return h.now }}
	env.Counts = counter.NewStore(nil, func() int64 { return 1e15 + h.now.Sub(started).Microseconds() })
	h.store = NewStore(env, Options{})
	h.lockout = h.store.New("login", &Settings{Keys: []key.Spec{"query:user"}, Failure: []int{401}, Policy: detector.Policy{
		Window: time.Hour, Decay: 24 * time.Hour, Escalation: &detector.Escalation{},
		Ladder: []detector.Rung{{Strikes: 2, Duration: time.Minute}, {Strikes: 5, Duration: time.Hour}},
	}})
	h.store.Prune()
	h.store.Restore(saved)
}

func (h *host) save() {
	for name, lock := range h.store.TakeChanges(false) {
		delete(h.saved, name)
		if lock != nil {
			h.saved[name] = *lock
		}
	}
}

// fail returns the wait if it is refused.
func (h *host) fail() time.Duration {
	r := &guard.Request{HTTP: httptest.NewRequest(http.MethodPost, "/?user=sam", nil), Writer: httptest.NewRecorder(), Route: &guard.Route{}}
	r.Begin(h.store.env.Counts)
	if refused := h.lockout.Check(r); refused != nil {
		return refused.Wait
	}
	r.Answer(http.StatusUnauthorized, time.Now)
	return 0
}

func TestALadderGoesOnAfterARestart(t *testing.T) {
	h := &host{now: time.Date(2030, 1, 30, 0, 0, 0, 0, time.UTC), saved: map[string]Lock{}}
	h.restart()
	steps := ""
	for range 4 {
		failures := 0
		for failures < 10 && h.fail() == 0 {
			failures++
		}
		h.now = h.now.Add(10 * time.Second)
		h.restart()
		left := h.fail()
		steps += fmt.Sprint(failures, ":", left, " ")
		h.now = h.now.Add(left)
		h.restart()
	}
	if want := "2:50s 3:59m50s 2:50s 3:1h59m50s "; steps != want {
		t.Errorf("got %s, want %s", steps, want)
	}

	h.now = h.now.Add(49 * time.Hour)
	h.store.Sweep()
	h.save()
	if len(h.saved) != 0 {
		t.Errorf("what no longer counts is still saved: %v", h.saved)
	}
}
