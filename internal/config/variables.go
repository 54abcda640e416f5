package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/ini"
)

const (
	maxNesting  = 25
	maxExpanded = 256 << 10
)

// A scope fills in fail2ban's variables: %(name)s everywhere, and <name> in filters.
type scope struct {
	doc     *ini.Document
	section string
	// options are those of filter = name[option=value]. They beat everything.
	options map[string]string
	// fallbacks stand in for what fail2ban's own files would define.
	fallbacks map[string]string
	tags      bool
	// comments is true while a value is expanded in which # begins one.
	comments bool
	// used gathers the keys that were asked for.
	used map[string]bool
	// budget is the substitutions that one value may still make, so that none doubles itself for ever.
	budget int
}

var (
	variablePattern = regexp.MustCompile(`%%|%\([^()]+\)s`)
	tagPattern      = regexp.MustCompile(`(?:\?P)?<[^ <>]+>`)
)

// expand takes text from a value, so that %(known/name)s can mean what the earlier files said.
func (s *scope) expand(text string, from *ini.Value) (string, error) {
	s.budget = 10_000
	text, err := s.variables(text, s.section, from.Layer, 0)
	for round := 0; s.tags && err == nil; round++ {
		before := text
		text = tagPattern.ReplaceAllStringFunc(text, func(tag string) string {
			name := strings.Trim(tag, "<>")
			if tag[0] == '?' || failregex.IsTag(name) || err != nil {
				return tag
			}
			value, found, failure := s.lookUp(strings.ToLower(name), s.section, 1<<30, 0, true)
			err = failure
			if found {
				return value
			}
			return tag
		})
		if text == before {
			break
		} else if round == maxNesting || len(text) > maxExpanded {
			err = errEndless
		}
	}
	return text, err
}

// expandPlain is expand for a value that is no pattern, and so may have comments, in its variables too.
func (s *scope) expandPlain(text string, from *ini.Value) (string, error) {
	plain := *s
	plain.comments = true
	return plain.expand(text, from)
}

var errEndless = fmt.Errorf("its variables refer to themselves, or grow past %d KiB: to extend an earlier value, write %%(known/NAME)s", maxExpanded>>10)

func (s *scope) variables(text, section string, layer, depth int) (_ string, err error) {
	if s.comments {
		text = ini.CutComments(text)
	}
	text = variablePattern.ReplaceAllStringFunc(text, func(reference string) string {
		if reference == "%%" || err != nil {
			return "%"
		}
		name := strings.ToLower(reference[2 : len(reference)-2])
		value, found, failure := s.lookUp(name, section, layer, depth+1, false)
		err = failure
		if !found && !strings.HasPrefix(name, "known/") {
			err = cmp.Or(err, fmt.Errorf("%s is not defined: define it, or copy the file that [INCLUDES] names", reference))
		}
		return value
	})
	return text, err
}

func (s *scope) lookUp(name, section string, layer, depth int, asTag bool) (text string, found bool, err error) {
	s.budget--
	if depth > maxNesting || s.budget < 0 {
		return "", false, errEndless
	}
	place, key, qualified := strings.Cut(name, "/")
	if !qualified {
		if option, given := s.options[name]; given {
			s.used[name] = true
			return option, true, nil
		}
		key = name
	}
	s.used[key] = true
	places := []string{section, "Init", "DEFAULT"}
	before := 1 << 30
	switch {
	case name == "__name__":
		return s.section, true, nil
	case qualified && place == "known" && !asTag:
		before = layer
	case qualified && place != "known":
		places = []string{place, "DEFAULT"}
		if place != "default" {
			section = place
		}
	case asTag:
		places = []string{"Init", section, "DEFAULT"}
	}
	if v := s.find(places, key, before); v != nil {
		text = v.Text
		layer = v.Layer
		found = true
	} else {
		text, found = s.fallbacks[key]
	}
	text, err = s.variables(text, section, layer, depth)
	if len(text) > maxExpanded {
		return "", false, errEndless
	}
	return text, found, err
}

func (s *scope) find(places []string, key string, beforeLayer int) *ini.Value {
	for _, place := range places {
		if section := s.doc.Section(place); section != nil {
			for _, v := range slices.Backward(section.Values) {
				if v.Key == key && v.Layer < beforeLayer {
					return v
				}
			}
		}
	}
	return nil
}

// An invocation is a filter or an action with its options: name[option=value, other="a, b"].
type invocation struct {
	name    string
	options map[string]string
}

var (
	invocationPattern = regexp.MustCompile(`^\s*([^\s\[\]]+)((?:\[(?:"[^"]*"|'[^']*'|[^\]])*\])*)`)
	optionPattern     = regexp.MustCompile(`([\w./?-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^,\]]*))`)
)

// parseInvocations quotes nothing, since the options of actions hold passwords.
func parseInvocations(text string) (all []invocation, err error) {
	for text = strings.TrimSpace(text); text != ""; {
		m := invocationPattern.FindStringSubmatch(text)
		if m == nil {
			return nil, fmt.Errorf("write NAME or NAME[option=value, other=%q], and close each bracket", "a, b")
		}
		i := invocation{m[1], map[string]string{}}
		for _, option := range optionPattern.FindAllStringSubmatch(m[2], -1) {
			i.options[strings.ToLower(option[1])] = strings.TrimSpace(option[2] + option[3] + option[4])
		}
		all = append(all, i)
		text = text[len(m[0]):]
	}
	return all, nil
}
