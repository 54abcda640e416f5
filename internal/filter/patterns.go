package filter

import (
	"cmp"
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
// With tagged, they see the host and the program before a message of syslog or the journal.
func FromPatterns(name string, patterns *failregex.Filter, tagged bool) *Filter {
	shared := patternMatcher{patterns: patterns, tagged: tagged}
	f := &Filter{
		NewMatcher: shared.fork, Name: name, LogKind: parse.Text, FindStamp: patterns.FindStamp, FollowsConnections: patterns.FollowsConnections(),
		mentions: patterns.Mentions, witnessedByLimits: patterns.Mentions("limiting"),
	}
	if patterns.Slow() {
		f.MayMatchSlowly = shared.mayMatch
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

type patternMatcher struct {
	patterns *failregex.Filter
	tagged   bool
	reader   *failregex.Reader
	// whyNot is empty if the prefilter has ruled the last event out.
	whyNot string
}

func (m patternMatcher) fork() Matcher {
	m.reader = m.patterns.NewReader()
	return &m
}

func (m *patternMatcher) textOf(event *parse.Event) []byte {
	if m.tagged {
		return event.Shown()
	}
	return event.Raw
}

func (m *patternMatcher) mayMatch(event *parse.Event) bool {
	return m.patterns.MayMatch(m.textOf(event))
}

func (m *patternMatcher) Match(event *parse.Event, found *Match) bool {
	m.whyNot = ""
	if !m.reader.MayMatch(m.textOf(event)) {
		return false
	}
	result := m.run(event)
	m.whyNot = result.WhyNot
	*found = Match{Addr: result.Addr, Subnet: result.Subnet, Stamp: result.Stamp, Captures: result.Captures, OutOfTime: result.OutOfTime}
	return result.WhyNot == ""
}

func (m *patternMatcher) WhyNot() string { return cmp.Or(m.whyNot, "no failregex matches") }

// run cuts the stamp out where the format has it, and not where client text may look like one.
func (m *patternMatcher) run(event *parse.Event) failregex.Match {
	var known failregex.Stamp
	text := m.textOf(event)
	if event.Nginx != nil {
		known.From, known.To = event.Nginx.StampSpan()
	} else if len(text) > len(event.Raw) {
		return m.reader.MatchUndated(text)
	}
	return m.reader.Match(text, known)
}
