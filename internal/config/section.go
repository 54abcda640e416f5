package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/ini"
)

// A section reads typed values, and remembers the keys asked for so that it can refuse the others.
type section struct {
	*loader
	own, defaults *ini.Section // either may be nil
	known         []string
	// scope and tolerates are set where values can refer to others.
	scope     *scope
	tolerates func(*ini.Value) bool
}

// raw returns a key's value, or nil. The section's own value beats a default, even a later one.
func (s *section) raw(key string) *ini.Value {
	s.known = append(s.known, key)
	return cmp.Or(s.own.Value(key), s.defaults.Value(key))
}

var quoted = regexp.MustCompile(`^"([^"\\]*)"$`)

func unquote(text string) string { return quoted.ReplaceAllString(text, "$1") }

// value is raw with the variables filled in, or without the quotes around it.
func (s *section) value(key string) *ini.Value {
	v := s.raw(key)
	if v == nil {
		return nil
	}
	filled := *v
	if s.scope == nil { // in jails and filters, quotes are text
		filled.Text = unquote(v.Text)
		return &filled
	}
	expand := s.scope.expandPlain
	if key == "logformat" || filter.HoldsPatterns(key) {
		expand = s.scope.expand
	}
	text, err := expand(v.Text, v)
	if err != nil {
		s.mistake(v.Position, key+": "+err.Error())
		return nil
	}
	filled.Text = strings.TrimSpace(text)
	return &filled
}

// at is where a key is set, or else where the section begins.
func (s *section) at(key string) ini.Position {
	if v := s.raw(key); v != nil {
		return v.Position
	}
	return s.own.Position
}

// read parses a key into a target, which keeps its value if the key is absent or wrong.
func read[T any](s *section, key string, target *T, parse func(string) (T, error)) {
	v := s.value(key)
	if v == nil {
		return
	}
	parsed, err := parse(v.Text)
	if err != nil {
		s.refuse(v, err)
		return
	}
	*target = parsed
}

func (l *loader) refuse(v *ini.Value, err error) {
	message := v.Key + ": " + err.Error()
	if _, rest, _ := strings.Cut(v.Text, "\n"); strings.Contains(rest, " = ") {
		message += "; an indented line continues the value above it, so align the keys"
	}
	l.mistake(v.Position, message)
}

// refuseUnknown reports the keys that nothing asked for.
func (s *section) refuseUnknown() {
	for _, part := range []*ini.Section{s.defaults, s.own} {
		if part == nil {
			continue
		}
		for _, v := range part.Values {
			if !slices.Contains(s.known, v.Key) && (s.tolerates == nil || !s.tolerates(v)) {
				s.mistake(v.Position, fmt.Sprintf("unknown key %q in [%s]: %s", v.Key, part.Name, suggest(v.Key, s.known)))
			}
		}
	}
}

func (l *loader) refuseUnknownSections(doc *ini.Document, known ...string) {
	for _, s := range doc.Sections {
		if !slices.ContainsFunc(known, func(name string) bool { return strings.EqualFold(name, s.Name) }) {
			l.mistake(s.Position, fmt.Sprintf("unknown section [%s]: %s", s.Name, suggest(s.Name, known)))
		}
	}
}

// suggest names the choice that was probably meant, or else all of them.
func suggest(given string, choices []string) string {
	best, bestDistance := "", min(len(given)/3+2, 4)
	for _, choice := range choices {
		if d := levenshtein.ComputeDistance(strings.ToLower(given), strings.ToLower(choice)); d < bestDistance {
			best, bestDistance = choice, d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	if len(choices) == 0 {
		return "define it"
	}
	return "choose from " + strings.Join(slices.Compact(slices.Sorted(slices.Values(choices))), ", ")
}
