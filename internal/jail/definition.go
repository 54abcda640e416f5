package jail

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/nginxlog"
	"github.com/edgeban/edgeban/limiter/pathmatch"
)

// FilterKeys lists what Set takes.
var FilterKeys = []string{"status", "method", "path", "message", "witness_status"}

// A field is a part of a line, and the variables of which an access format must have one to supply it.
type field struct {
	read      func(*nginxlog.Line) []byte
	variables []string
}

var (
	methodField  = field{(*nginxlog.Line).Method, []string{"request", "request_method"}}
	pathField    = field{(*nginxlog.Line).Path, []string{"request", "request_uri", "uri"}}
	messageField = field{read: func(line *nginxlog.Line) []byte { return line.Variable("message") }}
)

// NewFilter returns a filter to be defined with Set and then checked with Validate.
func NewFilter(name string) *Filter { return &Filter{Name: name, Log: nginxlog.Access} }

// Set adds one key of a filter's definition. An empty value adds nothing.
func (f *Filter) Set(key, value string) (err error) {
	items := ini.List(value)
	if len(items) == 0 {
		return nil
	}
	c := condition{key: key, want: strings.Join(items, " or ")}
	switch key {
	case "status":
		f.statuses, err = parseStatusSet(value)
		return err
	case "witness_status":
		f.refusals, err = parseStatusSet(value)
		return err
	case "method":
		c.field = methodField
		c.accepts, err = acceptMethods(items)
	case "path":
		c.field = pathField
		c.accepts, err = acceptPaths(items)
	case "message":
		f.Log, c.field = nginxlog.Error, messageField
		beginnings := strings.Split(value, "\n")
		c.want = `one that begins "` + strings.Join(beginnings, `" or "`) + `"`
		c.accepts = func(message []byte) bool {
			return slices.ContainsFunc(beginnings, func(b string) bool { return bytes.HasPrefix(message, []byte(b)) })
		}
	default:
		return fmt.Errorf("unknown key %q", key)
	}
	f.conditions = append(f.conditions, c)
	return err
}

// Validate reports a definition that would match everything or nothing.
func (f *Filter) Validate() error {
	switch {
	case f.statuses == nil && len(f.conditions) == 0:
		return errors.New("the filter would match every line: give [Definition] a status, method, path or message")
	case f.Log == nginxlog.Error && f.statuses != nil:
		return errors.New("a message is in the error log and a status in the access log: drop one, or use witness_status")
	case f.Log == nginxlog.Access && f.refusals != nil:
		return errors.New("witness_status is for filters of the error log: add a message, or use status")
	}
	return nil
}

func acceptMethods(methods []string) (func([]byte) bool, error) {
	for _, method := range methods {
		if strings.Trim(strings.ToUpper(method), "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-") != "" {
			return nil, fmt.Errorf("%q is no method: list them as GET POST", method)
		}
	}
	return func(got []byte) bool {
		return slices.ContainsFunc(methods, func(method string) bool { return bytes.EqualFold(got, []byte(method)) })
	}, nil
}

func acceptPaths(paths []string) (func([]byte) bool, error) {
	patterns := make([]pathmatch.Pattern, len(paths))
	for i, path := range paths {
		var err error
		if patterns[i], err = pathmatch.Compile(path); err != nil {
			return nil, err
		}
	}
	return func(got []byte) bool {
		return len(got) > 0 && slices.ContainsFunc(patterns, func(p pathmatch.Pattern) bool { return p.Match(got) })
	}, nil
}
