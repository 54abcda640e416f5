package config

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/nginxlog"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/tailer"
)

// Patterns lists every logpath and witness of the jails that run.
func (c *Config) Patterns() []string {
	var patterns []string
	for _, j := range c.Enabled() {
		patterns = append(append(patterns, j.Logs...), j.Witnesses...)
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// FormatsFor lists the formats in which these jails read a log that fits the patterns, in the order to try them.
// The default comes last, since it would read a longer format too and miss its fields.
func FormatsFor(jails []*Jail, patterns []string) []*nginxlog.Format {
	var formats []*nginxlog.Format
	for _, j := range jails {
		for _, pattern := range patterns {
			format := cmp.Or(j.LogFormats[pattern], j.Format)
			same := func(f *nginxlog.Format) bool { return f.String() == format.String() }
			mine := slices.Contains(j.Witnesses, pattern) || slices.Contains(j.Logs, pattern) && j.Filter.Log != nginxlog.Error
			if mine && !slices.ContainsFunc(formats, same) {
				formats = append(formats, format)
			}
		}
	}
	if i := slices.Index(formats, nginxlog.Default); i >= 0 || len(formats) == 0 {
		formats = append(slices.DeleteFunc(formats, func(f *nginxlog.Format) bool { return f == nginxlog.Default }), nginxlog.Default)
	}
	return formats
}

// InspectLogs looks at the logs as they are now, and warns of those that would not be read.
func (c *Config) InspectLogs() []Finding {
	l := &loader{}
	inspect := func(at ini.Position, patterns []string, wants func(nginxlog.Kind) bool, anyText bool) {
		for _, pattern := range patterns {
			paths, err := tailer.Expand(pattern)
			if err != nil {
				l.warn(at, err.Error())
			}
			for _, path := range paths {
				if warning := inspectLog(path, wants, anyText, FormatsFor(c.Enabled(), []string{pattern})); warning != "" {
					l.warn(at, warning)
				}
			}
		}
	}
	for _, j := range c.Enabled() {
		if j.Filter != nil {
			inspect(j.logsAt, j.Logs, j.Reads, j.Filter.Patterns != nil)
			inspect(j.witnessesAt, j.Witnesses, func(kind nginxlog.Kind) bool { return kind == nginxlog.Access }, false)
		}
	}
	return l.warnings
}

func inspectLog(path string, wants func(nginxlog.Kind) bool, anyText bool, formats []*nginxlog.Format) (warning string) {
	text, err := readEnd(path)
	if err != nil {
		return err.Error()
	}
	if nginxlog.HoldsErrorLine(text) {
		if !wants(nginxlog.Error) {
			return path + " is an error log, and is not read as an access log: leave it out of the pattern, or give a jail with a failregex a witness"
		}
		return ""
	}
	var line nginxlog.Line
	var sample []byte
	balance := 0
	for raw := range nginxlog.Lines(text) {
		if nginxlog.ParseAccess(formats, raw, &line) == nil {
			balance++
		} else {
			balance, sample = balance-1, raw
		}
	}
	switch {
	case !wants(nginxlog.Access) && balance > 0:
		return path + " is an access log, but the jail's filter reads the error log"
	case wants(nginxlog.Access) && !anyText && balance < 0:
		return fmt.Sprintf("most lines of %s are not understood: %s. One of them: %s", path, nginxlog.Suggest(sample), safetext.Excerpt(sample))
	}
	return ""
}

// readEnd returns the last whole lines of a log.
func readEnd(path string) ([]byte, error) {
	file, info, err := tailer.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	start := max(info.Size()-tailer.MaxLine, 0)
	text, err := io.ReadAll(io.NewSectionReader(file, start, tailer.MaxLine))
	if start > 0 {
		text = text[slices.Index(text, '\n')+1:]
	}
	return text, err
}
