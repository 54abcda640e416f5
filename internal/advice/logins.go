package advice

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/edgeban/edgeban/internal/english"
	"github.com/edgeban/edgeban/internal/safetext"
)

// This file chooses the paths that the limit for logins covers, and that limit. Clients can make up such paths.

const (
	// maxLoginPaths bounds those that are told apart, and maxNewPaths those that one address can add.
	maxLoginPaths, maxNewPaths = 10_000, 8
	// maxCoveredPaths bounds those in the lines for nginx.
	maxCoveredPaths = 20
	// In loginScale's window anybody may log in ownLogins times, and an office that browses officeLogins times.
	ownLogins, officeLogins = 6, 60
	manyGuesses             = 100
)

var loginScale = scale{lowest: Limit{5, 10}, window: 10 * minute, requestsOf: func(s *sender) []millis { return s.logins }}

type loginPath struct {
	text string
	// isNamed is true of one that the operator gave.
	isNamed bool
	// These count addresses: the visitors with a browser, all visitors whom it let in, and anybody.
	browsers, admitted, senders int
}

// An attempt has no path if there was no room for that.
type attempt struct {
	at     millis
	path   *loginPath
	failed bool
}

func (l *Log) addLogin(s *sender, at millis, text []byte, status int) {
	failed := status == http.StatusUnauthorized || status == http.StatusForbidden
	s.attempts = append(s.attempts, attempt{at, l.findLoginPath(s, text), failed})
}

func (l *Log) findLoginPath(s *sender, text []byte) *loginPath {
	if path := l.loginPaths[string(text)]; path != nil {
		return path
	}
	isNamed := l.NamedLogins != nil && l.NamedLogins(text)
	room := maxLoginPaths
	if isNamed {
		room *= 2
	}
	if len(l.loginPaths) >= room || s.newPaths >= maxNewPaths && !isNamed || len(text) > maxPathLength {
		return nil
	}
	s.newPaths++
	path := &loginPath{text: string(text), isNamed: isNamed}
	l.loginPaths[path.text] = path
	return path
}

// rankLoginPaths puts first those that are most surely the site's own.
func (l *Log) rankLoginPaths(all []*sender) []*loginPath {
	for _, s := range all {
		admittedAt := map[*loginPath]bool{}
		for _, a := range s.attempts {
			admittedAt[a.path] = admittedAt[a.path] || !a.failed
		}
		delete(admittedAt, nil)
		for path, admitted := range admittedAt {
			path.count(s, admitted)
		}
	}
	return slices.SortedFunc(maps.Values(l.loginPaths), func(a, b *loginPath) int {
		switch {
		case a.isNamed && !b.isNamed:
			return -1
		case b.isNamed && !a.isNamed:
			return 1
		}
		return cmp.Or(cmp.Compare(b.browsers, a.browsers), cmp.Compare(b.admitted, a.admitted), cmp.Compare(b.senders, a.senders), cmp.Compare(a.text, b.text))
	})
}

func (p *loginPath) count(s *sender, admitted bool) {
	p.senders++
	if s.kind == isVisitor && s.browses() {
		p.browsers++
	}
	if s.kind == isVisitor && admitted {
		p.admitted++
	}
}

// proposeForLogins returns nil if no path can be covered. It fills each sender's logins.
func (l *Log) proposeForLogins(all, visitors []*sender) (_ *Proposal, doubts []string) {
	var covered, omitted []*loginPath
	for _, path := range l.rankLoginPaths(all) {
		if len(covered) < maxCoveredPaths && plainPath.MatchString(path.text) {
			covered = append(covered, path)
		} else {
			omitted = append(omitted, path)
		}
	}
	if missed := keepLoginsAt(covered, all); missed > 0 {
		doubts = append(doubts, describeOmitted(omitted, missed))
	}
	if len(covered) == 0 {
		return nil, doubts
	}
	p := l.propose(all, slices.DeleteFunc(slices.Clone(visitors), logsInTooOften), loginScale)
	for _, path := range covered {
		p.Paths = append(p.Paths, path.text)
	}
	p.Guesses, p.Guessers = l.passingGuesses(all, p.Forecast)
	return p, doubts
}

func keepLoginsAt(covered []*loginPath, all []*sender) (missed int) {
	for _, s := range all {
		for _, a := range s.attempts {
			if slices.Contains(covered, a.path) {
				s.logins = append(s.logins, a.at)
			}
		}
		slices.Sort(s.logins)
		missed += len(s.attempts) - len(s.logins)
	}
	return missed
}

func describeOmitted(omitted []*loginPath, attempts int) string {
	example := ""
	if len(omitted) > 0 {
		example = fmt.Sprintf(`, such as "%s"`, safetext.Excerpt([]byte(omitted[0].text)))
	}
	return fmt.Sprintf("the limit for logins leaves out %s at other paths%s. It covers at most %d, of which one address can bring %d, "+
		"and none that nginx could misread. If one is yours, name it with --login", english.Plural(attempts, "attempt"), example, maxCoveredPaths, maxNewPaths)
}

func logsInTooOften(s *sender) bool {
	tries := peak(s.logins, loginScale.window)
	isOffice := s.browses() && s.isShared() && !s.mostlyLogsIn(len(s.logins))
	return tries > officeLogins || tries > ownLogins && !isOffice
}

// passingGuesses is zero unless they are too many to be people who have the form in their cache.
func (l *Log) passingGuesses(all []*sender, f Forecast) (guesses, guessers int) {
	for _, s := range all {
		if len(s.logins) > 0 && s.mostlyLogsIn(len(s.logins)) && !s.browses() && l.refusals(s.logins, f.Limit, likeliest) == 0 {
			guesses += len(s.logins)
			guessers++
		}
	}
	if guesses < manyGuesses || 4*guesses < f.Requests-f.Refused {
		return 0, 0
	}
	return guesses, guessers
}
