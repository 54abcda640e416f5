package pipeline

import (
	"net/http"

	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
)

// A match is a jail for which the line is a strike, and what its filter found.
type match struct {
	jail *jail.Jail
	filter.Match
}

// relevant tries the current line on the jails.
func (l *Log) relevant() bool {
	l.matched = l.matched[:0]
	l.confirmed = l.confirmed[:0]
	l.putOff = l.putOff[:0]
	if l.event.Kind == parse.Error {
		l.match(l.errorJails)
		return len(l.matched)+len(l.putOff) > 0 || l.excusing
	}
	l.match(l.accessJails)
	if l.event.Kind == parse.Text {
		return len(l.matched)+len(l.putOff) > 0
	}
	line := l.event.Nginx
	for _, j := range l.witnessed {
		if j.Filter.Witnesses(line) && !j.Spares(line) {
			l.confirmed = append(l.confirmed, j)
		}
	}
	if line.Status >= http.StatusBadRequest && len(l.confirmed) < len(l.witnessed) {
		l.lastDenial.addr, _ = l.client(l.pipeline.rules)
		l.lastDenial.status = line.Status
	}
	return len(l.matched)+len(l.putOff)+len(l.confirmed) > 0 || l.mayForgeErrorLines()
}

func (l *Log) match(jails []reader) {
	for i := range jails {
		j := &jails[i]
		// No witness could confirm a line of an application's log.
		if l.event.Kind == parse.Text && (!j.Filter.ReadsText() || len(j.Witnesses) > 0 && l.Kind() == parse.Text) {
			continue
		}
		if mayMatch := j.Filter.MayMatchSlowly; mayMatch != nil && l.pipeline.options.Now != nil {
			if mayMatch(&l.event) {
				l.putOff = append(l.putOff, *j)
			}
			continue
		}
		switch matched := j.matcher.Match(&l.event, &l.found); {
		case l.found.OutOfTime:
			j.NoteOutOfTime(l.event.Raw, l.loaded)
		case !matched:
			continue
		case j.CountsLine(&l.event):
			l.matched = append(l.matched, match{j.Jail, l.found})
		}
		l.found = filter.Match{}
	}
}
