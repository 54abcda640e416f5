package survey

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/source"
)

// A Pattern is a path or a glob to read, and how.
type Pattern struct {
	Path string
	Settings
}

// Settings are those of a section [log PATH].
type Settings struct {
	Formats        []string
	Copies         int
	SharedStatuses []int
	Flush          time.Duration
}

func (a Settings) equal(b Settings) bool {
	return slices.Equal(a.Formats, b.Formats) && a.Copies == b.Copies && slices.Equal(a.SharedStatuses, b.SharedStatuses) && a.Flush == b.Flush
}

func (s *Survey) chooseLogs() {
	var answers, errorLines []Event
	for _, server := range s.Servers {
		for _, site := range server.Sites {
			if !server.SeesClients() {
				continue
			}
			answers = append(answers, site.Events()...)
			errorLines = append(errorLines, site.errorLine)
			for _, limit := range site.Limits {
				errorLines = append(errorLines, limit.ErrorLine)
			}
		}
	}
	access, errors := choose(answers), choose(errorLines)
	chosen := map[*Log]bool{}
	for _, log := range slices.Concat(access, errors) {
		chosen[log] = true
	}
	s.chosen = s.Reading(func(log *Log) bool { return chosen[log] })
	for _, log := range access {
		settings := Settings{Copies: s.chosen[log].Copies, SharedStatuses: s.chosen[log].SharedStatuses, Flush: log.Flush}
		for _, format := range log.Formats {
			settings.Formats = appendNew(settings.Formats, format.Text)
		}
		s.AccessLogs = append(s.AccessLogs, Pattern{log.Path, settings})
		s.adviseOnBuffer(log)
		if strings.HasPrefix(log.Path, source.SyslogPrefix) && !slices.Contains(s.patterns, log.Path) {
			s.Advice.Tip(log.Directive, "edgeban is to listen on "+log.Path+" itself: if that is for another program, add an access_log for edgeban beside it")
		}
	}
	for _, log := range errors {
		s.ErrorLogs = append(s.ErrorLogs, Pattern{Path: log.Path})
	}
	s.AccessLogs = s.withGlobs(s.AccessLogs, accessLog)
	s.ErrorLogs = s.withGlobs(s.ErrorLogs, errorLog)
}

// A candidate is a log, and the events that it always holds or may hold, by their index.
type candidate struct {
	*Log
	always, maybe []int
}

// choose picks logs that hold every event, and as few of them twice as it can.
func choose(events []Event) (chosen []*Log) {
	var candidates []*candidate
	byLog := map[*Log]*candidate{}
	for i, e := range events {
		for _, w := range e.Writes {
			if !w.Usable() {
				continue
			}
			if byLog[w.Log] == nil {
				byLog[w.Log] = &candidate{Log: w.Log}
				candidates = append(candidates, byLog[w.Log])
			}
			if c := byLog[w.Log]; w.conditional {
				c.maybe = append(c.maybe, i)
			} else {
				c.always = append(c.always, i)
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(len(b.always), len(a.always)), cmp.Compare(a.drawbacks(), b.drawbacks()))
	})
	held := make([]bool, len(events))
	for _, c := range candidates {
		if !slices.ContainsFunc(slices.Concat(c.always, c.maybe), func(i int) bool { return !held[i] }) {
			continue
		}
		for _, i := range c.always {
			held[i] = true
		}
		chosen = append(chosen, c.Log)
	}
	return chosen
}

// drawbacks counts what makes a log the worse of two with the same requests.
func (l *Log) drawbacks() (n int) {
	for _, format := range l.Formats {
		if nginxlog.Lacking([][]string{filter.PathVariables}, format.Compiled.Has) != "" || !format.Compiled.HasTime() {
			n++
		}
	}
	if l.Flush > TolerableFlush {
		n++
	}
	if !l.IsFile() { // which loses lines while edgeban is stopped, and may be meant for another program
		n += 2
	}
	return n
}

func (s *Survey) adviseOnBuffer(log *Log) {
	switch {
	case log.Flush <= TolerableFlush:
	case log.buffered.Option("flush") == "":
		s.Advice.Warn(log.buffered, "without flush, lines wait until the buffer is full, and so do bans", withQuickFlush(log.buffered))
	default:
		s.Advice.Warn(log.buffered, "lines wait in the buffer for up to "+duration.Format(log.Flush)+", and so do bans", withQuickFlush(log.buffered))
	}
}
