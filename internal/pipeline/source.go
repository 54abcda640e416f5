package pipeline

import (
	"errors"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/nginxlog"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/tailer"
)

// A Source parses the lines of one log, once for all the jails that read it.
type Source struct {
	// Zone stands in for the host's, for stamps that name none. It may be nil.
	Zone *time.Location

	path     string
	patterns []string
	formats  []*nginxlog.Format
	// The jails that count the file's lines if it is an access log or an error log, and those it is a witness for.
	accessJails, errorJails, witnessed []*jailState

	// kind is decided once and never line by line, because a client can plant lines
	// of either kind in an error log.
	kind    nginxlog.Kind
	rest    []byte
	backlog bool
	line    nginxlog.Line
	// The jails for which the line is a strike, and those for which it is a refusal.
	matched, confirmed []*jailState

	lines, unparsed uint64
	// misfit rises with each line that is not understood and falls with each that is.
	misfit   int
	sample   []byte
	noClient notice
	// evasive is the lines that client text made unreadable. They are stamped when status first sees them.
	evasive notice
}

const (
	tooLong   = "longer than 64 KiB: lower nginx's large_client_header_buffers to 4k, or log fewer headers"
	ambiguous = "readable in two ways: put each variable that holds client text, $host too, in double quotes"
)

func (s *Source) skip(lines int, why string) {
	s.unparsed += uint64(lines)
	s.evasive.count, s.evasive.last, s.evasive.detail = s.evasive.count+uint64(lines), time.Time{}, why
}

const (
	misfitAlarm = 3
	maxMisfit   = 100
)

func (s *Source) assign(patterns []string, jails []*jailState) {
	s.patterns, s.accessJails, s.errorJails, s.witnessed = patterns, nil, nil, nil
	named := func(pattern string) bool { return slices.Contains(patterns, pattern) }
	var readers []*config.Jail
	for _, j := range jails {
		counts, witnesses := slices.ContainsFunc(j.Logs, named), slices.ContainsFunc(j.Witnesses, named)
		if counts && j.Filter.Log == nginxlog.Error {
			s.errorJails = append(s.errorJails, j)
		} else if counts {
			s.accessJails = append(s.accessJails, j)
		}
		if witnesses {
			s.witnessed = append(s.witnessed, j)
		}
		if counts || witnesses {
			readers = append(readers, j.Jail)
		}
	}
	s.formats = config.FormatsFor(readers)
}

// Load takes the next lines of the log.
func (s *Source) Load(batch tailer.Batch) {
	if s.kind == "" && (nginxlog.HoldsErrorLine(batch.Head) || nginxlog.HoldsErrorLine(batch.Data)) {
		s.kind = nginxlog.Error
	}
	s.rest, s.backlog = batch.Data, batch.Backlog
	if s.lines += uint64(batch.Dropped); batch.Dropped > 0 {
		s.skip(batch.Dropped, tooLong)
	}
}

// Kind is empty until a line was understood.
func (s *Source) Kind() nginxlog.Kind { return s.kind }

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
	var zone *time.Location
	if len(s.matched) > 0 {
		zone = s.matched[0].Zone
	}
	return s.timeIn(zone)
}

func (s *Source) timeIn(zone *time.Location) time.Time {
	if zone == nil {
		zone = s.Zone
	}
	if zone == nil {
		zone = time.Local
	}
	return s.line.TimeIn(zone)
}

// advance goes to the next line that is understood.
func (s *Source) advance() bool {
	for len(s.rest) > 0 {
		var raw []byte
		if raw, s.rest = nginxlog.CutLine(s.rest); len(raw) == 0 {
			continue
		}
		s.lines++
		if len(raw) > tailer.MaxLine {
			s.skip(1, tooLong)
			continue
		}
		if err := s.parse(raw); err == nil {
			s.misfit = max(s.misfit-1, -maxMisfit)
			return true
		} else if errors.Is(err, nginxlog.ErrAmbiguous) {
			s.skip(1, ambiguous)
			continue
		}
		s.unparsed++
		s.misfit = min(s.misfit+1, maxMisfit)
		s.sample = append(s.sample[:0], raw[:min(len(raw), 4*safetext.ExcerptLength)]...)
	}
	return false
}

func (s *Source) parse(raw []byte) error {
	if s.kind == nginxlog.Error {
		return nginxlog.ParseError(raw, &s.line)
	}
	err := nginxlog.ParseAccess(s.formats, raw, &s.line)
	if err == nil {
		s.kind = nginxlog.Access
	}
	return err
}

func (s *Source) relevant() bool {
	s.matched, s.confirmed = s.matched[:0], s.confirmed[:0]
	counting := s.errorJails
	if s.kind == nginxlog.Access {
		counting = s.accessJails
		for _, j := range s.witnessed {
			if j.Filter.Witnesses(&s.line) {
				s.confirmed = append(s.confirmed, j)
			}
		}
	}
	for _, j := range counting {
		if j.Filter.Matches(&s.line) {
			s.matched = append(s.matched, j)
		}
	}
	return len(s.matched)+len(s.confirmed) > 0
}
