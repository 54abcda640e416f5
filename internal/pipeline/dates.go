package pipeline

import (
	"cmp"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/source"
)

// maxAhead is how far in the future the stamp of an old line may be.
const maxAhead = time.Minute

// countedAt is the line's own time, but never later than now. A fresh line whose stamp has no zone counts
// on arrival, so that a wrong zone cannot switch detection off. An old line with no usable date does not
// count, or failures that were hours apart would fall into one window.
func (s *Source) countedAt(m match, now time.Time) (at time.Time, counts bool) {
	zoned := s.parsed && s.kind == nginxlog.Access || !s.parsed && m.Stamp.Zoned()
	if !zoned && !s.backlog {
		return now, true
	}
	at = s.timeOf(m, now)
	switch {
	case !at.IsZero() && !at.After(now):
		return at, true
	case !s.backlog:
		return now, true
	case at.IsZero():
		s.undated.note(now)
		return at, false
	case at.Sub(s.loaded) > maxAhead:
		s.ahead.note(now)
		s.ahead.detail = m.jail.Name
		return at, false
	}
	return now, true
}

func (s *Source) timeOf(m match, now time.Time) time.Time {
	zone := cmp.Or(m.jail.Zone, s.Zone, time.Local)
	if s.parsed {
		return s.line.TimeIn(zone)
	}
	return m.Stamp.Time(zone, now)
}

// Date finds the stamp of a line of a log, and counts nothing.
func (p *Pipeline) Date(path string, patterns []string, line []byte, now time.Time) source.Stamp {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.sourceLocked(path, patterns)
	raw, _ := nginxlog.CutLine(line)
	var parsed nginxlog.Line
	if nginxlog.ParseAccess(s.formats, raw, &parsed) == nil {
		return source.Stamp{Time: parsed.Time, Zoned: true, Buffered: s.settings.Flush}
	}
	if nginxlog.ParseError(raw, &parsed) == nil {
		zone := time.Local
		if i := slices.IndexFunc(s.errorJails, func(j *jailState) bool { return j.Zone != nil }); i >= 0 {
			zone = s.errorJails[i].Zone
		}
		return source.Stamp{Time: parsed.TimeIn(zone)}
	}
	for _, j := range s.accessJails {
		if j.Filter.Patterns != nil && s.kind != nginxlog.Error {
			stamp := j.Filter.Patterns.FindStamp(raw)
			return source.Stamp{Time: stamp.Time(cmp.Or(j.Zone, time.Local), now), Zoned: stamp.Zoned()}
		}
	}
	return source.Stamp{}
}
