package reader

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
)

// A Section reads typed values, and remembers the keys asked for so that it can refuse the others.
type Section struct {
	*Loader
	Own, Defaults *ini.Section // either may be nil
	Known         []string
	// Scope and Tolerates are set where values can refer to others.
	Scope     *Scope
	Tolerates func(*ini.Value) bool
}

// Raw returns a key's value, or nil. The section's own value beats a default, even a later one.
func (s *Section) Raw(key string) *ini.Value {
	s.Known = append(s.Known, key)
	return cmp.Or(s.Own.Value(key), s.Defaults.Value(key))
}

var quoted = regexp.MustCompile(`^"([^"\\]*)"$`)

// Unquote drops the double quotes around a whole value.
func Unquote(text string) string { return quoted.ReplaceAllString(text, "$1") }

// Value is Raw with the variables filled in, or without the quotes around it.
func (s *Section) Value(key string) *ini.Value {
	v := s.Raw(key)
	if v == nil {
		return nil
	}
	filled := *v
	if s.Scope == nil { // in jails and filters, quotes are text
		filled.Text = Unquote(v.Text)
		return &filled
	}
	expand := s.Scope.ExpandPlain
	if key == "logformat" || filter.HoldsPatterns(key) {
		expand = s.Scope.Expand
	}
	text, err := expand(v.Text, v)
	if err != nil {
		s.Mistake(v.Position, key+": "+err.Error())
		return nil
	}
	filled.Text = strings.TrimSpace(text)
	return &filled
}

// At is where a key is set, or else where the section begins.
func (s *Section) At(key string) ini.Position {
	if v := s.Raw(key); v != nil {
		return v.Position
	}
	return s.Own.Position
}

// Key parses a key into a target, which keeps its value if the key is absent or wrong.
func Key[T any](s *Section, key string, target *T, parse func(string) (T, error)) {
	v := s.Value(key)
	if v == nil {
		return
	}
	parsed, err := parse(v.Text)
	if err != nil {
		s.Refuse(v, err)
		return
	}
	*target = parsed
}

// Refuse notes a value that cannot be read.
func (l *Loader) Refuse(v *ini.Value, err error) {
	message := v.Key + ": " + err.Error()
	if _, rest, _ := strings.Cut(v.Text, "\n"); strings.Contains(rest, " = ") {
		message += "; an indented line continues the value above it, so align the keys"
	}
	l.Mistake(v.Position, message)
}

// RefuseUnknown reports the keys that nothing asked for.
func (s *Section) RefuseUnknown() {
	for _, part := range []*ini.Section{s.Defaults, s.Own} {
		if part == nil {
			continue
		}
		for _, v := range part.Values {
			if !slices.Contains(s.Known, v.Key) && (s.Tolerates == nil || !s.Tolerates(v)) {
				s.Mistake(v.Position, fmt.Sprintf("unknown key %q in [%s]: %s", v.Key, part.Name, value.Suggest(v.Key, s.Known)))
			}
		}
	}
}

// RefuseUnknownSections notes all but the known ones.
func (l *Loader) RefuseUnknownSections(doc *ini.Document, known ...string) {
	for _, s := range doc.Sections {
		if !slices.ContainsFunc(known, func(name string) bool { return strings.EqualFold(name, s.Name) }) {
			l.Mistake(s.Position, fmt.Sprintf("unknown section [%s]: %s", s.Name, value.Suggest(s.Name, known)))
		}
	}
}
