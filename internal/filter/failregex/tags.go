package failregex

import (
	"net/netip"
	"regexp"
	"strings"
	"unicode"
)

const (
	dotted = `\d{1,3}(?:\.\d{1,3}){3}`
	ip4    = `(?:::f{4,6}:)?(?P<ip4>` + dotted + `)`
	ip6    = `(?P<ip6>(?:[0-9a-fA-F]{0,4}:){2,7}(?:` + dotted + `|[0-9a-fA-F]{1,4}|:)|[0-9a-fA-F]{1,4}::)`
	addr   = `\[?(?:` + ip4 + `|` + ip6 + `)\]?`
	// A name is matched so that the line reads as it does for fail2ban, but is never resolved.
	hostName = `(?P<dns>[\w.^-]*\w)`
)

var (
	tagPattern = regexp.MustCompile(`(?:\?P)?<(/?F-[A-Z0-9_-]+/?|[A-Z0-9]+)>`)
	tags       = map[string]string{
		"HOST": `(?:` + addr + `|` + hostName + `)`, "ADDR": `(?:` + addr + `)`, "IP4": `(?:` + ip4 + `)`, "IP6": ip6, "DNS": hostName,
		"ID": `(?P<id>\S+)`, "PORT": `\w+`,
	}
	unsupportedTags = map[string]Unsupported{
		"SKIPLINES": "a pattern over several lines", "MLFID": "a pattern that follows a connection",
		"SUBNET": "a subnet taken from a log", "CIDR": "a subnet taken from a log",
	}
)

// IsTag reports whether a name in angle brackets is fail2ban's own, and so no variable.
func IsTag(name string) bool {
	return tags[name] != "" || unsupportedTags[name] != "" || strings.HasPrefix(name, "F-")
}

// A tagged is a pattern with fail2ban's tags, and the groups that they became.
type tagged struct {
	*Regexp
	source                           string
	addrs, names, contents, excusing []int
}

func compileTagged(source string) (t *tagged, err error) {
	pattern := tagPattern.ReplaceAllStringFunc(source, func(tag string) string {
		inner := strings.Trim(tag, "<>")
		name := strings.TrimPrefix(strings.Trim(inner, "/"), "F-")
		if what := unsupportedTags[name]; what != "" {
			err = what
		}
		switch {
		case tag[0] == '?':
		case inner[0] == '/':
			return ")"
		case strings.HasPrefix(inner, "F-") && !strings.HasSuffix(inner, "/"):
			return "(?P<" + strings.ToLower(strings.ReplaceAll(name, "-", "_")) + ">"
		case tags[name] != "" && (inner != name || name != "ID" && name != "PORT"):
			return tags[name]
		}
		return tag
	})
	if err != nil {
		return nil, err
	}
	t = &tagged{source: source}
	t.Regexp, err = CompilePlain(pattern)
	if err != nil {
		return nil, err
	}
	var ids []int
	groups := map[string]*[]int{"ip4": &t.addrs, "ip6": &t.addrs, "host": &t.addrs, "dns": &t.names, "id": &ids, "fid": &ids, "content": &t.contents, "nofail": &t.excusing}
	for i, name := range t.SubexpNames() {
		if list := groups[name]; list != nil {
			*list = append(*list, i)
		}
	}
	if len(ids) > 0 && len(t.addrs) > 0 {
		return nil, Unsupported("counting by <F-ID> in place of the address")
	}
	t.addrs = append(t.addrs, ids...)
	return t, nil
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
