package pipeline

import (
	"cmp"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/source"
)

// maxAhead is how far in the future the stamp of an old line may be.
const maxAhead = time.Minute

// countedAt is the line's own time, but never later than now. A fresh line whose stamp has no zone counts
// on arrival, so that a wrong zone cannot switch detection off. An old line with no usable date does not
// count, or failures that were hours apart would fall into one window.
func (l *Log) countedAt(m match, now time.Time) (at time.Time, counts bool) {
	zoned := l.event.Kind == parse.Access || l.stampOf(m).Zoned()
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

// stampOf is the date of a line that is no access line, unless only nginx's own tells it. A wrapper's is the surer, since it has a zone.
func (l *Log) stampOf(m match) failregex.Stamp {
	line := l.event.Wrapped
	switch {
	case line != nil && (line.Zoned || l.event.Kind == parse.Text && !line.Time.IsZero()):
		return filter.StampOf(line)
	case l.event.Kind == parse.Text:
		return m.Stamp
	}
	return failregex.Stamp{}
}

func (l *Log) timeOf(m match, now time.Time) time.Time {
	if l.event.Kind == parse.Access && (l.event.Wrapped == nil || !l.event.Nginx.Time.IsZero()) {
		return l.event.Nginx.Time
	}
	zone := cmp.Or(l.Zone, time.Local)
	if m.jail != nil {
		zone = cmp.Or(m.jail.Zone, zone)
	}
	if stamp := l.stampOf(m); l.event.Nginx == nil || stamp.Zoned() {
		return stamp.Time(zone, now)
	}
	return l.event.Nginx.TimeIn(zone)
}

// date finds the stamp of a line of a log, and counts nothing.
func (p *Pipeline) date(path string, patterns []string, line []byte, now time.Time) source.Stamp {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.logLocked(path, patterns)
	raw, _ := nginxlog.CutLine(line)
	if kind := l.unwrapper.Kind; kind != wrapper.None {
		var wrapped wrapper.Line
		_ = (&wrapper.Unwrapper{Kind: kind}).Unwrap(raw, &wrapped) // a piece has its date too, and any other line none
		return source.Stamp{Time: filter.StampOf(&wrapped).Time(time.Local, now), Zoned: wrapped.Zoned}
	}
	var parsed nginxlog.Line
	if nginxlog.ParseAccess(l.formats, raw, &parsed) == nil {
		return source.Stamp{Time: parsed.Time, Zoned: true, Buffered: l.settings.Flush}
	}
	if nginxlog.ParseError(raw, &parsed) == nil {
		zone := time.Local
		if i := slices.IndexFunc(l.errorJails, func(j reader) bool { return j.Zone != nil }); i >= 0 {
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
