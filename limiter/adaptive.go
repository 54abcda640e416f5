package limiter

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

const (
	minAdjustment = 100 * time.Millisecond
	// A slow answer counts as at most so many targets, so that one cannot outweigh many quick ones.
	maxSlowness = 4
	// minShare of requests reach an upstream that fails, to see when it is well again.
	minShare = 0.05
)

// A governor sheds the load that a route's upstream cannot take from this host.
//
// It limits the requests under way, and so the rate: by Little's law their number and the latency rise
// together, so scaling it by target over latency finds the right one without the swings of a rate that
// is steered directly. An upstream that fails quickly keeps few under way, and gets only a share instead.
type governor struct {
	mu       sync.Mutex
	target   time.Duration
	underWay int
	// limit is zero while there is none.
	limit, share float64
	period
}

// A period is what has happened since the last adjustment.
type period struct {
	began                              time.Time
	atStart, peak                      int
	answers, failures, admittedAmongst int
	latency                            time.Duration
	// probes is true while one request may pass the limit, since long ones could otherwise hold all places for good.
	probes bool
}

func (b builder) governor(r *route) *governor {
	g := cmp.Or(b.Limiter.governors[r.Name], &governor{share: 1})
	g.mu.Lock()
	defer g.mu.Unlock()
	b.governors[r.Name], g.target = g, r.LatencyTarget
	return g
}

// admit holds a place for the request until it is answered.
func (g *governor) admit(x *exchange) *refusal {
	// The time that a client takes over its body must not count against the upstream.
	timed := x.readBody() == nil
	g.mu.Lock()
	defer g.mu.Unlock()
	if now := time.Now(); now.Sub(g.began) >= max(g.target, minAdjustment) {
		g.adjustLocked()
		g.period = period{began: now, atStart: g.underWay, peak: g.underWay, probes: g.answers == 0}
	}
	full := g.limit > 0 && float64(g.underWay+1) > g.limit
	if full && g.probes && timed {
		full, g.probes = false, false
	}
	if full || g.share < 1 && rand.Float64() > g.share {
		return &refusal{status: http.StatusServiceUnavailable, code: Overloaded, message: "The server is busy. Try again shortly.", wait: time.Second}
	}
	if !timed {
		return nil
	}
	g.underWay++
	g.peak = max(g.peak, g.underWay)
	amongst := g.underWay
	x.vacate = func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.underWay--
		if x.passedOn.IsZero() {
			return
		}
		g.answers += 1
		g.admittedAmongst += amongst
		g.latency += min(time.Since(x.passedOn), maxSlowness*g.target)
		if x.Status >= http.StatusInternalServerError {
			g.failures++
		}
	}
	return nil
}

func (g *governor) adjustLocked() {
	if g.answers == 0 {
		if g.atStart > 1 && g.underWay >= g.atStart { // all of them have waited for longer than the target
			g.limit = min(cmp.Or(g.limit, float64(g.atStart)), float64(g.atStart))
		}
		g.share = min(g.share*2, 1)
		return
	}
	if 2*g.failures > g.answers && g.failures > 2 {
		g.share = max(g.share/2, minShare)
	} else if g.failures == 0 || g.answers > 2 {
		g.share = min(g.share*2, 1)
	}
	room := float64(g.target) * float64(g.answers) / float64(max(g.latency, 1))
	switch fitting := float64(g.admittedAmongst) / float64(g.answers) * room; {
	case room < 1:
		g.limit = max(min(fitting, cmp.Or(g.limit, fitting)), 1)
	case g.limit > 2*float64(g.peak):
		g.limit = 0
	default:
		g.limit *= min(room, 1.5)
	}
}
