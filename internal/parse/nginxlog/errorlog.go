package nginxlog

import (
	"bytes"
	"slices"
)

const errorTimeLayout = "2006/01/02 15:04:05"

// ParseError reads an error log line, without its line ending, into line:
//
//	2026/01/02 15:04:05 [error] 7#7: *1 message, client: ADDR, server: NAME, request: "…", host: "…"
//
// nginx escapes nothing here, so a client can plant a whole line. Nothing in it can be believed alone.
func ParseError(raw []byte, line *Line) error {
	if !hasAt(raw, len(errorTimeLayout), " [") || raw[4] != '/' {
		return ErrMismatch
	}
	header, text, found := bytes.Cut(raw[len(errorTimeLayout):], []byte(": "))
	if !found || !isErrorHeader(header) {
		return ErrMismatch
	}
	if len(text) > 0 && text[0] == '*' {
		_, text, _ = bytes.Cut(text, []byte(" "))
	}
	line.Raw = raw
	line.IsError = true
	line.Status = 0
	line.hasPath = false
	// The first mention is nginx's own; a Referer can add another.
	line.message, line.context, _ = bytes.Cut(text, []byte(", client: "))
	line.addr, _, _ = bytes.Cut(line.context, []byte(","))
	return line.setTime(raw[:len(errorTimeLayout)], "")
}

// isErrorHeader takes " [error] 7#7". Other programs date their lines as nginx does, and go on with client text.
func isErrorHeader(header []byte) bool {
	level, ids, _ := bytes.Cut(header[len(" ["):], []byte("] "))
	process, thread, _ := bytes.Cut(ids, []byte("#"))
	switch string(level) {
	case "debug", "info", "notice", "warn", "error", "crit", "alert", "emerg":
		return isNumber(process) && isNumber(thread)
	}
	return false
}

func isNumber(text []byte) bool {
	return len(text) > 0 && !slices.ContainsFunc(text, func(b byte) bool { return b < '0' || b > '9' })
}

// BeginsWithOtherText reports whether the first line of a log is none of nginx's.
func BeginsWithOtherText(formats []*Format, head []byte) bool {
	var line Line
	for raw := range Lines(head) {
		return ParseError(raw, &line) != nil && ParseAccess(formats, raw, &line) != nil
	}
	return false
}

// IsErrorLine reports whether a line begins as those of an error log do.
func IsErrorLine(raw []byte) bool {
	if !hasAt(raw, len(errorTimeLayout), " [") {
		return false
	}
	var line Line
	return ParseError(raw, &line) == nil
}

// HoldsErrorLine reports whether any of the lines in text is an error log line. An access log
// never holds one, since it escapes line breaks; an error log can hold false access lines.
func HoldsErrorLine(text []byte) bool {
	var line Line
	for raw := range Lines(text) {
		if ParseError(raw, &line) == nil {
			return true
		}
	}
	return false
}

// Limit returns the zone of an error line by limit_req or limit_conn, and whether the request was refused.
// Other messages can hold a client's text, and so name no zone.
func (l *Line) Limit() (zone []byte, refused bool) {
	limiting := hasAt(l.message, 0, "limiting ")
	if !limiting && !hasAt(l.message, 0, "delaying request") {
		return nil, false
	}
	return l.errorVariable("zone"), limiting && !bytes.Contains(l.message, []byte(", dry run,"))
}

func (l *Line) errorVariable(name string) []byte {
	switch name {
	case "message":
		return l.message
	case "zone":
		return between(l.message, ` zone "`, `"`)
	case "server_name":
		return between(l.context, `, server: `, `,`)
	case "request":
		return between(l.context, `, request: "`, `"`)
	case "host":
		return between(l.context, `, host: "`, `"`)
	case "http_referer":
		return between(l.context, `, referrer: "`, `"`)
	}
	return nil
}

func between(text []byte, opening, closing string) []byte {
	_, text, _ = bytes.Cut(text, []byte(opening))
	text, _, _ = bytes.Cut(text, []byte(closing))
	return text
}
