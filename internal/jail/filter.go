// Package jail decides which log lines are strikes. It knows nothing of counting or bans.
package jail

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/edgeban/edgeban/internal/nginxlog"
	"github.com/edgeban/edgeban/internal/safetext"
)

// A Filter matches the lines for which all of its conditions hold.
type Filter struct {
	Name string
	// Log is the kind of log that the filter reads.
	Log nginxlog.Kind

	// statuses stands apart from the other conditions, because it rules out most lines at no cost.
	statuses   *statusSet
	conditions []condition
	// refusals is how the access log shows a request that an error line speaks of. Nil means a rate limit.
	refusals *statusSet
}

// A condition tests one field of a line.
type condition struct {
	key, want string
	field     field
	accepts   func(value []byte) bool
}

// Matches reports whether a line of the filter's kind of log is a strike.
func (f *Filter) Matches(line *nginxlog.Line) bool {
	return (f.statuses == nil || f.statuses.has[line.Status]) && f.unmet(line) == nil
}

// WhyNot explains a line that does not match.
func (f *Filter) WhyNot(line *nginxlog.Line) string {
	if f.statuses != nil && !f.statuses.has[line.Status] {
		return "status is " + strconv.Itoa(line.Status) + ", not " + f.statuses.text
	}
	if c := f.unmet(line); c != nil {
		return fmt.Sprintf(`%s is "%s", not %s`, c.key, safetext.Excerpt(c.field.read(line)), c.want)
	}
	return ""
}

func (f *Filter) unmet(line *nginxlog.Line) *condition {
	for i := range f.conditions {
		if c := &f.conditions[i]; !c.accepts(c.field.read(line)) {
			return c
		}
	}
	return nil
}

// Witnesses reports whether an access line can confirm one of the filter's error lines.
func (f *Filter) Witnesses(line *nginxlog.Line) bool {
	if f.refusals != nil {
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
func (f *Filter) Needs() [][]string {
	var needs [][]string
	if f.statuses != nil || f.Log == nginxlog.Error {
		needs = append(needs, []string{"status"})
	}
	for _, c := range f.conditions {
		if f.Log == nginxlog.Access {
			needs = append(needs, slices.Clone(c.field.variables))
		}
	}
	return needs
}
