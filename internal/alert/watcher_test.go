package alert

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestASpikeIsJudgedAgainstTheFloorAndTheBaseline(t *testing.T) {
	settings := Settings{Window: 5 * time.Minute, Factor: 5, BanFloor: 20, LoginFloor: 100, RepeatOffences: 3}
	synctest.Test(t, func(t *testing.T) {
		w := New(Options{Settings: func() Settings { return settings }, Sample: func() Sample { return Sample{} }, Now: time.Now})
		for minute := range 65 {
			for range 10 {
				w.CountBan(time.Duration(minute) * time.Minute)
			}
		}
		var active Active
		for _, phase := range []struct {
			what                    string
			minutes, perMinute, all int
			firing                  bool
		}{
			{"steady bans above the floor, from before a restart too", 120, 10, 0, false},
			{"twice as many", 30, 20, 0, false},
			{"a flood", 5, 200, 1, true},
			{"the flood, once it has raised the baseline", 40, 200, 1, true},
			{"its end", 6, 10, 1, false},
			{"silence", 70, 0, 1, false},
			{"a few after none", 10, 3, 1, false},
			{"the floor after few", 5, 5, 2, true},
		} {
			for range phase.minutes {
				time.Sleep(time.Minute)
				for range phase.perMinute {
					w.CountBan(0)
				}
				time.Sleep(time.Second)
				findings := judge(settings, []Report{w.report(settings.Window)})
				active.resolve(findings, false, settings.Window, time.Now())
				active = active.raise(w.due(findings, nil), time.Now())
			}
			if len(active) != phase.all || len(active.firing()) > 0 != phase.firing {
				t.Fatalf("after %s: %+v", phase.what, active)
			}
		}
	})
}

func TestARouteMayRefuseUpToItsShareOverAllHosts(t *testing.T) {
	settings := Settings{BanFloor: 1, LoginFloor: 1, RefusedShare: 0.05, RefusedFloor: 50}
	for share, want := range map[Share]int{{1000, 50}: 0, {1000, 51}: 1, {24, 24}: 0, {25, 25}: 1} {
		host := Report{Routes: map[string]Share{"api": share}}
		if got := new(Watcher).due(judge(settings, []Report{host, host}), nil); len(got) != want {
			t.Errorf("two hosts with %+v: %+v", share, got)
		}
	}
}

// An olderLeader holds the lease, and knows no crowds.
type olderLeader struct{ Coordinator }

func (olderLeader) Post(context.Context, Report, bool, time.Duration) (Round, error) {
	return Round{HasActive: true}, nil
}

func TestAHostTellsOfACrowdThatItsLeaderDoesNot(t *testing.T) {
	told := make(chan string, 10)
	inbox := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		text, _ := io.ReadAll(r.Body)
		told <- string(text)
	}))
	defer inbox.Close()
	settings := Settings{Receivers: []Receiver{{Webhook, inbox.URL}}, Window: time.Minute, BanFloor: 1, LoginFloor: 1}
	w := New(Options{Coordinator: olderLeader{}, Now: time.Now, Sample: func() Sample { return Sample{Crowd: &Level{Now: 700, Usual: 20}} }})
	for range 2 * faultRounds {
		w.round(t.Context(), settings, time.Minute)
	}
	if len(told) != 1 || !strings.Contains(<-told, "a crowd of 700 addresses in a minute, where 20 are usual") {
		t.Errorf("%d more messages", len(told))
	}
}
