package failregex

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
)

// A finding is what the groups of a line's patterns have taken. The failregex adds to what the prefregex found.
type finding struct {
	addr   netip.Addr
	subnet netip.Prefix
	// client is what a pattern took for one, be it only a host name.
	client           string
	connection, user string
	// These are <F-NOFAIL>, <F-MLFGAINED> and <F-MLFFORGET>.
	excused, gained, forget bool
	captures                []Capture
}

func (t *tagged) read(text []byte, match []int, keepCaptures bool, found *finding) {
	took := func(groups []int) bool {
		_, _, has := first(groups, match)
		return has
	}
	textOf := func(groups []int) string {
		from, to, _ := first(groups, match)
		return string(text[from:to])
	}
	if took(t.addrs) || took(t.names) {
		found.client = cmp.Or(textOf(t.addrs), textOf(t.names))
		found.addr = t.address(text, match)
	}
	if took(t.lengths) {
		found.narrowTo(textOf(t.lengths))
	}
	if connection := textOf(t.connections); strings.TrimSpace(connection) != "" {
		found.connection = connection
	}
	if user := textOf(t.users); user != "" {
		found.user = user
	} else if other := textOf(t.otherUsers); other != "" {
		found.user = other
	}
	found.excused = found.excused || took(t.excusing)
	found.gained = found.gained || took(t.gaining)
	found.forget = found.forget || took(t.forgetting)
	if keepCaptures {
		found.captures = t.appendCaptures(found.captures, text, match)
	}
}

func (f *finding) noAddress() error {
	return fmt.Errorf("a failregex matches, but %q is a host name or a piece of an address, and names are never resolved", f.client[:min(len(f.client), maxKept)])
}

// narrowTo takes the length of <SUBNET> or <CIDR>. One that is too long leaves no address.
func (f *finding) narrowTo(length string) {
	bits, err := strconv.Atoi(length)
	if err != nil {
		bits = -1
	}
	f.subnet = netip.PrefixFrom(f.addr, bits).Masked()
	f.addr = f.subnet.Addr()
}

func (t *tagged) appendCaptures(captures []Capture, text []byte, match []int) []Capture {
	for g, name := range t.SubexpNames() {
		from, to := match[2*g], match[2*g+1]
		if name != "" && from < to {
			captures = append(captures, Capture{otherName.ReplaceAllString(name, "$1"), string(text[from:min(to, from+maxKept)])})
		}
	}
	return captures
}

// first is the span of the first of the groups that took part in a match.
func first(groups, match []int) (from, to int, found bool) {
	for _, g := range groups {
		if match[2*g] >= 0 {
			return match[2*g], match[2*g+1], true
		}
	}
	return 0, 0, false
}

// address refuses one that is only a piece of a longer word: after a greedy .*, 203.0.113.9 leaves 3.0.113.9.
func (t *tagged) address(text []byte, match []int) netip.Addr {
	from, to, found := first(t.addrs, match)
	at := func(i int) rune {
		if i < 0 || i >= len(text) {
			return 0
		}
		return rune(text[i])
	}
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	joinedBefore := inWord(at(from-1)) || at(from-1) == '.' && inWord(at(from-2))
	joinedAfter := inWord(at(to)) || (at(to) == '.' || at(to) == '-') && unicode.IsLetter(at(to+1))
	if !found || joinedBefore || joinedAfter {
		return netip.Addr{}
	}
	parsed, _ := netip.ParseAddr(string(text[from:to]))
	afterGroup := parsed.Is6() && at(from-1) == ':' && unicode.Is(unicode.ASCII_Hex_Digit, at(from-2))
	if afterGroup && !strings.EqualFold(string(text[max(from-5, 0):from]), "IPv6:") {
		return netip.Addr{}
	}
	return parsed.WithZone("")
}
