package filter

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// ErrUnknownKey is Set's answer to a key that it does not take.
var ErrUnknownKey = errors.New("unknown key")

// FilterKeys lists what Set takes, but for variables. Each field also takes not_ in front, and .regex behind.
var FilterKeys = append(slices.Sorted(maps.Keys(fields)), "status", "not_status", "witness_status", "count", "failregex")

// NewFilter returns a filter of fields, to be defined with Set and then checked with Validate.
func NewFilter(name string) *Filter { return &Filter{Name: name, Log: nginxlog.Access} }

// NewPatternFilter guesses from the patterns which refusals confirm their error lines. Set can say otherwise.
func NewPatternFilter(name string, patterns *failregex.Filter) *Filter {
	f := &Filter{Name: name, Patterns: patterns, limits: patterns.Mentions("limiting")}
	var statuses []string
	for status, messages := range map[string][]string{
		"401": {"password", "was not found in"}, "403": {"forbidden", "ModSecurity"}, "404": {"No such file", "is not found", "script unknown"},
	} {
		if patterns.Mentions(messages...) {
			statuses = append(statuses, status)
		}
	}
	if len(statuses) == 0 && !f.limits {
		statuses = []string{"400-599"}
	}
	f.refusals, _ = parseStatusSet(strings.Join(statuses, " "))
	return f
}

// Set adds one key to the definition, or to an alternative if that is named. An empty value adds nothing.
func (f *Filter) Set(alternative, key, value string) (err error) {
	c := f.clauseNamed(alternative)
	name, asRegex := strings.CutSuffix(key, ".regex")
	name, excludes := strings.CutPrefix(name, "not_")
	field, known := fieldNamed(name)
	switch {
	case !known && (asRegex || name != "status" && (alternative != "" || key != "count" && key != "witness_status")):
		return ErrUnknownKey
	case value == "":
	case name == "status":
		err = c.setStatuses(value, excludes)
	case key == "witness_status":
		f.refusals, err = parseStatusSet(value)
		f.limits = false
	case key == "count":
		f.Count, err = parseCount(value)
	default:
		var added condition
		added, err = newCondition(name, field, value, asRegex)
		added.excludes = excludes
		if field.only == nginxlog.Error {
			f.Log = nginxlog.Error
		}
		c.conditions = append(c.conditions, added)
		if name == "message" && !excludes {
			f.messages = append(f.messages, value)
		}
	}
	return err
}

func (f *Filter) clauseNamed(name string) *clause {
	if name == "" {
		return &f.clause
	}
	if !slices.ContainsFunc(f.alternatives, func(c *clause) bool { return c.name == name }) {
		f.alternatives = append(f.alternatives, &clause{name: name})
	}
	return f.alternatives[slices.IndexFunc(f.alternatives, func(c *clause) bool { return c.name == name })]
}

func (c *clause) setStatuses(value string, excludes bool) error {
	set, err := parseStatusSet(value)
	for status := range set.has {
		set.has[status] = set.has[status] != excludes && (c.statuses == nil || c.statuses.has[status])
	}
	if excludes {
		set.text = "other than " + set.text
	}
	if c.statuses != nil {
		set.text = c.statuses.text + " and " + set.text
	}
	c.statuses = set
	return err
}

func (c *clause) empty() bool { return c.statuses == nil && len(c.conditions) == 0 }

// Validate reports a filter of fields that would match everything or nothing.
func (f *Filter) Validate() error {
	switch {
	case f.empty() && f.alternatives == nil && f.Count == EveryLine, slices.ContainsFunc(f.alternatives, (*clause).empty):
		return errors.New("the filter would match every line: give it a failregex, or a field such as status, path or message")
	case f.Log == nginxlog.Access && f.refusals != nil:
		return errors.New("witness_status is for filters of the error log: add a message, or use status")
	case f.Log == nginxlog.Access:
		return nil
	}
	for _, c := range append([]*clause{&f.clause}, f.alternatives...) {
		if c.statuses != nil {
			return errors.New("a message is in the error log and a status in the access log: drop one, or use witness_status")
		}
		if i := slices.IndexFunc(c.conditions, func(c condition) bool { return c.only == nginxlog.Access }); i >= 0 {
			return fmt.Errorf("a message or zone is in the error log, which has no %s: drop one", c.conditions[i].key)
		}
	}
	return nil
}
