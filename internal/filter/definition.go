package filter

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/parse"
)

// ErrUnknownKey is Set's answer to a key that it does not take.
var ErrUnknownKey = errors.New("unknown key")

// Keys lists what Set takes, but for variables. Each field also takes not_ in front, and .regex behind.
var Keys = append(slices.Sorted(maps.Keys(fields)), "status", "not_status", "witness_status", "count", "failregex")

// A Definition is a filter of fields while its keys are read.
type Definition struct {
	filter  Filter
	matcher fieldMatcher
	// messages has what the filter looks for in an error line.
	messages []string
}

// Define begins a filter of fields.
func Define(name string) *Definition {
	return &Definition{filter: Filter{Name: name, LogKind: parse.Access}}
}

// Set adds one key to the definition, or to an alternative if that is named. An empty value adds nothing.
func (d *Definition) Set(alternative, key, value string) (err error) {
	c := d.matcher.clauseNamed(alternative)
	name, asRegex := strings.CutSuffix(key, ".regex")
	name, excludes := strings.CutPrefix(name, "not_")
	field, isField := fieldNamed(name)
	isStatus := name == "status" && !asRegex
	isSetting := alternative == "" && (key == "count" || key == "witness_status")
	switch {
	case !isField && !isStatus && !isSetting:
		return ErrUnknownKey
	case value == "":
		return nil
	case isStatus:
		return c.setStatuses(value, excludes)
	case key == "witness_status":
		return d.filter.SetWitnessStatuses(value)
	case key == "count":
		d.filter.Count, err = parseCount(value)
		return err
	}

	added, err := newCondition(name, field, value, asRegex)
	added.excludes = excludes
	c.conditions = append(c.conditions, added)
	if field.only == parse.Error {
		d.filter.LogKind = parse.Error
	}
	if name == "message" && !excludes {
		d.messages = append(d.messages, value)
	}
	return err
}

// Filter returns what was defined, unless that would match everything or nothing.
func (d *Definition) Filter() (*Filter, error) {
	if err := d.validate(); err != nil {
		return nil, err
	}
	f := d.filter
	f.NewMatcher = func() Matcher { return new(d.matcher) }
	f.Zones = d.matcher.zones()
	f.Needs = d.matcher.needs()
	if f.Count != EveryLine {
		f.Needs = append(f.Needs, PathVariables)
	}
	if len(d.messages) > 0 {
		messages := strings.Join(d.messages, "\n")
		f.mentions = func(texts ...string) bool {
			return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(messages, text) })
		}
	}
	return &f, nil
}

func (d *Definition) validate() error {
	f, m := &d.filter, &d.matcher
	switch {
	case m.empty() && m.alternatives == nil && f.Count == EveryLine, slices.ContainsFunc(m.alternatives, (*clause).empty):
		return errors.New("the filter would match every line: give it a failregex, or a field such as status, path or message")
	case f.LogKind == parse.Access && f.witnessStatuses != nil:
		return errors.New("witness_status is for filters of the error log: add a message, or use status")
	case f.LogKind == parse.Access:
		return nil
	}
	for _, c := range m.clauses() {
		if c.statuses != nil {
			return errors.New("a message is in the error log and a status in the access log: drop one, or use witness_status")
		}
		if i := slices.IndexFunc(c.conditions, func(c condition) bool { return c.only == parse.Access }); i >= 0 {
			return fmt.Errorf("a message or zone is in the error log, which has no %s: drop one", c.conditions[i].key)
		}
	}
	return nil
}
