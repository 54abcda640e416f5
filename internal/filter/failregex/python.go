package failregex

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

// An Unsupported error names what fail2ban can do and this package cannot. Any other error is a mistake.
type Unsupported string

func (u Unsupported) Error() string { return string(u) + " is not supported" }

// pythonToken finds what Go reads otherwise than Python, and the escapes and classes within which that must not be sought.
var pythonToken = regexp.MustCompile(`(?s)\\u[[:xdigit:]]{4}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{,\d*\}|\(\?#[^)]*\)|\(\?(?:<?[=!]|P=|[(>]|[aiLmsux]+[:)])|[*+?}]\+`)

var classToken = regexp.MustCompile(`(?s)\\u[[:xdigit:]]{4}|\\.|\[`)

// fromPython rewrites a pattern so that Go's regexp matches the same ASCII text.
func fromPython(pattern string) (rewritten string, err error) {
	return pythonToken.ReplaceAllStringFunc(pattern, func(token string) string {
		if what := unsupported(token); what != "" && err == nil {
			err = what
		}
		switch {
		case token == `\Z`:
			return `\z`
		case token[0] == '\\':
			return fromPythonEscape(token)
		case token[0] == '[':
			return "[" + classToken.ReplaceAllStringFunc(token[1:], fromPythonEscape)
		case token[0] == '{':
			return "{0" + token[1:]
		case strings.HasPrefix(token, "(?#"):
			return ""
		}
		return strings.ReplaceAll(strings.NewReplacer("a", "", "L", "", "u", "").Replace(token), "(?)", "")
	}), err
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

func unsupported(token string) Unsupported {
	switch {
	case token == "(?=" || token == "(?!":
		return "lookahead"
	case token == "(?<=" || token == "(?<!":
		return "lookbehind"
	case token == "(?P=" || token[0] == '\\' && '1' <= token[1] && token[1] <= '9':
		return "a back-reference"
	case token == "(?(":
		return "a conditional group"
	case token == "(?>" || token[0] != '\\' && strings.HasSuffix(token, "+"):
		return "possessive matching"
	case strings.HasPrefix(token, "(?") && token[2] != '#' && strings.Contains(token, "x"):
		return "the flag x"
	}
	return ""
}

// A Regexp is a Python pattern behind a prefilter.
type Regexp struct {
	*regexp.Regexp
	prefilter prefilter
}

// CompilePlain reads a pattern that has none of fail2ban's tags.
func CompilePlain(pattern string) (*Regexp, error) {
	pattern, err := fromPython(pattern)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if wrong := (*syntax.Error)(nil); errors.As(err, &wrong) && wrong.Code == syntax.ErrInvalidRepeatSize {
		return nil, Unsupported("a repeat count over 1,000")
	} else if wrong != nil {
		return nil, fmt.Errorf("the pattern has an error: %s", wrong.Code) // its text is long, and not as it was written
	}
	compiled, err := regexp.Compile(pattern)
	return &Regexp{compiled, newPrefilter(tree)}, err
}

// Matches reports whether the pattern matches anywhere in text.
func (r *Regexp) Matches(text []byte) bool { return r.prefilter.admits(text) && r.Match(text) }
