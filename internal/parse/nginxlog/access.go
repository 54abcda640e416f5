package nginxlog

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"time"
)

var (
	// ErrMismatch says that a line does not have the expected shape.
	ErrMismatch = errors.New("the line does not fit the format")
	// ErrAmbiguous says that client text makes a line readable in two ways.
	ErrAmbiguous = errors.New("the line can be read in two ways")
)

const (
	timeLocalLayout = "02/Jan/2006:15:04:05 -0700"
	timeISOLayout   = "2006-01-02T15:04:05-07:00"
)

// Parse reads an access log line, without its line ending, into line.
func (f *Format) Parse(raw []byte, line *Line) error {
	err := f.layout.parse(raw, line)
	if err != nil && f.second != nil {
		return f.second.parse(raw, line)
	}
	if f.withHost == nil {
		return err
	}
	hosted := err != nil
	if hosted {
		if err := f.withHost.parse(raw, line); err != nil {
			return err
		}
	}
	return line.settleHost(hosted)
}

var addressInUser = regexp.MustCompile(`(?:^| )[0-9A-Fa-f]*[.:][0-9A-Fa-f.:]+ - `)

// settleHost guards the default format, which cannot know what stands in front of the address.
// Where that is a raw Host header, "x 192.0.2.1 - a" makes the true address look like part of the
// user name. Such a line is believed only if the file has shown no hosts, or the host has a port.
func (l *Line) settleHost(hosted bool) error {
	user := l.spanText(l.layout.addr + 1)
	if len(user) < len("::1 - ") || !addressInUser.Match(user) {
		l.fileHasHosts = hosted
		return nil
	}
	if hosted && bytes.IndexByte(l.spanText(0), ':') >= 0 || !hosted && !l.fileHasHosts {
		return nil
	}
	return ErrAmbiguous
}

func (l *layout) parse(raw []byte, line *Line) error {
	if len(line.spans) < len(l.ambiguous) {
		line.spans = make([]span, len(l.ambiguous))
	}
	line.Raw = raw
	line.IsError = false
	line.layout = l
	line.hasPath = false
	if l.lead != "" && !hasAt(raw, 0, l.lead) {
		return ErrMismatch
	}
	at, spans := len(l.lead), line.spans
	for i := range l.groups {
		g := &l.groups[i]
		end := at + g.first.width
		switch g.ending {
		case afterRun:
			end += g.first.chars.run(raw[at:])
		case atStop:
			end += bytes.IndexByte(raw[at:], g.stop)
			if end < at {
				return ErrMismatch
			}
		case elsewhere:
			end = g.end(raw, at)
			if end < 0 {
				return ErrMismatch
			}
		}
		if !g.after.isAt(raw, end) {
			return ErrMismatch
		}
		if g.whole {
			spans[g.first.slot] = span{at, end}
		} else if !g.split(raw, at, end, spans) {
			return ErrMismatch
		}
		at = end + len(g.after.text)
	}
	// nginx escapes a CR, so one among further fields means that lines have run together.
	if at < len(raw) && (!l.openEnd || bytes.IndexByte(raw[at:], '\r') >= 0) {
		return ErrMismatch
	}
	return line.readEssentials()
}

// end finds the end of the line, or a quote that is not escaped, or returns -1.
func (g *group) end(raw []byte, start int) int {
	if g.stop == 0 {
		return len(raw)
	}
	for from := start; ; {
		i := bytes.IndexByte(raw[from:], g.stop)
		if i < 0 {
			return -1
		}
		if end := from + i; !escaped(raw[start:end]) {
			return end
		}
		from += i + 1
	}
}

// escaped reports whether the byte after text is escaped by a backslash.
func escaped(text []byte) bool {
	odd := false
	for i := len(text) - 1; i >= 0 && text[i] == '\\'; i-- {
		odd = !odd
	}
	return odd
}

// split finds the variables of a group within raw[start:end], from the right.
func (g *group) split(raw []byte, start, end int, spans []span) bool {
	end -= len(g.suffix.text)
	if end < start || !g.suffix.isAt(raw, end) {
		return false
	}
	for i := range g.backward {
		v := &g.backward[i]
		from := end - v.width
		for v.width == 0 && from > start && v.chars.holds[raw[from-1]] {
			from--
		}
		spans[v.slot] = span{from, end}
		end = from - len(v.after.text)
		if end < start || !v.after.isAt(raw, end) {
			return false
		}
	}
	spans[g.first.slot] = span{start, end}
	return g.ambiguous != nil || g.first.chars.holdsAll(raw[start:end])
}

// readEssentials checks the address, and reads the status and the time.
func (l *Line) readEssentials() (err error) {
	l.addr, err = l.field(l.layout.addr)
	if err != nil {
		return err
	}
	if len(l.addr) < len("::") {
		return ErrMismatch
	}
	l.Status = 0
	if l.layout.status >= 0 {
		status, err := l.field(l.layout.status)
		if err != nil {
			return err
		}
		for _, digit := range status {
			digit -= '0'
			if digit > 9 {
				return ErrMismatch
			}
			l.Status = l.Status*10 + int(digit)
		}
	}
	if l.layout.time < 0 {
		l.Time = time.Time{}
		l.stamp = l.stamp[:0]
		return nil
	}
	stamp, err := l.field(l.layout.time)
	if err != nil {
		return err
	}
	return l.setTime(stamp, l.layout.timeVariable)
}

// setTime parses a stamp only if it differs from the previous line's.
func (l *Line) setTime(stamp []byte, variable string) (err error) {
	if len(stamp) > 0 && bytes.Equal(stamp, l.stamp) {
		return nil
	}
	l.stamp = l.stamp[:0]
	switch variable {
	case "time_local":
		l.Time, err = time.Parse(timeLocalLayout, view(stamp))
	case "time_iso8601":
		l.Time, err = time.Parse(time.RFC3339, view(stamp))
	case "msec":
		var seconds float64
		seconds, err = strconv.ParseFloat(view(stamp), 64)
		l.Time = time.UnixMilli(int64(seconds*1000 + 0.5))
	default:
		l.Time, err = time.Parse(errorTimeLayout, view(stamp))
	}
	// The bounds keep every time within what nanoseconds since 1970 can hold, with a ban added.
	if err != nil || l.Time.Unix() < 0 || l.Time.Unix() > 1<<32 {
		return ErrMismatch
	}
	l.stamp = append(l.stamp, stamp...)
	return nil
}

// ParseAccess reads a line in the first of formats that fits it. If a later one finds another client
// or status in it, the line is ambiguous: its client could otherwise choose the format that it is read in.
func ParseAccess(formats []*Format, raw []byte, line *Line) error {
	for i, format := range formats {
		err := format.Parse(raw, line)
		if err == nil && i+1 < len(formats) && line.readsOtherwise(formats[i+1:]) {
			return ErrAmbiguous
		}
		if err != ErrMismatch { //nolint:errorlint // never wrapped, and this is the hot path
			return err
		}
	}
	return ErrMismatch
}

func (l *Line) readsOtherwise(formats []*Format) bool {
	if l.other == nil {
		l.other = new(Line)
	}
	for _, format := range formats {
		if format.Parse(l.Raw, l.other) != nil {
			continue
		}
		otherStatus := l.Status != 0 && l.other.Status != 0 && l.Status != l.other.Status
		if otherStatus || !bytes.Equal(l.addr, l.other.addr) {
			return true
		}
	}
	return false
}
