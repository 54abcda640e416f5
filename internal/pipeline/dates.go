package pipeline

import (
	"cmp"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/source"
)

// maxAhead is how far in the future the stamp of an old line may be.
const maxAhead = time.Minute

// countedAt is the line's own time, but never later than now. A fresh line whose stamp has no zone counts
// on arrival, so that a wrong zone cannot switch detection off. An old line with no usable date does not
// count, or failures that were hours apart would fall into one window.
func (l *Log) countedAt(m match, now time.Time) (at time.Time, counts bool) {
	zoned := l.event.Kind == parse.Access || l.event.Kind == parse.Text && m.Stamp.Zoned()
	if !zoned && !l.backlog {
		return now, true
	}
	at = l.timeOf(m, now)
	switch {
	case !at.IsZero() && !at.After(now):
		return at, true
	case !l.backlog:
		return now, true
	case at.IsZero():
		l.undated.Note(now)
		return at, false
	case at.Sub(l.loaded) > maxAhead:
		l.datedAhead.Note(now)
		l.datedAhead.Detail = m.jail.Name
		return at, false
	}
	return now, true
}

func (l *Log) timeOf(m match, now time.Time) time.Time {
	zone := cmp.Or(m.jail.Zone, l.Zone, time.Local)
	if l.event.Nginx != nil {
		return l.event.Nginx.TimeIn(zone)
	}
	return m.Stamp.Time(zone, now)
}

// date finds the stamp of a line of a log, and counts nothing.
func (p *Pipeline) date(path string, patterns []string, line []byte, now time.Time) source.Stamp {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.logLocked(path, patterns)
	raw, _ := nginxlog.CutLine(line)
	var parsed nginxlog.Line
	if nginxlog.ParseAccess(l.formats, raw, &parsed) == nil {
		return source.Stamp{Time: parsed.Time, Zoned: true, Buffered: l.settings.Flush}
	}
	if nginxlog.ParseError(raw, &parsed) == nil {
		zone := time.Local
		if i := slices.IndexFunc(l.errorJails, func(j *jail.Jail) bool { return j.Zone != nil }); i >= 0 {
			zone = l.errorJails[i].Zone
		}
		return source.Stamp{Time: parsed.TimeIn(zone)}
	}
	for _, j := range l.accessJails {
		if j.Filter.FindStamp != nil && l.Kind() != parse.Error {
			stamp := j.Filter.FindStamp(raw)
			return source.Stamp{Time: stamp.Time(cmp.Or(j.Zone, time.Local), now), Zoned: stamp.Zoned()}
		}
	}
	return source.Stamp{}
}
