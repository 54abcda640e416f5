package failregex

import (
	"cmp"
	"regexp"
	"strings"
)

// An Unsupported error names what fail2ban can do and this package cannot. Any other error is a mistake.
type Unsupported string

func (u Unsupported) Error() string { return string(u) + " is not supported" }

// pythonToken finds what Go reads otherwise than Python, and the escapes and classes within which that must not be sought.
var pythonToken = regexp.MustCompile(`(?s)\\u[[:xdigit:]]{4}|\\[1-9]\d?|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(?:,\d*|\d+,?\d*)\}\+?|\(\?#[^)]*\)|` +
	`\(\?(?:<?[=!]|P=\w*\)?|\(\w*\)?|>|[aiLmsux]+[:)])|[*+?]\+`)

var (
	classToken = regexp.MustCompile(`(?s)\\u[[:xdigit:]]{4}|\\.|\[`)
	// pythonFlags choose between ASCII and Unicode, and here it is always ASCII.
	pythonFlags = strings.NewReplacer("a", "", "L", "", "u", "")
)

// fromPython rewrites a pattern so that either engine matches the same ASCII text. It also names the first thing that needs backtracking.
func fromPython(pattern string) (rewritten string, needs Unsupported) {
	rewritten = pythonToken.ReplaceAllStringFunc(pattern, func(token string) string {
		needs = cmp.Or(needs, beyondGo(token))
		switch {
		case token == `\Z`:
			return `\z`
		case token[0] == '\\':
			return fromPythonEscape(token)
		case token[0] == '[':
			return "[" + classToken.ReplaceAllStringFunc(token[1:], fromPythonEscape)
		case strings.HasPrefix(token, "{,"):
			return "{0" + token[1:]
		case strings.HasPrefix(token, "(?#"):
			return ""
		case isFlags(token):
			return strings.ReplaceAll(pythonFlags.Replace(token), "(?)", "")
		}
		return token
	})
	return rewritten, needs
}

func fromPythonEscape(token string) string {
	switch {
	case token == "[": // Go would take [:alpha:] for a class
		return `\[`
	case len(token) == len(`\u0000`):
		return `\x{` + token[2:] + "}"
	}
	return token
}

func isFlags(token string) bool {
	return strings.HasPrefix(token, "(?") && strings.ContainsAny(token[2:3], "aiLmsux")
}

const (
	lookahead     Unsupported = "lookahead"
	lookbehind    Unsupported = "lookbehind"
	backReference Unsupported = "a back-reference"
	conditional   Unsupported = "a conditional group"
	possessive    Unsupported = "possessive matching"
	verbose       Unsupported = "the flag x"
)

func beyondGo(token string) Unsupported {
	switch {
	case token == "(?=" || token == "(?!":
		return lookahead
	case token == "(?<=" || token == "(?<!":
		return lookbehind
	case strings.HasPrefix(token, "(?P=") || token[0] == '\\' && '1' <= token[1] && token[1] <= '9':
		return backReference
	case strings.HasPrefix(token, "(?("):
		return conditional
	case token == "(?>" || token[0] != '\\' && strings.HasSuffix(token, "+"):
		return possessive
	case isFlags(token) && strings.Contains(token, "x"):
		return verbose
	}
	return ""
}

// loosen returns a pattern for Go's parser that matches all that the given one does, and more. The prefilter is made of it.
func loosen(pattern string) string {
	return pythonToken.ReplaceAllStringFunc(pattern, func(token string) string {
		switch beyondGo(token) {
		case lookahead, lookbehind, conditional:
			return "(?:|" // an empty branch makes all within optional
		case backReference:
			return "(?s:.*)"
		case possessive:
			return strings.Replace(strings.TrimSuffix(token, "+"), "(?>", "(?:", 1)
		}
		return token
	})
}
