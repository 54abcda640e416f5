package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// MaxCopies is the most lines that one request may be said to leave.
const MaxCopies = 10

// A Log is a section [log PATH]: how the logs that fit a pattern are written.
type Log struct {
	Pattern string
	// Kind is empty unless it is declared.
	Kind nginxlog.Kind
	// Formats is empty if the jail's holds.
	Formats []*nginxlog.Format
	// Copies is how many lines a request may leave, here and in other logs together.
	Copies int
	// SharedStatuses are refusals that others can cause, and that no error line tells from a client's own.
	SharedStatuses []int
	// Flush is how long a line may wait in nginx's buffer.
	Flush time.Duration
}

// Logs has all such sections.
type Logs []Log

// readLogs takes the sections [log PATH] out of doc.
func readLogs(l *loader, doc *ini.Document) (logs Logs) {
	doc.Sections = slices.DeleteFunc(doc.Sections, func(own *ini.Section) bool {
		kind, path, _ := strings.Cut(own.Name, " ")
		if !strings.EqualFold(kind, "log") {
			return false
		}
		pattern, err := parsePath(path)
		if err != nil {
			l.mistake(own.Position, "write [log PATH]: "+err.Error())
		}
		log := readLog(&section{loader: l, own: own})
		log.Pattern = pattern
		logs = append(logs, log)
		return true
	})
	return logs
}

func readLog(s *section) (log Log) {
	for n := 1; n == 1 || s.raw(FormatKey(n)) != nil; n++ {
		var format *nginxlog.Format
		read(s, FormatKey(n), &format, nginxlog.Compile)
		if format != nil {
			log.Formats = append(log.Formats, format)
		}
	}
	read(s, "kind", &log.Kind, oneOf(nginxlog.Access, nginxlog.Error, nginxlog.Text))
	read(s, "copies", &log.Copies, between(1, MaxCopies))
	read(s, "shared_status", &log.SharedStatuses, filter.ParseStatuses)
	read(s, "flush", &log.Flush, duration.Parse)
	s.refuseUnknown()
	return log
}

// FormatKey names the nth format of a log, from 1.
func FormatKey(n int) string {
	if n == 1 {
		return "logformat"
	}
	return "logformat." + strconv.Itoa(n)
}

// Fits reports whether a pattern takes in a path, or is that same pattern.
func Fits(pattern, path string) bool {
	fits, _ := filepath.Match(pattern, path) // a malformed pattern matches nothing
	return fits || pattern == path
}

// For merges the sections that fit a path. If none does, as with a copy of a log, it takes those of the patterns.
func (logs Logs) For(path string, patterns []string) Log {
	fitting := slices.DeleteFunc(slices.Clone(logs), func(log Log) bool { return !Fits(log.Pattern, path) })
	if len(fitting) == 0 {
		fitting = slices.DeleteFunc(slices.Clone(logs), func(log Log) bool { return !slices.Contains(patterns, log.Pattern) })
	}
	merged := Log{Pattern: path, Copies: 1}
	for _, log := range fitting {
		merged.Kind = cmp.Or(log.Kind, merged.Kind)
		merged.Formats = append(merged.Formats, log.Formats...)
		merged.SharedStatuses = append(merged.SharedStatuses, log.SharedStatuses...)
		merged.Copies = max(merged.Copies, log.Copies)
		merged.Flush = max(merged.Flush, log.Flush)
	}
	return merged
}

// Patterns lists every log that is read.
func (c *Config) Patterns() []string {
	var patterns []string
	for _, j := range c.Enabled() {
		patterns = append(append(patterns, j.Logs...), j.Witnesses...)
	}
	if len(c.Nginx.SharedZones) > 0 {
		patterns = append(patterns, c.Nginx.ErrorLogs...)
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// FormatsFor lists the formats in which these jails read a log that stands for the patterns, in the order to try them.
// The default comes last, since it would read a longer format too and miss its fields.
func FormatsFor(jails []*Jail, path string, patterns []string) []*nginxlog.Format {
	var formats []*nginxlog.Format
	for _, j := range jails {
		for _, pattern := range patterns {
			if !j.readsAsAccessLog(pattern) {
				continue
			}
			for _, format := range j.formats(path, pattern) {
				if !slices.ContainsFunc(formats, func(f *nginxlog.Format) bool { return f.String() == format.String() }) {
					formats = append(formats, format)
				}
			}
		}
	}
	if i := slices.Index(formats, nginxlog.Default); i >= 0 || len(formats) == 0 {
		formats = append(slices.DeleteFunc(formats, func(f *nginxlog.Format) bool { return f == nginxlog.Default }), nginxlog.Default)
	}
	return formats
}

func (j *Jail) readsAsAccessLog(pattern string) bool {
	return slices.Contains(j.Witnesses, pattern) || slices.Contains(j.Logs, pattern) && j.Filter.Log != nginxlog.Error
}

func (j *Jail) formats(path, pattern string) []*nginxlog.Format {
	if own := j.LogSettings.For(path, []string{pattern}).Formats; len(own) > 0 {
		return own
	}
	return []*nginxlog.Format{j.Format}
}
