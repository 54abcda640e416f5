package pipeline

import (
	"net/http"
	"time"

	"github.com/edgeban/edgeban/internal/safetext"
)

// leakGrace is how long after a ban a request that was already under way may still be served.
const leakGrace = 5 * time.Second

func (p *Pipeline) noticeLeakLocked(s *Source, now time.Time) {
	switch s.line.Status {
	case 0, http.StatusTooManyRequests, http.StatusBadRequest, http.StatusRequestTimeout, 444, 499:
		return // refused, or what a connection that was cut off looks like
	}
	addr, found := s.client(p.rules)
	if !found || s.line.Time.IsZero() {
		return
	}
	standing := p.ledger.Standing(addr, s.line.Time)
	if !standing.Banned() {
		return
	}
	if began := s.line.Time.Add(-s.line.Duration()); began.Sub(standing.KnownSince) <= leakGrace || began.Sub(p.resumed) <= leakGrace {
		return
	}
	if p.leaks.note(now) {
		p.leaks.detail = s.path + ": " + safetext.Excerpt(s.line.Raw)
	}
}
