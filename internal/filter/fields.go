package filter

import (
	"bytes"
	"encoding/hex"
	"strings"

	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// A field is a part of a line, and the variables of which an access format must have one to supply it.
type field struct {
	read      func(*nginxlog.Line) []byte
	variables []string
	// spaced values may hold spaces and commas, and so stand one on a line.
	spaced bool
	// only is the one kind of log that has the field, if the other has not.
	only nginxlog.Kind
}

// PathVariables are those from which a request's path can be read.
var PathVariables = []string{"request", "request_uri", "uri"}

var fields = map[string]field{
	"method":     {read: (*nginxlog.Line).Method, variables: []string{"request", "request_method"}},
	"path":       {read: (*nginxlog.Line).Path, variables: PathVariables},
	"target":     {read: decodedTarget, variables: PathVariables, spaced: true},
	"host":       {read: host, variables: hostVariables},
	"referer":    {read: variable("http_referer"), variables: []string{"http_referer"}},
	"user_agent": {read: variable("http_user_agent"), variables: []string{"http_user_agent"}, spaced: true, only: nginxlog.Access},
	"message":    {read: variable("message"), spaced: true, only: nginxlog.Error},
	"zone":       {read: variable("zone"), only: nginxlog.Error},
}

func fieldNamed(key string) (f field, known bool) {
	if name, isVariable := strings.CutPrefix(key, "$"); isVariable {
		return field{read: variable(name), variables: []string{name}, spaced: name == "request", only: nginxlog.Access}, true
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

var hostVariables = []string{"host", "http_host", "server_name"}

// host has no port and no final dot.
func host(line *nginxlog.Line) (name []byte) {
	for _, v := range hostVariables {
		name = line.Variable(v)
		if len(name) > 0 {
			break
		}
	}
	if colon := bytes.LastIndexByte(name, ':'); colon > bytes.LastIndexByte(name, ']') {
		name = name[:colon]
	}
	return bytes.TrimSuffix(name, []byte("."))
}

// decodedTarget leaves an invalid escape as it stands, where url.QueryUnescape would give up on all of it.
func decodedTarget(line *nginxlog.Line) []byte {
	target := line.Target()
	if !bytes.ContainsAny(target, "%+") {
		return target
	}
	decoded := make([]byte, 0, len(target))
	for i := 0; i < len(target); i++ {
		c := [1]byte{target[i]}
		if c[0] == '+' {
			c[0] = ' '
		} else if c[0] == '%' && i+2 < len(target) {
			if _, err := hex.Decode(c[:], target[i+1:i+3]); err == nil {
				i += 2
			}
		}
		decoded = append(decoded, c[0])
	}
	return decoded
}
