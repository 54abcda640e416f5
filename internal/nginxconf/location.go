package nginxconf

import (
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// A Modifier says how a location matches.
type Modifier string

// The modifiers, as nginx spells them.
const (
	Prefix        Modifier = ""
	FinalPrefix   Modifier = "^~"
	Exact         Modifier = "="
	Regex         Modifier = "~"
	CaselessRegex Modifier = "~*"
	Named         Modifier = "@"
)

// IsRegex reports whether the location's pattern is a regular expression.
func (m Modifier) IsRegex() bool { return m == Regex || m == CaselessRegex }

// IsPrefix reports whether the location takes all paths that begin with its pattern.
func (m Modifier) IsPrefix() bool { return m == Prefix || m == FinalPrefix }

// Pattern is what a location matches. Any other block counts as the prefix /.
func (d *Directive) Pattern() (Modifier, string) {
	if d.Name != "location" {
		return Prefix, "/"
	}
	if len(d.Args) > 1 {
		return Modifier(d.Args[0]), d.Args[1]
	}
	for _, m := range []Modifier{Exact, CaselessRegex, Regex, Named} {
		if rest, found := strings.CutPrefix(d.Arg(0), string(m)); found {
			return m, rest
		}
	}
	return Prefix, d.Arg(0)
}

// Locate returns the location of a server that takes a path or an @name, or else the server.
// It passes over the locations for which skip is true. Skip may be nil.
func (d *Directive) Locate(path string, skip func(*Directive) bool) *Directive {
	found, _ := d.locate(path, skip)
	return found
}

// locate is final once an exact location or a regular expression has matched.
func (d *Directive) locate(path string, skip func(*Directive) bool) (found *Directive, final bool) {
	var regexes []*Directive
	found, longest, triesRegexes := d, -1, true
	for _, location := range d.Own("location") {
		switch modifier, pattern := location.Pattern(); {
		case skip != nil && skip(location):
		case modifier == Exact && pattern == path, modifier == Named && "@"+pattern == path:
			return location, true
		case modifier.IsRegex():
			regexes = append(regexes, location)
		case modifier.IsPrefix() && strings.HasPrefix(path, pattern) && len(pattern) > longest:
			found = location
			longest = len(pattern)
			triesRegexes = modifier == Prefix
		}
	}
	if found != d {
		found, final = found.locate(path, skip)
	}
	if final || !triesRegexes {
		return found, final
	}
	for _, location := range regexes {
		if modifier, pattern := location.Pattern(); Matches(modifier, pattern, path) {
			found, _ = location.locate(path, skip)
			return found, true
		}
	}
	return found, false
}

// Matches tries one of nginx's regular expressions. One that cannot be compiled, or takes too long, matches nothing.
func Matches(modifier Modifier, pattern, text string) bool {
	if modifier == CaselessRegex {
		pattern = "(?i)" + pattern
	}
	compiled, err := regexp2.Compile(pattern, regexp2.RE2)
	if err != nil {
		return false
	}
	compiled.MatchTimeout = time.Second
	matches, _ := compiled.MatchString(text)
	return matches
}
