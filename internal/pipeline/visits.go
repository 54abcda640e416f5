package pipeline

import (
	"net/http"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/source"
)

// noteVisitLocked leaves out a 403, which may be the gate's own, or that of a rule of nginx's that has done its work.
func (p *Pipeline) noteVisitLocked(l *Log, now time.Time) {
	if l.event.Kind != parse.Access || l.event.Nginx.Status == http.StatusForbidden {
		return
	}
	addr, found := l.client(p.rules)
	if _, protected := p.rules.Protects(client.Single(addr)); found && !protected {
		p.options.OnVisit(p.keyOf(addr), l.loggedAt(now), now)
	}
}

// RecallVisits gives OnVisit the clients of lines that were written before the log was followed, and counts no strike.
// It returns the stamp of the first, which is zero if there is no dated access line.
func (p *Pipeline) RecallVisits(batch source.Batch, now time.Time) (first time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	log := &Log{pipeline: p, path: batch.Path, onlyRecalls: true}
	log.assign(batch.Patterns, p.jails)
	log.Load(batch, now)
	for l := log.advance(); l != nil; l = log.advance() {
		if l.event.Kind != parse.Access || l.event.Nginx.Time.IsZero() {
			continue
		}
		if first.IsZero() {
			first = l.event.Nginx.Time
		}
		p.noteVisitLocked(l, now)
	}
	return first
}
