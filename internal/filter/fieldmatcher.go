package filter

import (
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// A fieldMatcher takes a line of nginx's that meets its clause, and one of its alternatives if it has any.
type fieldMatcher struct {
	clause
	alternatives []*clause
	last         *nginxlog.Line
}

func (m *fieldMatcher) Match(event *parse.Event, _ *Match) bool {
	line := event.Nginx
	m.last = line
	if m.statuses != nil && !m.statuses.has[line.Status] { // which rules out most lines at no cost
		return false
	}
	holds := func(c *clause) bool { return c.holds(line) }
	return m.holds(line) && (m.alternatives == nil || slices.ContainsFunc(m.alternatives, holds))
}

func (m *fieldMatcher) WhyNot() string {
	if why := m.whyNot(m.last); why != "" {
		return why
	}
	var names []string
	for _, c := range m.alternatives {
		names = append(names, c.name)
	}
	return "none of the alternatives holds: " + strings.Join(names, ", ")
}

func (m *fieldMatcher) clauses() []*clause { return append([]*clause{&m.clause}, m.alternatives...) }

func (m *fieldMatcher) clauseNamed(name string) *clause {
	if name == "" {
		return &m.clause
	}
	if i := slices.IndexFunc(m.alternatives, func(c *clause) bool { return c.name == name }); i >= 0 {
		return m.alternatives[i]
	}
	added := &clause{name: name}
	m.alternatives = append(m.alternatives, added)
	return added
}

func (m *fieldMatcher) zones() (zones []string) {
	for _, c := range m.clauses() {
		for _, condition := range c.conditions {
			if condition.key == "zone" {
				zones = append(zones, condition.words...)
			}
		}
	}
	return zones
}

func (m *fieldMatcher) needs() (needs [][]string) {
	for _, c := range m.clauses() {
		if c.statuses != nil {
			needs = append(needs, []string{"status"})
		}
		for _, condition := range c.conditions {
			needs = append(needs, condition.variables)
		}
	}
	return needs
}
