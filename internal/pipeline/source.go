package pipeline

import (
	"cmp"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/source"
)

// A Source parses the lines of one log, once for all the jails that read it.
type Source struct {
	// Zone stands in for the host's, for stamps that name none. It may be nil.
	Zone *time.Location

	pipeline *Pipeline
	path     string
	patterns []string
	settings config.Log
	formats  []*nginxlog.Format
	// The jails that count the file's lines if it is an access log or an error log, and those it is a witness for.
	accessJails, errorJails, witnessed []*jailState

	// anyText is true if some of them have patterns, which are also tried on lines that are not nginx's.
	anyText, onlyPatterns, unread bool
	// excusing is true of an error log in which shared zones are looked for.
	excusing bool

	// kind is decided once and never line by line, because a client can plant lines
	// of either kind in an error log.
	kind nginxlog.Kind
	// otherText is true of an application's log, which no later line makes nginx's error log.
	otherText bool
	rest      []byte
	backlog   bool
	loaded    time.Time
	line      nginxlog.Line
	// parsed is false for a line of other text, of which only Raw holds.
	parsed bool
	who    struct {
		line  uint64
		addr  netip.Addr
		found bool
	}
	// The jails for which the line is a strike, and those for which it is a refusal.
	matched   []match
	confirmed []*jailState
	cause     cause
	causeLine uint64
	// firstRequest is true if the line's address is new, and showsServed once the log has shown more than errors.
	firstRequest, showsServed bool
	addrBytes                 [16]byte
	// lastDenial is the last error status that confirmed nothing.
	lastDenial denial

	lines, unparsed uint64
	refusals        Refusals
	// misfit rises with each line that is not understood and falls with each that is.
	misfit   int
	sample   []byte
	noClient notice
	// framing is the lines in which a pattern found another address than the client's.
	framing notice
	// evasive is the lines that client text made unreadable. They are stamped when status first sees them.
	evasive notice
	// late is the bans whose last line was long on its way.
	late notice
	// These are the old lines that did not count, for want of a date or since theirs lies ahead.
	undated, ahead notice
}

type denial struct {
	addr   netip.Addr
	status int
}

const (
	tooLong   = "longer than 64 KiB: lower nginx's large_client_header_buffers to 4k, or log fewer headers"
	ambiguous = "readable in two ways: put each variable that holds client text, $host too, in double quotes"
)

func (s *Source) skip(lines int, why string) {
	s.unparsed += uint64(lines)
	s.evasive.count += uint64(lines)
	s.evasive.last = time.Time{}
	s.evasive.detail = why
}

const (
	misfitAlarm = 3
	maxMisfit   = 100
)

func (s *Source) assign(patterns []string, jails []*jailState) {
	s.patterns = patterns
	s.accessJails = nil
	s.errorJails = nil
	s.witnessed = nil
	s.anyText = false
	named := func(pattern string) bool { return slices.Contains(patterns, pattern) }
	var readers []*config.Jail
	for _, j := range jails {
		counts := slices.ContainsFunc(j.Logs, named)
		witnesses := slices.ContainsFunc(j.Witnesses, named)
		if counts && j.Reads(nginxlog.Error) {
			s.errorJails = append(s.errorJails, j)
		}
		if counts && j.Reads(nginxlog.Access) {
			s.accessJails = append(s.accessJails, j)
			s.anyText = s.anyText || j.Filter.Patterns != nil
		}
		if witnesses {
			s.witnessed = append(s.witnessed, j)
		}
		if counts || witnesses {
			readers = append(readers, j.Jail)
		}
	}
	s.formats = config.FormatsFor(readers, s.path, patterns)
	s.unread = len(readers) == 0
	settings := s.pipeline.logs.For(s.path, patterns)
	s.declareKind(settings)
	s.settings = settings
	s.excusing = len(s.pipeline.nginx.SharedZones) > 0 && slices.ContainsFunc(s.pipeline.nginx.ErrorLogs, named)
	s.onlyPatterns = s.anyText && len(s.witnessed) == 0 && !slices.ContainsFunc(s.accessJails, func(j *jailState) bool { return j.Filter.Patterns == nil })
}

// Load takes the next lines of the log.
func (s *Source) Load(batch source.Batch, now time.Time) {
	s.decideKind(batch)
	s.rest = batch.Data
	s.backlog = batch.Backlog
	s.loaded = now
	s.lines += uint64(batch.Dropped)
	if batch.Dropped > 0 {
		s.skip(batch.Dropped, tooLong)
	}
}

// Next goes to the next loaded line that a jail cares about, and reports whether there is one.
func (s *Source) Next() bool {
	for s.advance() {
		if s.relevant() {
			return true
		}
	}
	return false
}

// Time is the stamp of the current line, or zero if it has none.
func (s *Source) Time() time.Time {
	switch {
	case len(s.matched) > 0:
		return s.timeOf(s.matched[0], time.Now())
	case len(s.confirmed) > 0:
		return s.timeOf(match{jail: s.confirmed[0]}, time.Now())
	}
	return s.line.TimeIn(cmp.Or(s.Zone, time.Local))
}

// Kind is empty until a line was understood.
func (s *Source) Kind() nginxlog.Kind { return s.kind }

// advance goes to the next line that is understood, or that a pattern may be for.
func (s *Source) advance() bool {
	for len(s.rest) > 0 {
		var raw []byte
		raw, s.rest = nginxlog.CutLine(s.rest)
		if len(raw) == 0 {
			continue
		}
		s.lines++
		if len(raw) > source.MaxLine {
			s.skip(1, tooLong)
			continue
		}
		err := s.parse(raw)
		s.parsed = err == nil
		if s.parsed {
			s.misfit = max(s.misfit-1, -maxMisfit)
			if s.kind == nginxlog.Access {
				s.refusals.count(s.line.Status)
				s.noteRequest()
			}
			return true
		} else if errors.Is(err, nginxlog.ErrAmbiguous) {
			s.skip(1, ambiguous)
			continue
		}
		// In an error log, a line that is not nginx's own may be a client's.
		other := s.anyText && s.kind != nginxlog.Error
		if !other || !s.onlyPatterns {
			s.unparsed++
			s.misfit = min(s.misfit+1, maxMisfit)
			s.sample = append(s.sample[:0], raw[:min(len(raw), 4*safetext.ExcerptLength)]...)
		}
		if other {
			s.line.Raw, s.line.Status = raw, 0
			return true
		}
	}
	return false
}

func (s *Source) parse(raw []byte) error {
	if s.kind == nginxlog.Error {
		return nginxlog.ParseError(raw, &s.line)
	}
	if s.kind == nginxlog.Text {
		return nginxlog.ErrMismatch
	}
	err := nginxlog.ParseAccess(s.formats, raw, &s.line)
	if err == nil {
		s.kind = nginxlog.Access
	}
	return err
}

// A match is a jail for which the line is a strike, and what its pattern found, if it has one.
type match struct {
	jail *jailState
	failregex.Match
}

func (s *Source) relevant() bool {
	s.matched, s.confirmed = s.matched[:0], s.confirmed[:0]
	if s.kind == nginxlog.Error {
		s.match(s.errorJails)
		return len(s.matched) > 0 || s.excusing
	}
	s.match(s.accessJails)
	if !s.parsed {
		return len(s.matched) > 0
	}
	for _, j := range s.witnessed {
		if j.Filter.Witnesses(&s.line) && !j.Spares(&s.line) {
			s.confirmed = append(s.confirmed, j)
		}
	}
	if s.line.Status >= http.StatusBadRequest && len(s.confirmed) < len(s.witnessed) {
		s.lastDenial.addr, _ = s.client(s.pipeline.rules)
		s.lastDenial.status = s.line.Status
	}
	return len(s.matched)+len(s.confirmed) > 0 || s.mayPlant()
}

func (s *Source) match(jails []*jailState) {
	for _, j := range jails {
		if s.kind == nginxlog.Text && len(j.Witnesses) > 0 { // which could confirm nothing here
			continue
		}
		m, matches := match{jail: j}, false
		if patterns := j.Filter.Patterns; patterns == nil {
			matches = s.parsed && j.Filter.Matches(&s.line)
		} else if patterns.MayMatch(s.line.Raw) {
			m.Match = MatchPatterns(patterns, &s.line, s.parsed)
			matches = m.WhyNot == ""
		}
		if matches && (!s.parsed || j.takes(&s.line)) {
			s.matched = append(s.matched, m)
		}
	}
}

// MatchPatterns cuts the stamp out where the format has it, and not where client text may look like one.
func MatchPatterns(patterns *failregex.Filter, line *nginxlog.Line, parsed bool) failregex.Match {
	var known failregex.Stamp
	if parsed {
		known.From, known.To = line.StampSpan()
	}
	return patterns.Match(line.Raw, known)
}
