// Package filter decides which log lines are strikes. It knows nothing of counting or bans.
package filter

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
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
	// LimitStatuses are those with which nginx refuses, besides the usual ones.
	LimitStatuses []int
	// messages has what the filter looks for in an error line.
	messages []string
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
	return IsRefusal(line, f.LimitStatuses)
}

// UsualRefusals are the statuses of a rate limit that need no declaring.
var UsualRefusals = []int{429, 444, 503}

// IsRefusal reports whether an access line may be a rate limit's refusal.
func IsRefusal(line *nginxlog.Line, declared []int) bool {
	if line.Status < 400 { // which limit_req_status cannot be
		return false
	}
	if slices.Contains(UsualRefusals, line.Status) || slices.Contains(declared, line.Status) {
		return true
	}
	return string(line.Variable("limit_req_status")) == "REJECTED" || string(line.Variable("limit_conn_status")) == "REJECTED"
}

// Mentions reports whether the filter looks for one of the texts in a message.
func (f *Filter) Mentions(texts ...string) bool {
	if f.Patterns != nil {
		return f.Patterns.Mentions(texts...)
	}
	messages := strings.Join(f.messages, "\n")
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(messages, text) })
}

// NeverWitnessed says why no access line will confirm the filter's error lines, or returns nothing.
func (f *Filter) NeverWitnessed() string {
	confirmedIfServed := f.refusals != nil && f.refusals.has[200]
	switch {
	case f.Mentions("delaying", "dry run") && !confirmedIfServed:
		return "a request that is delayed, or over a limit in a dry run, is served, and only a refusal confirms an error line. " +
			"witness_status = 200 counts them, but lets a client who plants error lines get any visitor banned"
	case f.Mentions("SSL_do_handshake", "SSL handshaking"):
		return "a failed TLS handshake leaves no access line to confirm it. An empty witness counts them, but lets a client who plants error lines get anyone banned"
	case f.refusals == nil && len(f.messages) > 0 && !f.Mentions("limiting", "excess", "by zone"):
		return "only a rate limit's refusal confirms its error lines: set witness_status to the status that those requests get, such as 403"
	}
	return ""
}

// Zones lists the zones that the filter names in full.
func (f *Filter) Zones() (zones []string) {
	for _, c := range append([]*clause{&f.clause}, f.alternatives...) {
		for _, condition := range c.conditions {
			if condition.key == "zone" {
				zones = append(zones, condition.words...)
			}
		}
	}
	return zones
}

// Needs lists what the filter reads from an access log: for each field, the variables that can supply it.
func (f *Filter) Needs() (needs [][]string) {
	for _, c := range append([]*clause{&f.clause}, f.alternatives...) {
		if c.statuses != nil {
			needs = append(needs, []string{"status"})
		}
		for _, condition := range c.conditions {
			needs = append(needs, slices.Clone(condition.variables))
		}
	}
	if f.Count != EveryLine {
		needs = append(needs, slices.Clone(PathVariables))
	}
	return needs
}
