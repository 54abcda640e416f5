package jails

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/ini"
)

// readPatterns reads a filter in fail2ban's language, in which any other key is a variable.
func (r *filterReader) readPatterns() *filter.Filter {
	patterns := failregex.New()
	own := r.scope("Definition", true)
	before := len(r.Mistakes)
	wantedAt := r.wantedAt
	for _, key := range failregex.Keys {
		v := own.Latest(key, r.Options, wantedAt)
		var added *ini.Value
		if r.user != nil {
			added = r.user.Raw(key)
		}
		// A jail's patterns come on top of the filter's, but its other settings replace them.
		if added == nil || key == "failregex" || key == "ignoreregex" {
			r.addPatterns(patterns, v, own, own)
		}
		if added != nil {
			r.addPatterns(patterns, added, r.user.Scope, own)
		}
	}
	if patterns.Empty() && len(r.Mistakes) == before && len(r.unsupported) == 0 {
		r.Mistake(wantedAt, fmt.Sprintf("the filter %q has an empty failregex, so it would match nothing", r.Name))
	}
	if r.has("builtin") {
		r.Warn(own.Latest("failregex", r.Options, wantedAt).Position, "this failregex takes the place of all the built-in rules for sshd, and does not add to them: "+usePatterns)
	}
	patterns.KeepCaptures = r.captures
	built := filter.FromPatterns(r.Name, patterns, r.journal || r.used["__prefix_line"])
	if definition := r.doc.Section("Definition"); definition != nil {
		for _, v := range definition.Values {
			if v.Key == "witness_status" {
				if err := built.SetWitnessStatuses(ini.CutComments(v.Text)); err != nil {
					r.Refuse(v, err)
				}
			} else if !own.Used[v.Key] && v.Key != "failregex" && slices.Contains(filter.Keys, v.Key) && !strings.HasPrefix(v.File, reader.BuiltIn) {
				r.Warn(v.Position, v.Key+" is only a variable beside a failregex, and is not tested: keep one or the other")
			}
		}
	}
	return built
}

// filtersVariable is how a jail's pattern refers to one of fail2ban's own variables in its filter, such as %(known/__prefix_line)s.
var filtersVariable = regexp.MustCompile(`%\(known/(_\w+)\)s`)

// addPatterns takes a value line by line, so that a finding can name the right one.
func (r *filterReader) addPatterns(patterns *failregex.Filter, v *ini.Value, variables, tags *reader.Scope) {
	if v == nil {
		return
	}
	for at, line := range v.Lines() {
		if variables != tags {
			line = filtersVariable.ReplaceAllString(line, "<$1>")
		}
		text, err := variables.Expand(line, v)
		if err == nil && variables != tags {
			text, err = tags.Expand(strings.ReplaceAll(text, "%", "%%"), v)
		}
		if err != nil {
			r.Mistake(at, v.Key+": "+err.Error())
			continue
		}
		for pattern := range strings.SplitSeq(text, "\n") {
			pattern = strings.TrimSpace(pattern)
			if pattern != "" {
				r.addPattern(patterns, v.Key, pattern, at)
			}
		}
	}
}

func (r *filterReader) addPattern(patterns *failregex.Filter, key, pattern string, at ini.Position) {
	switch err := patterns.Add(key, pattern); {
	case errors.As(err, new(failregex.Unsupported)):
		if f := (reader.Finding{Position: at, Message: key + ": " + err.Error()}); !slices.Contains(r.unsupported, f) {
			r.unsupported = append(r.unsupported, f)
		}
	case err != nil && len(r.unsupported) == 0: // or it may follow from what was left out
		r.Mistake(at, key+": "+err.Error())
	case err == nil && key == "failregex" && patterns.Risk() != "":
		r.risks = append(r.risks, reader.Finding{Position: at, Message: key + ": " + patterns.Risk()})
	}
}
