package action

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/health"
)

// stuckRunner has one jail, whose commands never end.
func stuckRunner(t *testing.T) *Runner {
	hang, err := Compile("sleep 60", nil)
	if err != nil {
		t.Fatal(err)
	}
	r := New(Options{
		Ledger: banner.New(client.NewRules(client.Policy{}, nil)), Now: time.Now, Log: slog.New(slog.DiscardHandler),
		Notices: &health.Notices{}, Count: func(string, bool) {},
	}, nil)
	r.Configure(Settings{Jails: map[string]Jail{"app": {Ignore: hang, Commands: []Command{{Name: "hang", IPv4: Scripts{Ban: hang}, Timeout: time.Minute}}}}})
	t.Cleanup(func() {
		ended, end := context.WithCancel(context.Background())
		end()
		r.Settle(ended)
		r.Close(ended)
	})
	return r
}

func banOf(i int) Ban {
	ban := sampleBan
	ban.Addr = netip.AddrFrom4([4]byte{100, byte(i >> 16), byte(i >> 8), byte(i)})
	ban.Client = client.Single(ban.Addr)
	return ban
}

func wantProblem(t *testing.T, r *Runner, part string) {
	t.Helper()
	if problems := r.Notices.Problems(); len(problems) != 1 || problems[0].Kind != health.Action || !strings.Contains(problems[0].Message, part) {
		t.Errorf("the problems are %v", problems)
	}
}

func TestBansPastTheCapRunNoCommand(t *testing.T) {
	r := stuckRunner(t)
	for i := range 10 * maxDuties {
		r.OnBan(banOf(i))
	}
	if waiting := len(r.TakeChanges(false)); waiting != maxDuties {
		t.Errorf("%d commands wait", waiting)
	}
	if again := len(r.TakeChanges(false)); again > 0 {
		t.Errorf("%d are saved again", again)
	}
	wantProblem(t, r, "was not run")
}

func TestClientsPastTheCapOfAnIgnoreCommandAreSpared(t *testing.T) {
	r := stuckRunner(t)
	// These stand for all but the last few that may wait, each of which would take a goroutine.
	r.held.Store(maxHeld - 2*maxAsking)
	const past = 10*maxHeld - 2*maxAsking
	var spared atomic.Int32
	var deciding sync.WaitGroup
	for i := range 2 * maxAsking {
		r.Ask(banOf(i), func(bool) {})
	}
	deciding.Add(past)
	for i := range past {
		r.Ask(banOf(i), func(isSpared bool) {
			defer deciding.Done()
			if isSpared {
				spared.Add(1)
			}
		})
	}
	deciding.Wait()
	if spared.Load() != past || r.held.Load() != maxHeld {
		t.Errorf("%d are spared, and %d wait", spared.Load(), r.held.Load())
	}
	wantProblem(t, r, "others wait for it")
}

func TestAnUnbanThatAlwaysFailsIsGivenUpAfterAboutADay(t *testing.T) {
	fail, err := Compile("exit 1", nil)
	if err != nil {
		t.Fatal(err)
	}
	r := stuckRunner(t)
	r.Configure(Settings{Jails: map[string]Jail{"app": {Commands: []Command{{Name: "fail", IPv4: Scripts{Unban: fail}, Timeout: time.Minute}}}}})
	d, l := duty{Duty: Duty{Ban: banOf(1), Action: "fail", Banned: true}}, &lane{started: map[string]bool{}}
	var waited time.Duration
	retries := 0
	for ; retries < 10*maxTries; retries++ {
		next, done := r.advance(d, l)
		if done {
			break
		}
		waited += time.Until(next.checkAt)
		d = next
	}
	if problems := fmt.Sprint(r.Notices.Problems()); retries != maxTries || waited.Round(12*time.Hour) != 24*time.Hour || !strings.Contains(problems, "gives up") {
		t.Errorf("%d retries in %v: %s", retries, waited, problems)
	}
}

func TestAMailCountsTheBansThatItDoesNotName(t *testing.T) {
	r := stuckRunner(t)
	for i := range 10 * maxListed {
		r.mailer.add(banOf(i), Mail{}, &Settings{})
	}
	r.mailer.mu.Lock()
	defer r.mailer.mu.Unlock()
	d := r.mailer.digests[digestKey{from: "edgeban@"}]
	if body := compose(d.message, d.listed, d.count, "web").Body; strings.Count(body, "was banned") != maxListed || !strings.Contains(body, "and 900 more") {
		t.Error(body)
	}
}

func TestOnlyTheStartOfALongComplaintIsKept(t *testing.T) {
	var complaint beginning
	for range 10 {
		_, _ = complaint.Write(make([]byte, maxComplaint-1)) // which never fails
	}
	if len(complaint) != maxComplaint {
		t.Errorf("%d bytes are kept", len(complaint))
	}
}
