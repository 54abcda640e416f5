package pipeline

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/safetext"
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
	accessJails, errorJails []reader
	witnessed               []*jail.Jail
	// someReadText and allReadText say which of its readers also take lines that are not nginx's.
	someReadText, allReadText bool
	noReaders                 bool
	// excusing is true of an error log in which shared zones are looked for.
	excusing bool
	// onlyRecalls is true of a log whose old lines are read for RecallVisits alone.
	onlyRecalls bool

	// A wrapped log is two. This one reads the batches, and passes the lines of the second stream to errors.
	unwrapper     wrapper.Unwrapper
	wrapped       wrapper.Line
	errors        *Log
	isErrorStream bool
	// current is the one of them at whose line Next stopped.
	current *Log

	// These are of the batch that is being read.
	rest    []byte
	backlog bool
	loaded  time.Time

	// These are of the current line.
	event   parse.Event
	request parse.Request
	who     struct {
		line  uint64
		addr  netip.Addr
		found bool
	}
	// The jails for which the line is a strike, and those for which it confirms an error line.
	matched   []match
	confirmed []*jail.Jail
	// putOff has the slow filters that are still to see it.
	putOff    []reader
	found     filter.Match
	cause     cause
	causeLine uint64
	// firstRequest is true if the address of the last line with an error status was new,
	// and showsServed once the log has shown more than errors.
	firstRequest, showsServed bool
	addrBytes                 [16]byte

	lines, unparsed uint64
	refusals        parse.Refusals
	logProblems
}

// A reader is a jail, and its filter's matcher for one log.
type reader struct {
	*jail.Jail
	matcher filter.Matcher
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
			l.errorJails = append(l.errorJails, reader{j, j.Filter.NewMatcher()})
		}
		if counts && j.Reads(parse.Access) {
			l.accessJails = append(l.accessJails, reader{j, j.Filter.NewMatcher()})
		}
		if witnesses {
			l.witnessed = append(l.witnessed, j)
		}
		if counts || witnesses {
			readers = append(readers, j.Settings)
		}
	}

	someReadFields := slices.ContainsFunc(l.accessJails, func(j reader) bool { return !j.Filter.ReadsText() })
	l.someReadText = slices.ContainsFunc(l.accessJails, func(j reader) bool { return j.Filter.ReadsText() })
	l.allReadText = l.someReadText && !someReadFields && len(l.witnessed) == 0
	l.noReaders = len(readers) == 0
	nginx := l.pipeline.settings.Nginx
	l.excusing = len(nginx.SharedZones) > 0 && slices.ContainsFunc(nginx.ErrorLogs, named)

	l.settings = l.pipeline.settings.Logs.For(l.path, patterns)
	l.formats = jail.FormatsFor(readers, l.path, patterns)
	mayBeText := slices.ContainsFunc(l.accessJails, func(j reader) bool { return j.ReadsOtherText(l.path) })
	l.parser.Configure(l.settings.Kind, l.formats, mayBeText)
	l.SetWrapper(l.pipeline.settings.WrapperOf(l.path, patterns))
	if l.errors != nil {
		l.errors.assign(patterns, jails)
	}
}

// Load takes the next lines of the log.
func (l *Log) Load(batch source.Batch, now time.Time) {
	if l.unwrapper.Kind == wrapper.None {
		l.parser.DecideKind(batch.Head, batch.Data)
	}
	if l.loaded.IsZero() && batch.AfterLongLine { // whose piece went with the process that read it
		l.unwrapper.NoteLoss()
	}
	l.rest = batch.Data
	l.backlog = batch.Backlog
	l.loaded = now
	if batch.Dropped > 0 {
		l.lines += uint64(batch.Dropped)
		l.skip(batch.Dropped, tooLong)
		l.unwrapper.NoteLoss()
	}
}

// Next goes to the next loaded line that a jail cares about, and reports whether there is one.
func (l *Log) Next() bool {
	for stream := l.advance(); stream != nil; stream = l.advance() {
		stream.noteTraffic(l.loaded)
		if stream.relevant() {
			l.current = stream
			return true
		}
	}
	return false
}

// Time is the stamp of the line at which Next stopped, or zero if it has none.
func (l *Log) Time() time.Time { return l.current.time() }

func (l *Log) time() time.Time {
	switch {
	case len(l.matched) > 0:
		return l.timeOf(l.matched[0], l.loaded)
	case len(l.confirmed) > 0:
		return l.timeOf(match{jail: l.confirmed[0]}, l.loaded)
	}
	return l.timeOf(match{}, l.loaded)
}

// AtErrorLine reports whether that line is one of nginx's error log.
func (l *Log) AtErrorLine() bool { return l.current.Kind() == parse.Error }

// Kind is empty until it is declared or decided.
func (l *Log) Kind() parse.Kind { return l.parser.Kind() }

// advance goes to the next line that is understood, or that a filter of text may be for.
// It returns the log of that line's stream, or nil at the end of the batch.
func (l *Log) advance() *Log {
	for len(l.rest) > 0 {
		var raw []byte
		raw, l.rest = nginxlog.CutLine(l.rest)
		stream := l
		if len(raw) > 0 && l.unwrapper.Kind != wrapper.None {
			stream, raw = l.unwrap(raw)
		}
		if len(raw) > 0 && stream.parse(raw) {
			return stream
		}
	}
	return nil
}

// parse makes a line the current one, and reports whether any jail can use it.
func (l *Log) parse(raw []byte) bool {
	l.lines++
	if len(raw) > source.MaxLine {
		l.skip(1, tooLong)
		return false
	}
	err := l.parser.Parse(raw, &l.event)
	if err == nil && l.unwrapper.Kind == wrapper.Syslog && l.isOthersLine() { // whose text may be a client's
		l.foreignLines.Note(l.loaded)
		l.foreignLines.Detail = safetext.Excerpt(l.event.Wrapped.Program)
		return false
	}
	if err == nil {
		l.noteParsed()
		if l.event.Kind == parse.Access && !l.onlyRecalls {
			l.refusals.Count(l.event.Nginx.Status)
			l.noteRequest()
		}
		return true
	}
	if errors.Is(err, nginxlog.ErrAmbiguous) {
		l.skip(1, ambiguous)
		return false
	}
	// In an error log, a line that is not nginx's own may be a client's.
	asText := l.someReadText && l.Kind() != parse.Error
	switch {
	case asText && l.allReadText:
		l.noteParsed()
	case !l.isOthersLine():
		l.unparsed++
		l.noteParseFailure(raw)
	}
	return asText
}

func (l *Log) skip(lines int, why string) {
	l.unparsed += uint64(lines)
	l.skippedLines += uint64(lines)
	l.skipping.Detail = why
}
