package alert

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/health"
)

const (
	// sendTimeout bounds a round's sending, well within the lease.
	sendTimeout = 5 * time.Second
	maxPause    = time.Minute
)

// A notifier brings receivers up to date with the alerts.
type notifier struct {
	node string
	now  func() time.Time

	mu     sync.Mutex
	states map[string]receiverState
}

// A receiverState is how one receiver has fared.
type receiverState struct {
	problem         string
	pause           time.Duration
	retry, reminded time.Time
}

// deliver serves all receivers at once, so that one that hangs delays no other.
func (c *notifier) deliver(ctx context.Context, receivers []receiver, alerts []*Alert) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	var sending sync.WaitGroup
	for _, r := range receivers {
		sending.Go(func() { c.notify(ctx, r, alerts) })
	}
	sending.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.states, func(id string, _ receiverState) bool {
		return len(alerts) == 0 || !slices.ContainsFunc(receivers, func(r receiver) bool { return r.id == id })
	})
}

func (c *notifier) notify(ctx context.Context, r receiver, alerts []*Alert) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.states[r.id]
	if time.Now().Before(s.retry) {
		return
	}
	remind := r.Kind == Alertmanager && time.Since(s.reminded) >= reminderInterval
	var err error
	tell := func(a Alert, told *[]string, again bool) {
		known := slices.Contains(*told, r.id)
		if err != nil || known && !again {
			return
		}
		c.mu.Unlock()
		err = r.send(ctx, a, c.node, c.now())
		c.mu.Lock()
		if err == nil && !known {
			*told = append(slices.Clip(*told), r.id)
		}
	}
	for _, a := range alerts {
		asBegun := *a
		asBegun.Ended = time.Time{}
		tell(asBegun, &a.Announced, remind && a.firing())
		if !a.firing() {
			tell(*a, &a.Resolved, false)
		}
	}
	if err != nil {
		s.pause = min(max(2*s.pause, time.Second), maxPause)
		s.retry = time.Now().Add(s.pause)
		s.problem = fmt.Sprintf("alerts do not reach %s, which is tried again: %v", r.name, err)
	} else {
		s.problem = ""
		s.pause = 0
	}
	if err == nil && remind {
		s.reminded = time.Now()
	}
	c.states[r.id] = s
}

// stuck reports whether a receiver has failed three times in a row.
func (c *notifier) stuck() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(c.states)), func(s receiverState) bool { return s.pause >= 4*time.Second })
}

func (c *notifier) problems() (problems []health.Problem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, s := range c.states {
		if s.problem != "" {
			problems = append(problems, health.Problem{Kind: health.Alert, Subject: id, Message: s.problem})
		}
	}
	slices.SortFunc(problems, func(a, b health.Problem) int { return cmp.Compare(a.Message, b.Message) })
	return problems
}

// Test sends an alert to each receiver, once, and says how each took it.
func Test(settings Settings, node, user string, now time.Time) (reached, failures []string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, r := range receiversOf(settings) {
		a := Alert{ID: ID{Name: "EdgebanTest"}, Summary: fmt.Sprintf("%s on %s is testing alerts", user, node), Began: now}
		one, cancel := context.WithTimeout(ctx, sendTimeout)
		err := r.send(one, a, node, now)
		cancel()
		if err != nil {
			failures = append(failures, fmt.Sprintf("%s was not reached: %v", r.name, err))
		} else {
			reached = append(reached, r.name+" has taken it")
		}
	}
	return reached, failures
}
