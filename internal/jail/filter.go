// Package jail decides which log lines are strikes. It knows nothing of counting or bans.
package jail

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/failregex"
	"github.com/edgeban/edgeban/internal/nginxlog"
)

// A Filter tests either the fields of nginx's lines, or any line against fail2ban's patterns.
type Filter struct {
	Name string
	// Log is the kind of log whose fields the filter reads. It is empty if there are Patterns.
	Log      nginxlog.Kind
	Patterns *failregex.Filter

	// A line must meet the clause, and one of the alternatives if there are any.
	clause
	alternatives []*clause
	// Count says which of the matching lines are strikes.
	Count Count
	// refusals is how the access log shows a request that an error line speaks of. Nil means a rate limit.
	refusals *statusSet
	// limits is true if a rate limit confirms a line, whatever its status.
	limits bool
}

// Matches reports whether a line of the filter's kind of log meets its fields.
func (f *Filter) Matches(line *nginxlog.Line) bool {
	if f.statuses != nil && !f.statuses.has[line.Status] { // which rules out most lines at no cost
		return false
	}
	return f.holds(line) && (f.alternatives == nil || slices.ContainsFunc(f.alternatives, func(c *clause) bool { return c.holds(line) }))
}

// WhyNot explains a line that does not match.
func (f *Filter) WhyNot(line *nginxlog.Line) string {
	if why := f.whyNot(line); why != "" || f.Matches(line) {
		return why
	}
	var names []string
	for _, c := range f.alternatives {
		names = append(names, c.name)
	}
	return "none of the alternatives holds: " + strings.Join(names, ", ")
}

// Witnesses reports whether an access line can confirm one of the filter's error lines.
func (f *Filter) Witnesses(line *nginxlog.Line) bool {
	if f.refusals != nil && (f.refusals.has[line.Status] || !f.limits) {
		return f.refusals.has[line.Status]
	}
	switch line.Status {
	case 429, 503, 444:
		return true
	}
	// limit_req_status can be any status from 400 up.
	return line.Status >= 400 &&
		(string(line.Variable("limit_req_status")) == "REJECTED" || string(line.Variable("limit_conn_status")) == "REJECTED")
}

// Needs lists what the filter reads from an access log: for each field, the variables that can supply it.
func (f *Filter) Needs() (needs [][]string) {
	if f.Log == nginxlog.Error {
		return [][]string{{"status"}}
	}
	for _, c := range append([]*clause{&f.clause}, f.alternatives...) {
		if c.statuses != nil {
			needs = append(needs, []string{"status"})
		}
		for _, condition := range c.conditions {
			needs = append(needs, slices.Clone(condition.variables))
		}
	}
	if f.Count != EveryLine {
		needs = append(needs, slices.Clone(fields["path"].variables))
	}
	return needs
}
