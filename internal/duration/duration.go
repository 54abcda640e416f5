// Package duration reads and writes lengths of time as fail2ban does.
package duration

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/detector"
)

// Day is 24 hours, whatever the clocks do.
const Day = 24 * time.Hour

const year = 365*Day + 6*time.Hour

// units are fail2ban's, in any letter case: 1M is a minute.
var units = []struct {
	names  *regexp.Regexp
	length time.Duration
}{
	{regexp.MustCompile(`^ms$`), time.Millisecond},
	{regexp.MustCompile(`^(|ss?|se(c(ond)?s?)?)$`), time.Second},
	{regexp.MustCompile(`^(mm?|mi(n(ute)?s?)?)$`), time.Minute},
	{regexp.MustCompile(`^(hh?|ho(urs?)?)$`), time.Hour},
	{regexp.MustCompile(`^(dd?|da(ys?)?)$`), Day},
	{regexp.MustCompile(`^(ww?|we(eks?)?)$`), 7 * Day},
	{regexp.MustCompile(`^(mo(n(ths?)?)?)$`), year / 12},
	{regexp.MustCompile(`^(yy?|ye(ars?)?)$`), year},
}

var termPattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-z]*)\s*([*+]?)\s*`)

// Parse reads a length of time as fail2ban does: 3600, 15m, 1h30m, 2d, 1w or 24*60*60.
func Parse(text string) (time.Duration, error) {
	wrong := fmt.Errorf("%q is no duration: write seconds, or 15m, 1h30m, 2d or 1w", text)
	seconds, product := 0.0, 1.0
	for rest := strings.ToLower(strings.TrimSpace(text)); ; {
		m := termPattern.FindStringSubmatch(rest)
		if m == nil {
			return 0, wrong
		}
		number, _ := strconv.ParseFloat(m[1], 64) // the pattern admits only numbers
		unit := unitOf(m[2])
		product *= number * unit.Seconds()
		if m[3] != "*" {
			seconds += product
			product = 1
		}
		rest = rest[len(m[0]):]
		// "1 000" is more likely a thousand than a sum.
		if unit == 0 || rest != "" && m[2]+m[3] == "" {
			return 0, wrong
		}
		if rest == "" && m[3] == "" {
			break
		}
	}
	if !(seconds <= detector.Forever.Seconds()) {
		return 0, fmt.Errorf("%q is longer than 100 years: write -1 for a ban without end", text)
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond), nil
}

func unitOf(name string) time.Duration {
	for _, unit := range units {
		if unit.names.MatchString(name) {
			return unit.length
		}
	}
	return 0
}

// ParseBanTime reads a duration of at least a second, or -1 for ever.
func ParseBanTime(text string) (time.Duration, error) {
	if text == "-1" || strings.EqualFold(text, "forever") {
		return detector.Forever, nil
	}
	return ParseWindow(text)
}

// ParseWindow refuses less than a second, which is the resolution of nginx's stamps.
func ParseWindow(text string) (time.Duration, error) {
	d, err := Parse(text)
	if err == nil && d < time.Second {
		return 0, fmt.Errorf("%q is too short: write at least 1s", text)
	}
	return d, err
}

// Format writes a duration to the second, as ParseBanTime reads it.
func Format(d time.Duration) string {
	if d >= detector.Forever {
		return "forever"
	}
	text := ""
	d = d.Round(time.Second)
	for i, unit := range []time.Duration{Day, time.Hour, time.Minute, time.Second} {
		if d >= unit || unit == time.Second && text == "" {
			text += strconv.Itoa(int(d/unit)) + "dhms"[i:i+1]
			d %= unit
		}
	}
	return text
}
