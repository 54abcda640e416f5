package config

import (
	"fmt"
	"io"
	"slices"

	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/source"
	"github.com/edgeban/edgeban/internal/source/file"
)

// InspectLogs looks at the logs as they are now, and warns of those that would not be read.
func (c *Config) InspectLogs() []Finding {
	l := &loader{}
	inspect := func(at ini.Position, patterns []string, reader *Jail) {
		for _, pattern := range patterns {
			paths, err := file.Expand(pattern)
			if err != nil {
				l.warn(at, err.Error())
			}
			for _, path := range paths {
				if warning := c.inspectLog(path, pattern, reader); warning != "" {
					l.warn(at, warning)
				}
			}
		}
	}
	for _, j := range c.Enabled() {
		if j.Filter != nil {
			inspect(j.LogsAt, j.Logs, j)
			inspect(j.witnessesAt, j.Witnesses, nil)
			c.inspectHosts(l, j)
		}
	}
	return l.warnings
}

// inspectHosts looks at the lines, since the default format may or may not have a host in front.
func (c *Config) inspectHosts(l *loader, j *Jail) {
	if !slices.ContainsFunc(j.Needs(), func(variables []string) bool { return slices.Contains(variables, "host") }) {
		return
	}
	for _, pattern := range j.Logs {
		paths, _ := file.Expand(pattern) // reported above
		for _, path := range paths {
			formats := FormatsFor(c.Enabled(), path, []string{pattern})
			if formats[0] == nginxlog.Default && !showsHosts(path) {
				l.warn(j.LogsAt, fmt.Sprintf("[%s] tests the host, but no line of %s shows one, so it matches nothing there: "+
					"put $host in front of nginx's log_format, or give that site a log of its own and drop host from the filter", j.Name, path))
			}
		}
	}
}

func showsHosts(path string) bool {
	_, text, _ := readEnds(path) // reported above
	var line nginxlog.Line
	for raw := range nginxlog.Lines(text) {
		if nginxlog.Default.Parse(raw, &line) == nil && line.Logs("host") {
			return true
		}
	}
	return false
}

// inspectLog takes the jail that counts the log's lines, or nil if the log is a witness.
func (c *Config) inspectLog(path, pattern string, reader *Jail) (warning string) {
	wants := func(kind nginxlog.Kind) bool { return kind == nginxlog.Access }
	anyText := false
	if reader != nil {
		wants = reader.Reads
		anyText = reader.Filter.Patterns != nil
	}
	head, text, err := readEnds(path)
	if err != nil {
		return err.Error()
	}
	formats := FormatsFor(c.Enabled(), path, []string{pattern})
	kind := c.Logs.For(path, []string{pattern}).Kind
	if kind == nginxlog.Text && !anyText {
		return path + " has kind = text, which only a jail with a failregex reads"
	}
	otherText := anyText && reader.ReadsOtherText(path) && nginxlog.BeginsWithOtherText(formats, head)
	if kind == nginxlog.Error || kind == "" && !otherText && nginxlog.HoldsErrorLine(text) {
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
			balance -= 1
			sample = raw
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

// readEnds returns the beginning of a log, and its last whole lines.
func readEnds(path string) (head, end []byte, err error) {
	file, info, err := file.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	head, err = io.ReadAll(io.LimitReader(file, source.MaxLine))
	start := info.Size() - source.MaxLine
	if err != nil || start <= 0 {
		return head, head, err
	}
	end, err = io.ReadAll(io.NewSectionReader(file, start, source.MaxLine))
	return head, end[slices.Index(end, '\n')+1:], err
}
