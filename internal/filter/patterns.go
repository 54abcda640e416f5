package filter

import (
	"strings"

	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/parse"
)

// messagesByStatus has words of the error lines that go with each status.
var messagesByStatus = map[string][]string{
	"401": {"password", "was not found in"},
	"403": {"forbidden", "ModSecurity"},
	"404": {"No such file", "is not found", "script unknown"},
}

// FromPatterns makes a filter of fail2ban's patterns, and guesses from them which statuses confirm their error lines.
func FromPatterns(name string, patterns *failregex.Filter) *Filter {
	f := &Filter{
		Matcher: patternMatcher{patterns}, Name: name, LogKind: parse.Text, FindStamp: patterns.FindStamp,
		mentions: patterns.Mentions, witnessedByLimits: patterns.Mentions("limiting"),
	}
	var statuses []string
	for status, messages := range messagesByStatus {
		if patterns.Mentions(messages...) {
			statuses = append(statuses, status)
		}
	}
	if len(statuses) == 0 && !f.witnessedByLimits {
		statuses = []string{"400-599"}
	}
	f.witnessStatuses, _ = parseStatusSet(strings.Join(statuses, " ")) // they are constants
	return f
}

type patternMatcher struct{ patterns *failregex.Filter }

func (m patternMatcher) Match(event *parse.Event, found *Match) bool {
	if !m.patterns.MayMatch(event.Raw) {
		return false
	}
	result := m.run(event)
	if result.WhyNot != "" {
		return false
	}
	*found = Match{Addr: result.Addr, Stamp: result.Stamp}
	return true
}

func (m patternMatcher) WhyNot(event *parse.Event) string { return m.run(event).WhyNot }

// run cuts the stamp out where the format has it, and not where client text may look like one.
func (m patternMatcher) run(event *parse.Event) failregex.Match {
	var known failregex.Stamp
	if event.Nginx != nil {
		known.From, known.To = event.Nginx.StampSpan()
	}
	return m.patterns.Match(event.Raw, known)
}
