package jails

import (
	"errors"
	"fmt"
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
	for _, key := range append([]string{"maxlines"}, failregex.Keys...) {
		v := own.Find([]string{"Init", "Definition", "DEFAULT"}, key, 1<<30)
		if option, given := r.Options[key]; given {
			v = &ini.Value{Position: wantedAt, Key: key, Text: strings.ReplaceAll(option, "%", "%%")}
		}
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
	built := filter.FromPatterns(r.Name, patterns)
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

// addPatterns takes a value line by line, so that a finding can name the right one.
func (r *filterReader) addPatterns(patterns *failregex.Filter, v *ini.Value, variables, tags *reader.Scope) {
	if v == nil {
		return
	}
	for at, line := range v.Lines() {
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
	var err error
	if key != "maxlines" {
		err = patterns.Add(key, pattern)
	} else if ini.CutComments(pattern) != "1" {
		err = failregex.Unsupported("a pattern over several lines")
	}
	switch {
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
