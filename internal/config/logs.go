package config

import (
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

// FormatsFor lists the formats in which a log shared by these jails is read, in the order to try them.
// The default comes last, since it would read a longer format too and miss its fields.
func FormatsFor(jails []*Jail) []*nginxlog.Format {
	var formats []*nginxlog.Format
	for _, named := range []bool{true, false} {
		for _, j := range jails {
			same := func(f *nginxlog.Format) bool { return f.String() == j.Format.String() }
			if named == (j.Format != nginxlog.Default) && !slices.ContainsFunc(formats, same) {
				formats = append(formats, j.Format)
			}
		}
	}
	return formats
}

// InspectLogs looks at the logs as they are now, and warns of those that would not be read.
func (c *Config) InspectLogs() []Finding {
	l := &loader{}
	inspect := func(at ini.Position, patterns []string, kind nginxlog.Kind) {
		for _, pattern := range patterns {
			paths, err := tailer.Expand(pattern)
			if err != nil {
				l.warn(at, err.Error())
			}
			readers := slices.DeleteFunc(c.Enabled(), func(j *Jail) bool {
				return !slices.Contains(j.Logs, pattern) && !slices.Contains(j.Witnesses, pattern)
			})
			for _, path := range paths {
				if warning := inspectLog(path, kind, FormatsFor(readers)); warning != "" {
					l.warn(at, warning)
				}
			}
		}
	}
	for _, j := range c.Enabled() {
		if j.Filter != nil {
			inspect(j.logsAt, j.Logs, j.Filter.Log)
			inspect(j.witnessesAt, j.Witnesses, nginxlog.Access)
		}
	}
	return l.warnings
}

func inspectLog(path string, want nginxlog.Kind, formats []*nginxlog.Format) (warning string) {
	text, err := readEnd(path)
	if err != nil {
		return err.Error()
	}
	holdsErrors := nginxlog.HoldsErrorLine(text)
	if holdsErrors && want == nginxlog.Access {
		return path + " is an error log, and is not read as an access log: leave it out of the pattern"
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
	case want == nginxlog.Error && !holdsErrors && balance > 0:
		return path + " is an access log, but the jail's filter reads the error log"
	case want == nginxlog.Access && balance < 0:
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
