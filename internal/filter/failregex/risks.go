package failregex

import (
	"regexp"
	"slices"
	"strings"
)

var (
	addressTag = regexp.MustCompile(`<(?:F-)?(?:HOST|ADDR|SUBNET|IP[46]|ID)/?>|\(\?P<(?:host|ip[46])>`)
	anchor     = regexp.MustCompile(`^(?:\(\?\w+\)|\((?:\?\w*:)?)*(?:\^|\\A)`)
	wildcard   = regexp.MustCompile(`(?:^|[^\\])(?:\.|\[\\s\\S\])[*+]`)
	// statusAfterWildcard is 429, 40[13], 4\d\d or (401|403), between spaces, somewhere after a .*
	statusAfterWildcard = regexp.MustCompile(wildcard.String() + `.*?(?: |\\s[+*]?)(?:\((?:\?:)?)?[2-5](?:(?:\d|\\d|\[[\d-]+\]|\.){2}|\\d\{2\})(?:[ |)]|\\[sb]|\.\*|$)`)
	// pathText is /login or \.php, and requestStart the quote and method that stand before a path in an access line.
	pathText     = regexp.MustCompile(`/\(?(?:\?:)?[A-Za-z_]|/\\\.|\\\.(?:php|asp|jsp|cgi|env)`)
	requestStart = regexp.MustCompile(`"\(?(?:\?:)?(?:GET|POST|HEAD|PUT|DELETE|\[A-Z\]|\\[Sw])`)
	method       = regexp.MustCompile(`\b(?:GET|POST|HEAD|PUT|DELETE|HTTP)\b`)
	afterAddress = regexp.MustCompile(`^\^?<(?:HOST|ADDR)>`)
)

// Risk says how text from a client could steer a failregex that was just added, or returns nothing.
// It goes by the look of the pattern, so it can miss a risk.
func (f *Filter) Risk() string {
	pattern := f.fails[len(f.fails)-1].source
	if f.prefix != nil && !addressTag.MatchString(pattern) {
		pattern = f.prefix.source
	}
	at := addressTag.FindStringIndex(pattern)
	switch {
	case at == nil:
		return ""
	case !anchor.MatchString(pattern):
		return "text from a client could supply the address, since the pattern is not tied to the start of the line: begin it with ^"
	case wildcard.MatchString(pattern[:at[0]]) && (!strings.HasSuffix(pattern, "$") || wildcard.MatchString(pattern[at[1]:])):
		return `text from a client could supply the address, since .* stands before it: spell out what does, as in \S+ or "[^"]*"`
	case statusAfterWildcard.MatchString(pattern[at[1]:]):
		return `a size or text from a client could supply the status, since .* stands before it: write ^<ADDR> \S+ \S+ \[\] "[^"]*" before the status, or a filter with a status key`
	case (method.MatchString(pattern) || afterAddress.MatchString(pattern)) && pathFollowsWildcard(pattern[at[1]:]):
		return `a Referer could supply the path, since .* stands before it: write "POST [^"]* in place of "POST .*, or a filter with a path key`
	}
	return ""
}

// pathFollowsWildcard is false where the quote that opens the request stands between the two.
func pathFollowsWildcard(pattern string) bool {
	for _, piece := range wildcard.Split(pattern, -1)[1:] {
		if path := pathText.FindStringIndex(piece); path != nil && !requestStart.MatchString(piece[:path[0]]) {
			return true
		}
	}
	return false
}

// Mentions reports whether a failregex or the prefregex holds one of the texts.
func (f *Filter) Mentions(texts ...string) bool {
	return slices.ContainsFunc(append([]*tagged{f.prefix}, f.fails...), func(t *tagged) bool {
		return t != nil && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ReplaceAll(t.source, `\`, ""), text) })
	})
}
