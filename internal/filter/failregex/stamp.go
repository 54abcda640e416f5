package failregex

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// A Stamp is the date of a line, with as much as the line says.
type Stamp struct {
	// From and To are the span that is cut out. They are equal if there is no date.
	From, To int

	year, month, day, hour, minute, second int
	zone                                   *time.Location
	exact                                  time.Time
}

// findStamp takes the date that begins first, and of those the longest.
func findStamp(patterns []datePattern, line []byte) Stamp {
	var best []int
	var names []string
	for _, p := range patterns {
		m := p.FindSubmatchIndex(line)
		if m == nil || m[2] < 0 || p.bounded && (withinWord(line, m[2]) || withinWord(line, m[3])) {
			continue
		}
		if best == nil || m[2] < m[3] && (m[2] < best[2] || m[2] == best[2] && m[3] > best[3] || best[2] == best[3]) {
			best = m
			names = p.SubexpNames()
		}
		if best[2] == 0 && best[3] > 0 {
			break // the others would have to begin with the same date
		}
	}
	if best == nil {
		return Stamp{}
	}
	return readStamp(line, best, names)
}

func readStamp(line []byte, match []int, names []string) Stamp {
	s := Stamp{From: match[2], To: match[3]}
	var meridiem []byte
	for i, name := range names {
		switch {
		case name == "" || match[2*i] < 0:
		case name == "p":
			meridiem = line[match[2*i]:match[2*i+1]]
		default:
			s.set(name, string(line[match[2*i]:match[2*i+1]]))
		}
	}
	if len(meridiem) > 0 {
		s.hour %= 12
	}
	if bytes.EqualFold(meridiem, []byte("pm")) {
		s.hour += 12
	}
	return s
}

func withinWord(line []byte, at int) bool {
	inWord := func(b byte) bool { return unicode.IsLetter(rune(b)) || unicode.IsDigit(rune(b)) }
	return at > 0 && at < len(line) && inWord(line[at-1]) && inWord(line[at])
}

var months = strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")

func (s *Stamp) set(name, text string) {
	switch name {
	case "b":
		s.month = slices.IndexFunc(months, func(month string) bool { return strings.EqualFold(month, text) }) + 1
	case "tai":
		seconds, _ := strconv.ParseInt(text, 16, 64)
		s.exact = time.Unix(seconds, 0)
	case "z":
		s.zone = parseOffset(strings.Clone(text))
	default:
		n, _ := strconv.Atoi(strings.TrimSpace(text))
		s.setNumber(name, n)
	}
}

func (s *Stamp) setNumber(name string, n int) {
	switch name {
	case "Y":
		s.year = n
	case "y":
		s.year = 2000 + n
	case "m":
		s.month = n
	case "d":
		s.day = n
	case "H":
		s.hour = n
	case "M":
		s.minute = n
	case "S":
		s.second = n
	case "epoch":
		s.exact = time.Unix(int64(n), 0)
	}
}

// parseOffset knows no abbreviation but UTC's, since the others are ambiguous.
func parseOffset(text string) *time.Location {
	if text == "UTC" || text == "GMT" {
		return time.UTC
	}
	for _, layout := range []string{"Z0700", "Z07:00", "Z07"} {
		if t, err := time.Parse(layout, text); err == nil {
			_, seconds := t.Zone()
			return time.FixedZone("", seconds)
		}
	}
	return nil
}

// Zoned reports whether the stamp names a moment, whatever the zone of the host.
func (s Stamp) Zoned() bool { return s.zone != nil || !s.exact.IsZero() }

// Time fills what the stamp leaves out from zone, and from the recent past. It is zero without a usable date.
func (s Stamp) Time(zone *time.Location, now time.Time) time.Time {
	t := s.exact
	if t.IsZero() && s.From < s.To {
		zone = cmp.Or(s.zone, zone)
		year, month, day := now.In(zone).Date()
		t = time.Date(cmp.Or(s.year, year), cmp.Or(time.Month(s.month), month), cmp.Or(s.day, day), s.hour, s.minute, s.second, 0, zone)
		if s.day == 0 && t.Sub(now) > time.Hour {
			t = t.AddDate(0, 0, -1)
		} else if s.year == 0 && t.Sub(now) > 24*time.Hour {
			t = t.AddDate(-1, 0, 0)
		}
	}
	if t.Unix() < 0 || t.Unix() > 1<<32 {
		return time.Time{}
	}
	return t
}

// StampOf takes a date that was read elsewhere. Unless it is zoned, only the reading of its clock counts, and the year 0 means none.
func StampOf(t time.Time, zoned bool) Stamp {
	switch {
	case t.IsZero():
		return Stamp{}
	case zoned:
		return Stamp{exact: t}
	}
	return Stamp{To: 1, year: t.Year(), month: int(t.Month()), day: t.Day(), hour: t.Hour(), minute: t.Minute(), second: t.Second()}
}
