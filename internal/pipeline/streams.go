package pipeline

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/source"
)

// errorsSuffix names the second stream of a wrapped log in status.
const errorsSuffix = " (errors)"

// WrapperOf says what stands around the lines of a log.
func (s Settings) WrapperOf(path string, patterns []string) wrapper.Kind {
	switch {
	case strings.HasPrefix(path, source.JournalPrefix):
		return wrapper.Journal
	case strings.HasPrefix(path, source.SyslogPrefix):
		return wrapper.Syslog
	}
	if declared := s.Logs.For(path, patterns).Wrapper; declared != wrapper.None {
		return declared
	}
	for _, j := range s.Jails {
		if j.Wrapper != wrapper.None && slices.ContainsFunc(j.Logs, func(log string) bool { return slices.Contains(patterns, log) }) {
			return j.Wrapper
		}
	}
	return wrapper.None
}

// SetWrapper overrules the settings, for a log that stands in for others.
func (l *Log) SetWrapper(kind wrapper.Kind) {
	if kind != l.unwrapper.Kind {
		l.unwrapper = wrapper.Unwrapper{Kind: kind}
		l.errors = nil
		l.event.Wrapped = nil
	}
}

// unwrap returns the log of the line's stream and the text within, or nil if there is none to read.
func (l *Log) unwrap(raw []byte) (*Log, []byte) {
	err := l.unwrapper.Unwrap(raw, &l.wrapped)
	switch {
	case errors.Is(err, wrapper.ErrTooLong):
		l.lines++
		l.skip(1, tooLong)
	case errors.Is(err, wrapper.ErrMismatch):
		l.lines++
		l.unparsed++
		l.noteParseFailure(raw)
	}
	l.failedToUnwrap = errors.Is(err, wrapper.ErrMismatch)
	if err != nil || len(l.wrapped.Text) == 0 {
		return nil, nil
	}
	stream := l
	if l.wrapped.Stream == wrapper.Errors {
		stream = l.errorStream()
	}
	stream.event.Wrapped = &l.wrapped
	stream.parser.Expect(&l.wrapped)
	return stream, l.wrapped.Text
}

func (l *Log) errorStream() *Log {
	if l.errors == nil {
		l.errors = &Log{Zone: l.Zone, pipeline: l.pipeline, path: l.path, isErrorStream: true}
		l.errors.assign(l.patterns, l.pipeline.jails)
	}
	l.errors.backlog = l.backlog
	l.errors.loaded = l.loaded
	return l.errors
}

// name is the path, or that of the second stream.
func (l *Log) name() string {
	if l.isErrorStream {
		return l.path + errorsSuffix
	}
	return l.path
}

// isOthersLine reports whether the current line is another program's, of which syslog has many. nginx sends no process id.
func (l *Log) isOthersLine() bool {
	line := l.event.Wrapped
	return line != nil && len(line.PID) > 0 && !bytes.Contains(line.Program, []byte("nginx"))
}
