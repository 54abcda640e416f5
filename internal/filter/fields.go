package filter

import (
	"strings"

	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/percent"
)

// A field is a part of a line, and the variables of which an access format must have one to supply it.
type field struct {
	read      func(*nginxlog.Line) []byte
	variables []string
	// spaced values may hold spaces and commas, and so stand one on a line.
	spaced bool
	// only is the one kind of log that has the field, if the other has not.
	only parse.Kind
}

// PathVariables are those from which a request's path can be read.
var PathVariables = []string{"request", "request_uri", "uri"}

var fields = map[string]field{
	"method":     {read: (*nginxlog.Line).Method, variables: []string{"request", "request_method"}},
	"path":       {read: (*nginxlog.Line).Path, variables: PathVariables},
	"target":     {read: decodedTarget, variables: PathVariables, spaced: true},
	"host":       {read: (*nginxlog.Line).Host, variables: nginxlog.HostVariables},
	"referer":    {read: variable("http_referer"), variables: []string{"http_referer"}},
	"user_agent": {read: variable("http_user_agent"), variables: []string{"http_user_agent"}, spaced: true, only: parse.Access},
	"message":    {read: variable("message"), spaced: true, only: parse.Error},
	"zone":       {read: variable("zone"), only: parse.Error},
}

func fieldNamed(key string) (f field, known bool) {
	if name, isVariable := strings.CutPrefix(key, "$"); isVariable {
		return field{read: variable(name), variables: []string{name}, spaced: name == "request", only: parse.Access}, true
	}
	f, known = fields[key]
	return f, known
}

// HoldsPatterns reports whether a filter's key takes text in which a # can stand.
func HoldsPatterns(key string) bool {
	f, _ := fieldNamed(strings.TrimPrefix(key, "not_"))
	return f.spaced || strings.HasSuffix(key, ".regex")
}

func variable(name string) func(*nginxlog.Line) []byte {
	return func(line *nginxlog.Line) []byte { return line.Variable(name) }
}

func decodedTarget(line *nginxlog.Line) []byte { return percent.DecodeQuery(line.Target()) }
