package wrapper

import (
	"bytes"
	"fmt"
	"regexp"
	"time"

	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// rfc5424 takes what follows the priority: version, time, host, program, process, message id, structured data and text.
var rfc5424 = regexp.MustCompile(`^1 (\S+) (\S+) (\S+) (\S+) \S+ (?:-|(?:\[(?:[^\]"]|"(?:\\.|[^"\\])*")*\])+)(?: \x{FEFF}?|$)`)

// cutSyslog reads a datagram, or a line as syslog daemons write it to files: without the priority, and with either kind of date.
func (u *Unwrapper) cutSyslog(raw []byte, line *Line) error {
	rest, hasPriority := cutPriority(raw)
	if hasPriority && bytes.HasPrefix(rest, []byte("1 ")) {
		return cutRFC5424(rest, line)
	}
	rest, dated := u.cutDate(rest, line)
	if !dated && !hasPriority {
		return ErrMismatch
	}
	return cutTag(rest, line)
}

// cutJournal reads "TIME stdout host program[pid]: text".
func cutJournal(raw []byte, line *Line) error {
	tagged, err := cutTimeAndStream(raw, line)
	if err != nil {
		return err
	}
	return cutTag(tagged, line)
}

func cutPriority(raw []byte) (rest []byte, found bool) {
	end := bytes.IndexByte(raw[:min(len(raw), len("<191>"))], '>')
	if end < len("<0") || raw[0] != '<' {
		return raw, false
	}
	return raw[end+1:], true
}

func (u *Unwrapper) cutDate(raw []byte, line *Line) (rest []byte, found bool) {
	if len(raw) > 0 && raw[0] <= '9' {
		stamp, rest, _ := bytes.Cut(raw, space)
		at, err := time.Parse(time.RFC3339, string(stamp))
		if err != nil { // as journalctl's short-iso has it
			at, err = time.Parse("2006-01-02T15:04:05Z0700", string(stamp))
		}
		if err != nil {
			return raw, false
		}
		line.Time = at
		line.Zoned = true
		return rest, true
	}
	if len(raw) <= len(time.Stamp) {
		return raw, false
	}
	if stamp := raw[:len(time.Stamp)]; string(stamp) != u.lastStamp {
		at, err := time.Parse(time.Stamp, string(stamp))
		if err != nil {
			return raw, false
		}
		u.lastStamp, u.lastTime = string(stamp), at
	}
	line.Time = u.lastTime
	_, rest, _ = bytes.Cut(raw[len(time.Stamp):], space) // behind any fraction of a second
	return rest, true
}

// cutTag takes "program[pid]: text", with or without a host in front.
func cutTag(tagged []byte, line *Line) error {
	tag, text, _ := bytes.Cut(tagged, space)
	if !bytes.HasSuffix(tag, []byte(":")) {
		tag, text, _ = bytes.Cut(text, space)
	}
	tag, found := bytes.CutSuffix(tag, []byte(":"))
	if !found {
		return ErrMismatch
	}
	line.Tagged = tagged
	line.Text = text
	line.Program, line.PID, _ = bytes.Cut(bytes.TrimSuffix(tag, []byte("]")), []byte("["))
	if nginxlog.IsErrorLine(text) {
		line.Stream = Errors
	}
	return nil
}

func cutRFC5424(raw []byte, line *Line) error {
	header := rfc5424.FindSubmatch(raw)
	if header == nil {
		return ErrMismatch
	}
	line.Zoned = line.Time.UnmarshalText(header[1]) == nil
	host, tag := header[2], header[3]
	if process := header[4]; string(process) != "-" {
		tag = fmt.Appendf(nil, "%s[%s]", tag, process)
	}
	return cutTag(fmt.Appendf(nil, "%s %s: %s", host, tag, raw[len(header[0]):]), line)
}
