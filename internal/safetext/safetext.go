// Package safetext makes text from clients safe to show.
package safetext

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Escape spells out control characters, invisible ones and invalid UTF-8, so that text can neither
// steer a terminal nor start a line. Unlike strconv.Quote it leaves quotes and backslashes readable.
func Escape(text string) string {
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError || !strconv.IsPrint(r) {
			safe.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		} else {
			safe.WriteString(text[:size])
		}
		text = text[size:]
	}
	return safe.String()
}

// ExcerptLength is how many bytes of a text Excerpt keeps.
const ExcerptLength = 400

// Excerpt is the escaped beginning of a text.
func Excerpt(text []byte) string {
	if len(text) > ExcerptLength {
		return Escape(string(text[:ExcerptLength])) + "…"
	}
	return Escape(string(text))
}

var namePattern = regexp.MustCompile(`^\w[\w.@-]{0,127}$`)

// IsName admits what is safe in a metric label, a Redis key, a header and a terminal.
func IsName(text string) bool { return namePattern.MatchString(text) }
