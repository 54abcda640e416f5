package pipeline

import (
	"cmp"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/source"
)

// A Log leads the lines of one log to the jails that read it, and parses each once for all of them.
type Log struct {
	// Zone stands in for the host's, for stamps that name none. It may be nil.
	Zone *time.Location

	pipeline *Pipeline
	path     string
	patterns []string
	settings parse.Settings
	formats  []*nginxlog.Format
	parser   parse.Parser
	// The jails that count the log's lines if it is an access log or an error log, and those it is a witness for.
	accessJails, errorJails, witnessed []*jail.Jail
	// someReadText and allReadText say which of its readers also take lines that are not nginx's.
	someReadText, allReadText bool
	noReaders                 bool
	// excusing is true of an error log in which shared zones are looked for.
	excusing bool

	// These are of the batch that is being read.
	rest    []byte
	backlog bool
	loaded  time.Time

	// These are of the current line.
	event parse.Event
	who   struct {
		line  uint64
		addr  netip.Addr
		found bool
	}
	// The jails for which the line is a strike, and those for which it confirms an error line.
	matched   []match
	confirmed []*jail.Jail
	found     filter.Match
	cause     cause
	causeLine uint64
	// firstRequest is true if the line's address is new, and showsServed once the log has shown more than errors.
	firstRequest, showsServed bool
	addrBytes                 [16]byte

	lines, unparsed uint64
	refusals        parse.Refusals
	logProblems
}

func (l *Log) assign(patterns []string, jails []*jail.Jail) {
	named := func(pattern string) bool { return slices.Contains(patterns, pattern) }
	l.patterns = slices.Clone(patterns)
	l.accessJails, l.errorJails, l.witnessed = nil, nil, nil
	var readers []*jail.Settings
	for _, j := range jails {
		counts := slices.ContainsFunc(j.Logs, named)
		witnesses := slices.ContainsFunc(j.Witnesses, named)
		if counts && j.Reads(parse.Error) {
			l.errorJails = append(l.errorJails, j)
		}
		if counts && j.Reads(parse.Access) {
			l.accessJails = append(l.accessJails, j)
		}
		if witnesses {
			l.witnessed = append(l.witnessed, j)
		}
		if counts || witnesses {
			readers = append(readers, j.Settings)
		}
	}

	someReadFields := slices.ContainsFunc(l.accessJails, func(j *jail.Jail) bool { return !j.Filter.ReadsText() })
	l.someReadText = slices.ContainsFunc(l.accessJails, func(j *jail.Jail) bool { return j.Filter.ReadsText() })
	l.allReadText = l.someReadText && !someReadFields && len(l.witnessed) == 0
	l.noReaders = len(readers) == 0
	nginx := l.pipeline.settings.Nginx
	l.excusing = len(nginx.SharedZones) > 0 && slices.ContainsFunc(nginx.ErrorLogs, named)

	l.settings = l.pipeline.settings.Logs.For(l.path, patterns)
	l.formats = jail.FormatsFor(readers, l.path, patterns)
	mayBeText := slices.ContainsFunc(l.accessJails, func(j *jail.Jail) bool { return j.ReadsOtherText(l.path) })
	l.parser.Configure(l.settings.Kind, l.formats, mayBeText)
}

// Load takes the next lines of the log.
func (l *Log) Load(batch source.Batch, now time.Time) {
	l.parser.DecideKind(batch.Head, batch.Data)
	l.rest = batch.Data
	l.backlog = batch.Backlog
	l.loaded = now
	if batch.Dropped > 0 {
		l.lines += uint64(batch.Dropped)
		l.skip(batch.Dropped, tooLong)
	}
}

// Next goes to the next loaded line that a jail cares about, and reports whether there is one.
func (l *Log) Next() bool {
	for l.advance() {
		if l.relevant() {
			return true
		}
	}
	return false
}

// Time is the stamp of the line at which Next stopped, or zero if it has none.
func (l *Log) Time() time.Time {
	switch {
	case len(l.matched) > 0:
		return l.timeOf(l.matched[0], time.Now())
	case len(l.confirmed) > 0:
		return l.timeOf(match{jail: l.confirmed[0]}, time.Now())
	}
	return l.event.Nginx.TimeIn(cmp.Or(l.Zone, time.Local))
}

// Kind is empty until it is declared or decided.
func (l *Log) Kind() parse.Kind { return l.parser.Kind() }

// advance goes to the next line that is understood, or that a filter of text may be for.
func (l *Log) advance() bool {
	for len(l.rest) > 0 {
		var raw []byte
		raw, l.rest = nginxlog.CutLine(l.rest)
		if len(raw) == 0 {
			continue
		}
		l.lines++
		if len(raw) > source.MaxLine {
			l.skip(1, tooLong)
			continue
		}
		err := l.parser.Parse(raw, &l.event)
		if err == nil {
			l.noteParsed()
			if l.event.Kind == parse.Access {
				l.refusals.Count(l.event.Nginx.Status)
				l.noteRequest()
			}
			return true
		}
		if errors.Is(err, nginxlog.ErrAmbiguous) {
			l.skip(1, ambiguous)
			continue
		}
		// In an error log, a line that is not nginx's own may be a client's.
		asText := l.someReadText && l.Kind() != parse.Error
		if !asText || !l.allReadText {
			l.unparsed++
			l.noteParseFailure(raw)
		}
		if asText {
			return true
		}
	}
	return false
}

func (l *Log) skip(lines int, why string) {
	l.unparsed += uint64(lines)
	l.skippedLines += uint64(lines)
	l.skipping.Detail = why
}

// A match is a jail for which the line is a strike, and what its filter found.
type match struct {
	jail *jail.Jail
	filter.Match
}

// relevant tries the current line on the jails.
func (l *Log) relevant() bool {
	l.matched = l.matched[:0]
	l.confirmed = l.confirmed[:0]
	if l.event.Kind == parse.Error {
		l.match(l.errorJails)
		return len(l.matched) > 0 || l.excusing
	}
	l.match(l.accessJails)
	if l.event.Kind == parse.Text {
		return len(l.matched) > 0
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
	return len(l.matched)+len(l.confirmed) > 0 || l.mayForgeErrorLines()
}

func (l *Log) match(jails []*jail.Jail) {
	for _, j := range jails {
		// No witness could confirm a line of an application's log.
		if l.event.Kind == parse.Text && (!j.Filter.ReadsText() || len(j.Witnesses) > 0 && l.Kind() == parse.Text) {
			continue
		}
		if !j.Filter.Match(&l.event, &l.found) {
			continue
		}
		if j.CountsLine(&l.event) {
			l.matched = append(l.matched, match{j, l.found})
		}
		l.found = filter.Match{}
	}
}
