package reader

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

// A Scope fills in fail2ban's variables: %(name)s everywhere, and <name> in filters.
type Scope struct {
	Doc     *ini.Document
	Section string
	// Options are those of filter = name[option=value]. They beat everything.
	Options map[string]string
	// Fallbacks stand in for what fail2ban's own files would define.
	Fallbacks map[string]string
	Tags      bool
	// comments is true while a value is expanded in which # begins one.
	comments bool
	// Used gathers the keys that were asked for.
	Used map[string]bool
	// substitutionsLeft is the substitutions that one value may still make, so that none doubles itself for ever.
	substitutionsLeft int
}

var (
	variablePattern = regexp.MustCompile(`%%|%\([^()]+\)s`)
	tagPattern      = regexp.MustCompile(`(?:\?P)?<[^ <>]+>`)
)

// Expand takes text from a value, so that %(known/name)s can mean what the earlier files said.
func (s *Scope) Expand(text string, from *ini.Value) (string, error) {
	s.substitutionsLeft = 10_000
	text, err := s.variables(text, s.Section, from.Layer, 0)
	for round := 0; s.Tags && err == nil; round++ {
		before := text
		text = tagPattern.ReplaceAllStringFunc(text, func(tag string) string {
			name := strings.Trim(tag, "<>")
			if tag[0] == '?' || failregex.IsTag(name) || err != nil {
				return tag
			}
			filled, found, failure := s.lookUp(strings.ToLower(name), s.Section, 1<<30, 0, true)
			err = failure
			if found {
				return filled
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

// ExpandPlain is Expand for a value that is no pattern, and so may have comments, in its variables too.
func (s *Scope) ExpandPlain(text string, from *ini.Value) (string, error) {
	plain := *s
	plain.comments = true
	return plain.Expand(text, from)
}

var errEndless = fmt.Errorf("its variables refer to themselves, or grow past %d KiB: to extend an earlier value, write %%(known/NAME)s", maxExpanded>>10)

func (s *Scope) variables(text, section string, layer, depth int) (_ string, err error) {
	if s.comments {
		text = ini.CutComments(text)
	}
	text = variablePattern.ReplaceAllStringFunc(text, func(reference string) string {
		if reference == "%%" || err != nil {
			return "%"
		}
		name := strings.ToLower(reference[2 : len(reference)-2])
		filled, found, failure := s.lookUp(name, section, layer, depth+1, false)
		err = failure
		if !found && !strings.HasPrefix(name, "known/") {
			err = cmp.Or(err, fmt.Errorf("%s is not defined: define it, or copy the file that [INCLUDES] names", reference))
		}
		return filled
	})
	return text, err
}

func (s *Scope) lookUp(name, section string, layer, depth int, asTag bool) (text string, found bool, err error) {
	s.substitutionsLeft--
	if depth > maxNesting || s.substitutionsLeft < 0 {
		return "", false, errEndless
	}
	place, key, qualified := strings.Cut(name, "/")
	if !qualified {
		if option, given := s.Options[name]; given {
			s.Used[name] = true
			return option, true, nil
		}
		key = name
	}
	s.Used[key] = true
	places := []string{section, "Init", "DEFAULT"}
	before := 1 << 30
	switch {
	case name == "__name__":
		return s.Section, true, nil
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
	if v := s.Find(places, key, before); v != nil {
		text = v.Text
		layer = v.Layer
		found = true
	} else {
		text, found = s.Fallbacks[key]
	}
	text, err = s.variables(text, section, layer, depth)
	if len(text) > maxExpanded {
		return "", false, errEndless
	}
	return text, found, err
}

// Find returns the last value of a key before a layer, in the first of the sections that has one.
func (s *Scope) Find(places []string, key string, beforeLayer int) *ini.Value {
	for _, place := range places {
		if section := s.Doc.Section(place); section != nil {
			for _, v := range slices.Backward(section.Values) {
				if v.Key == key && v.Layer < beforeLayer {
					return v
				}
			}
		}
	}
	return nil
}

// Latest is a setting of a filter or an action: the option of that name, which was given at a place, or else what its files say.
func (s *Scope) Latest(key string, options map[string]string, givenAt ini.Position) *ini.Value {
	if option, given := options[key]; given {
		return &ini.Value{Position: givenAt, Key: key, Text: strings.ReplaceAll(option, "%", "%%")}
	}
	return s.Find([]string{"Init", "Definition", "DEFAULT"}, key, 1<<30)
}

// An Invocation is a filter or an action with its options: name[option=value, other="a, b"].
type Invocation struct {
	Name    string
	Options map[string]string
}

var (
	invocationPattern = regexp.MustCompile(`^\s*([^\s\[\]]+)((?:\[(?:"[^"]*"|'[^']*'|[^\]])*\])*)`)
	optionPattern     = regexp.MustCompile(`([\w./?-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^,\]]*))`)
)

// ParseInvocations quotes nothing, since the options of actions hold passwords.
func ParseInvocations(text string) (all []Invocation, err error) {
	for text = strings.TrimSpace(text); text != ""; {
		m := invocationPattern.FindStringSubmatch(text)
		if m == nil {
			return nil, fmt.Errorf("write NAME or NAME[option=value, other=%q], and close each bracket", "a, b")
		}
		i := Invocation{m[1], map[string]string{}}
		for _, option := range optionPattern.FindAllStringSubmatch(m[2], -1) {
			i.Options[strings.ToLower(option[1])] = strings.TrimSpace(option[2] + option[3] + option[4])
		}
		all = append(all, i)
		text = text[len(m[0]):]
	}
	return all, nil
}
