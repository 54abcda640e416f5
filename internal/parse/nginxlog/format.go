// Package nginxlog reads nginx's access and error log lines without allocating.
//
// An access format is compiled so that text which a client controls cannot move a field:
// a field ends only at a byte that it cannot contain, or is found from the other side.
// Where a format leaves that open, a line that could be read in two ways is refused.
package nginxlog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const combined = `$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"`

// A preset's second format is for a program that writes two.
type preset struct{ name, format, second string }

var presets = []preset{
	{name: "combined", format: combined},
	{name: "main", format: combined + ` "$http_x_forwarded_for"`},
	{name: "ingress-nginx", format: combined + ` $request_length $request_time [$proxy_upstream_name] [$proxy_alternative_upstream_name]` +
		` $upstream_addr $upstream_response_length $upstream_response_time $upstream_status $req_id`},
	{
		name: "nginx-proxy-manager",
		format: `[$time_local] $upstream_cache_status $upstream_status $status - $request_method $scheme $host "$request_uri"` +
			` [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] [Sent-to $server] "$http_user_agent" "$http_referer"`,
		second: `[$time_local] $status - $request_method $scheme $host "$request_uri"` +
			` [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] "$http_user_agent" "$http_referer"`,
	},
}

// A Format reads the lines of one log_format. It is safe for concurrent use.
type Format struct {
	source string
	layout *layout
	// These are tried after layout. Only Default has withHost, and only a preset has second.
	withHost, second *layout
}

// Default reads combined, with or without a virtual host in front and further fields behind.
var Default = &Format{source: "default", layout: openEnded(combined), withHost: openEnded("$host " + combined)}

func openEnded(format string) *layout {
	l := builtIn(format)
	l.openEnd = true
	return l
}

func builtIn(format string) *layout {
	l, err := compileLayout(format, false)
	if err != nil {
		panic(err)
	}
	return l
}

func (p preset) compile() *Format {
	f := &Format{source: p.name, layout: builtIn(p.format)}
	if p.second != "" {
		f.second = builtIn(p.second)
	}
	return f
}

// Compile takes a preset's name, or a log_format as it is written in nginx.conf.
func Compile(source string) (*Format, error) {
	source = strings.TrimSpace(trailingComment.ReplaceAllString(source, ""))
	if source == "" || strings.EqualFold(source, Default.source) {
		return Default, nil
	}
	if i := slices.IndexFunc(presets, func(p preset) bool { return strings.EqualFold(p.name, source) }); i >= 0 {
		return presets[i].compile(), nil
	}
	text, json, err := expand(source)
	if err != nil {
		return nil, err
	}
	l, err := compileLayout(text, json)
	if err != nil {
		return nil, err
	}
	return &Format{source: source, layout: l}, nil
}

// String is the format as it was given.
func (f *Format) String() string { return f.source }

// Has reports whether the format can log a variable, named without its dollar sign.
func (f *Format) Has(variable string) bool {
	_, has := cmp.Or(f.withHost, f.layout).slots[variable]
	return has
}

// HasTime reports whether the lines carry a time stamp.
func (f *Format) HasTime() bool { return f.layout.time >= 0 }

// Exposed reports whether a variable stands between two others that hold client text, or beside
// one, with nothing to part them that a client cannot write. A client can then make it unreadable.
func (f *Format) Exposed(variable string) bool {
	slot, has := f.layout.slots[variable]
	return has && f.layout.ambiguous[slot] != nil
}

var (
	// A # that a variable or a quote follows may be text of the format.
	trailingComment  = regexp.MustCompile(`\s+#[^$'"\n]*$`)
	directivePattern = regexp.MustCompile(`^(?i)(?:log_format\s+\S+\s+|[\w-]+\s+(escape=|['"]))`)
	escapePattern    = regexp.MustCompile(`^(?i)escape=(\w+)\s+`)
	piecePattern     = regexp.MustCompile(`^(?s)(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")(?:\s*;\s*(?:#[^\n]*)?$|(?:\s+#[^\n]*)*\s+|$)`)
	nginxEscapes     = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")
)

// expand returns the bare text of a format, and whether its values are escaped for JSON.
func expand(source string) (text string, json bool, err error) {
	if !strings.Contains(source, "$") {
		return "", false, fmt.Errorf("%q is no preset (%s): paste the log_format's text from nginx.conf", source, presetNames())
	}
	if m := directivePattern.FindStringSubmatch(source); m != nil {
		source = source[len(m[0])-len(m[1]):]
	}
	if m := escapePattern.FindStringSubmatch(source); m != nil {
		json = strings.EqualFold(m[1], "json")
		source = source[len(m[0]):]
		if !json && !strings.EqualFold(m[1], "default") {
			return "", false, fmt.Errorf("with escape=%s a client can write whole false lines: log with escape=json or escape=default", m[1])
		}
	}
	var joined strings.Builder
	for rest := source; rest != ""; {
		m := piecePattern.FindStringSubmatch(rest)
		if m == nil && source[0] == '\'' {
			return "", false, errors.New("a quote is not closed, or text stands outside the quoted pieces: copy the log_format as it is in nginx.conf")
		}
		if m == nil {
			return nginxEscapes.Replace(source), json, nil
		}
		joined.WriteString(nginxEscapes.Replace(m[1] + m[2]))
		rest = rest[len(m[0]):]
	}
	return joined.String(), json, nil
}

func presetNames() string {
	names := make([]string, len(presets))
	for i, p := range presets {
		names[i] = p.name
	}
	return strings.Join(names, ", ")
}

// Suggest says which logformat would read a line that was not understood.
func Suggest(raw []byte) string {
	var line Line
	if ParseError(raw, &line) == nil {
		return "this is a line of nginx's error log, which needs a filter with a message key"
	}
	for _, p := range presets {
		if p.compile().Parse(raw, &line) == nil {
			return "try logformat = " + p.name
		}
	}
	switch {
	case Default.Parse(raw, &line) == nil:
		return "try logformat = default"
	case len(raw) > 0 && raw[0] == '{':
		return "try logformat = escape=json '{...}', with the text of the log_format in nginx.conf"
	}
	return "run edgeban init --update, or set logformat to the text of the log_format in nginx.conf"
}
