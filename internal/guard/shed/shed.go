// Package shed refuses the load that a route's upstream cannot take from this host.
package shed

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
)

const (
	minAdjustment = 100 * time.Millisecond
	// A slow answer counts as at most so many targets, so that one cannot outweigh many quick ones.
	maxSlowness = 4
	// minShare of requests reach an upstream that fails, to see when it is well again.
	minShare = 0.05
)

// A Shedder is the guard of one route. It is safe for concurrent use.
//
// It limits the requests under way, and so the rate: by Little's law their number and the latency rise
// together, so scaling it by target over latency finds the right one without the swings of a rate that
// is steered directly. An upstream that fails quickly keeps few under way, and gets only a share instead.
type Shedder struct {
	mu       sync.Mutex
	target   time.Duration
	underWay int
	// limit is zero while there is none.
	limit, share float64
	period
}

// A period is what has happened since the last adjustment.
type period struct {
	began time.Time
	// These are numbers of requests under way. sumAtAdmission adds up what each answered request met.
	atStart, peak, sumAtAdmission int
	answers, failures             int
	latency                       time.Duration
	// mayProbe is true while one request may pass the limit, since long ones could otherwise hold all places for good.
	mayProbe bool
}

// New returns one that sheds nothing yet.
func New() *Shedder { return &Shedder{share: 1} }

// SetTarget sets the latency to keep.
func (s *Shedder) SetTarget(target time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.target = target
}

// Check is the guard. It holds a place for the request until that is answered.
func (s *Shedder) Check(r *guard.Request) *guard.Refusal {
	// The time that a client takes over its body must not count against the upstream.
	_, unread := r.Body()
	timed := unread == nil
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); now.Sub(s.began) >= max(s.target, minAdjustment) {
		s.adjustLocked()
		s.period = period{began: now, atStart: s.underWay, peak: s.underWay, mayProbe: s.answers == 0}
	}
	full := s.limit > 0 && float64(s.underWay+1) > s.limit
	if full && s.mayProbe && timed {
		full = false
		s.mayProbe = false
	}
	if full || s.share < 1 && rand.Float64() > s.share {
		return &guard.Refusal{Status: http.StatusServiceUnavailable, Code: guard.Overloaded, Message: "The server is busy. Try again shortly.", Wait: time.Second}
	}
	if !timed {
		return nil
	}
	s.underWay++
	s.peak = max(s.peak, s.underWay)
	p := &place{shedder: s, request: r, underWay: s.underWay}
	r.OnPass(func() { p.passedOn = time.Now() })
	r.OnAnswer(p.leave)
	r.OnEnd(p.leave)
	return nil
}

// A place is that of one request under way.
type place struct {
	shedder  *Shedder
	request  *guard.Request
	underWay int
	passedOn time.Time
	left     bool
}

func (p *place) leave() {
	if p.left {
		return
	}
	p.left = true
	s := p.shedder
	s.mu.Lock()
	defer s.mu.Unlock()
	s.underWay--
	if p.passedOn.IsZero() {
		return
	}
	s.answers++
	s.sumAtAdmission += p.underWay
	s.latency += min(time.Since(p.passedOn), maxSlowness*s.target)
	if p.request.Status >= http.StatusInternalServerError {
		s.failures++
	}
}

func (s *Shedder) adjustLocked() {
	if s.answers == 0 {
		if s.atStart > 1 && s.underWay >= s.atStart { // all of them have waited for longer than the target
			s.limit = min(cmp.Or(s.limit, float64(s.atStart)), float64(s.atStart))
		}
		s.share = min(s.share*2, 1)
		return
	}
	if 2*s.failures > s.answers && s.failures > 2 {
		s.share = max(s.share/2, minShare)
	} else if s.failures == 0 || s.answers > 2 {
		s.share = min(s.share*2, 1)
	}
	room := float64(s.target) * float64(s.answers) / float64(max(s.latency, 1))
	fitting := float64(s.sumAtAdmission) / float64(s.answers) * room
	switch {
	case room < 1:
		s.limit = max(min(fitting, cmp.Or(s.limit, fitting)), 1)
	case s.limit > 2*float64(s.peak):
		s.limit = 0
	default:
		s.limit *= min(room, 1.5)
	}
}
