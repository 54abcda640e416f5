package nginxlog

import (
	"regexp"
	"strings"
)

// A charSet is the bytes that a variable can hold once nginx has escaped it.
type charSet struct {
	holds   [256]bool
	pattern string // the same, as a regexp class
	// wide sets are not worth checking a value against.
	wide bool
}

func newCharSet(pattern string, open bool) *charSet {
	a := &charSet{pattern: pattern, wide: open}
	class := regexp.MustCompile(pattern)
	for b := range a.holds {
		a.holds[b] = class.Match([]byte{byte(b)})
	}
	return a
}

func (a *charSet) holdsAll(value []byte) bool {
	return a.wide || a.run(value) == len(value)
}

// run is the length of the longest prefix of text within the set. Inlined, its loop would have no registers left.
//
//go:noinline
func (a *charSet) run(text []byte) int {
	for i, b := range text {
		if !a.holds[b] {
			return i
		}
	}
	return len(text)
}

var (
	digits     = newCharSet(`[0-9]`, false)
	number     = newCharSet(`[0-9.-]`, false)
	numberList = newCharSet(`[0-9.,: -]`, false) // one entry for each upstream tried
	word       = newCharSet(`[0-9A-Za-z_.-]`, false)
	address    = newCharSet(`[0-9A-Fa-f.:unix]`, false) // or "unix:"
	optional   = newCharSet(`[0-9A-Fa-f.:unix-]`, false)
	localTime  = newCharSet(`[0-9A-Za-z/: +-]`, true)
	isoTime    = newCharSet(`[0-9T:+-]`, true)
	// nginx refuses a Host with a space since 1.21.1.
	hostName = newCharSet(`[^\x00-\x20"]`, true)
	// Both kinds of escaping hide control characters and bare quotes.
	anyText = newCharSet(`[^\x00-\x1f"]`, true)
)

// A variable is one $name of a format, with the literal text that follows it.
type variable struct {
	slot  int
	chars *charSet
	width int // 0 if it varies
	after literal
}

// describe returns what nginx can write for a variable. An unknown one may be any client text.
func describe(name string) (a *charSet, width int) {
	switch name {
	case "status":
		return digits, 3
	case "time_local":
		return localTime, len(timeLocalLayout)
	case "time_iso8601":
		return isoTime, len(timeISOLayout)
	case "remote_addr":
		return address, 0
	case "realip_remote_addr", "server_addr", "proxy_protocol_addr", "proxy_protocol_server_addr":
		return optional, 0
	case "body_bytes_sent", "bytes_sent", "request_length", "request_time", "msec", "gzip_ratio", "pid",
		"connection", "connection_requests", "connection_time",
		"remote_port", "realip_remote_port", "server_port", "proxy_protocol_port", "proxy_protocol_server_port":
		return number, 0
	case "request_method", "scheme", "https", "http2", "http3", "pipe", "request_id", "request_completion", "hostname", "nginx_version",
		"limit_req_status", "limit_conn_status", "upstream_cache_status", "ssl_protocol", "ssl_cipher", "ssl_session_reused":
		return word, 0
	case "host", "server_name":
		return hostName, 0
	case "upstream_status", "upstream_connect_time", "upstream_header_time", "upstream_response_time",
		"upstream_response_length", "upstream_bytes_received", "upstream_bytes_sent":
		return numberList, 0
	}
	return anyText, 0
}

// HeaderVariable is the name under which nginx logs a request header.
func HeaderVariable(header string) string {
	return "http_" + strings.ReplaceAll(strings.ToLower(header), "-", "_")
}
