package nginxlog

import (
	"bytes"
	"net/netip"
	"strconv"
	"time"
	"unsafe"

	"github.com/edgeban/edgeban/limiter/pathmatch"
)

// AnswersPath is where the shipped snippets log edgeban's own answers, to keep them from the jails.
const AnswersPath = "/var/log/nginx/edgeban.log"

// A Line is the line parsed last. Use one Line for each file, since it keeps buffers and what it
// learned of the file. What its methods return is valid until the next parse.
type Line struct {
	Raw []byte
	// IsError tells a line of the error log from one of an access log.
	IsError bool
	Status  int // 0 if not logged
	// Time is zero if not logged. An error line has no zone and is read as UTC: see TimeIn.
	Time time.Time

	addr             []byte
	message, context []byte // the halves of an error line
	layout           *layout
	spans            []span

	stamp, unescaped, path []byte
	hasPath                bool
	fileHasHosts           bool
	// other is room for reading the line in another format.
	other *Line
}

type span struct{ from, to int }

// Addr is the logged address. It is not valid for a Unix socket, or an error line about no client.
func (l *Line) Addr() netip.Addr {
	addr, _ := netip.ParseAddr(view(l.addr))
	return addr
}

// AddrText is the address as it is logged.
func (l *Line) AddrText() []byte { return l.addr }

// OverUnixSocket reports whether the peer has no address because it is a local proxy.
func (l *Line) OverUnixSocket() bool { return string(l.addr) == "unix:" }

// OverNAT64 reports whether the peer is an IPv4 client that came through a translator.
func (l *Line) OverNAT64() bool { return hasAt(l.addr, 0, "64:ff9b::") }

// TimeIn is the line's time, with zone standing in if the stamp has none.
func (l *Line) TimeIn(zone *time.Location) time.Time {
	if !l.IsError {
		return l.Time
	}
	year, month, day := l.Time.Date()
	hour, minute, second := l.Time.Clock()
	return time.Date(year, month, day, hour, minute, second, 0, zone)
}

// Variable is the unescaped value of a variable, named without its dollar sign. It is empty if the
// variable is unset, not logged or ambiguous, and is valid only until the next call.
func (l *Line) Variable(name string) []byte {
	if l.IsError {
		return l.errorVariable(name)
	}
	slot, has := l.layout.slots[name]
	if !has {
		return nil
	}
	return l.valueAt(slot)
}

// request is $request. An access line's needs no search by name, since most filters read it.
func (l *Line) request() []byte {
	switch {
	case l.IsError:
		return l.errorVariable("request")
	case l.layout.request < 0:
		return nil
	}
	return l.valueAt(l.layout.request)
}

func (l *Line) valueAt(slot int) []byte {
	value, _ := l.field(slot)
	if !l.layout.json && string(value) == "-" {
		return nil
	}
	return l.unescape(value)
}

// Logs reports whether the line's format has a variable.
func (l *Line) Logs(name string) bool {
	if l.IsError {
		return false
	}
	_, has := l.layout.slots[name]
	return has
}

// StampSpan is where the line's date stands. Both are zero if it has none, or only $msec.
func (l *Line) StampSpan() (from, to int) {
	switch {
	case l.IsError:
		return 0, len(errorTimeLayout)
	case l.layout.time < 0 || l.layout.timeVariable == "msec" || l.layout.ambiguous[l.layout.time] != nil:
		return 0, 0
	}
	return l.spans[l.layout.time].from, l.spans[l.layout.time].to
}

// Method is the request's method. It prefers $request, since an error_page turns $request_method into GET.
func (l *Line) Method() []byte {
	if method, _, _ := bytes.Cut(l.request(), []byte(" ")); len(method) > 0 {
		return method
	}
	return l.Variable("request_method")
}

// HostVariables are those from which a request's host can be read.
var HostVariables = []string{"host", "http_host", "server_name"}

// Host has no port and no final dot.
func (l *Line) Host() (name []byte) {
	for _, v := range HostVariables {
		name = l.Variable(v)
		if len(name) > 0 {
			break
		}
	}
	if colon := bytes.LastIndexByte(name, ':'); colon > bytes.LastIndexByte(name, ']') {
		name = name[:colon]
	}
	return bytes.TrimSuffix(name, []byte("."))
}

// OverHTTP10 reports whether the request came in HTTP/1.0, which nginx speaks when it passes one on.
func (l *Line) OverHTTP10() bool {
	slot := l.layout.protocol
	if slot < 0 {
		return false
	}
	text, _ := l.field(slot)
	return bytes.HasSuffix(text, []byte("HTTP/1.0"))
}

// Target is the request's path and query, as the client wrote them.
func (l *Line) Target() []byte {
	if l.IsError || l.layout.hasURI {
		if target := l.Variable("request_uri"); len(target) > 0 {
			return target
		}
	}
	if _, target, found := bytes.Cut(l.request(), []byte(" ")); found {
		if end := bytes.LastIndex(target, []byte(" HTTP/")); end >= 0 {
			target = target[:end]
		}
		return bytes.Trim(target, " ")
	}
	return l.Variable("uri")
}

// Path is the request's path in normal form, or empty if the line has none.
func (l *Line) Path() []byte {
	if !l.hasPath {
		l.path, l.hasPath = l.path[:0], true
		if target := l.Target(); len(target) > 0 {
			l.path = pathmatch.AppendNormal(l.path, target)
		}
	}
	return l.path
}

// Duration is how long the request took, or zero if that is not logged.
func (l *Line) Duration() time.Duration {
	seconds, _ := strconv.ParseFloat(view(l.Variable("request_time")), 64)
	return time.Duration(seconds * float64(time.Second))
}

func (l *Line) spanText(slot int) []byte { return l.Raw[l.spans[slot].from:l.spans[slot].to] }

func (l *Line) field(slot int) ([]byte, error) {
	if t := l.layout.ambiguous[slot]; t != nil {
		return t.find(l.spanText(t.firstSlot), slot)
	}
	return l.spanText(slot), nil
}

func (l *Line) unescape(value []byte) []byte {
	if bytes.IndexByte(value, '\\') < 0 {
		return value
	}
	l.unescaped = l.unescaped[:0]
	for rest := view(value); rest != ""; {
		b, tail := rest[0], rest[1:]
		// nginx writes only single bytes as escapes, in either mode.
		if r, _, after, err := strconv.UnquoteChar(rest, '"'); b == '\\' && err == nil {
			b = byte(r)
			tail = after
		}
		l.unescaped = append(l.unescaped, b)
		rest = tail
	}
	return l.unescaped
}

// view spares the copy that parsing functions cause by keeping their input in errors.
// Those errors must be dropped.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
