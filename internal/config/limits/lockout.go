package limits

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/config/policy"
	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/ini/value"
)

// lockingKeys give a route the default lockout, unless it has challenges.
var lockingKeys = []string{"lockout_key", "failure_status", "failure_header", "failure_body", "success_header", "success_body"}

func readLockout(s *reader.Section) *lockout.Settings {
	l := &lockout.Settings{Keys: []key.Spec{"ip"}, Policy: detector.Policy{Window: time.Hour, Decay: duration.Day}}
	reader.Key(s, "lockout", &l.Policy.Ladder, policy.ParseLadder)
	reader.Key(s, "findtime", &l.Policy.Window, duration.ParseWindow)
	reader.Key(s, "lockout_key", &l.Keys, parseKeys)
	reader.Key(s, "challenge_after", &l.ChallengeAfter, value.Between(0, 1000))
	reader.Key(s, "challenge_all_after", &l.ChallengeAllAfter, value.Between(0, 1000))
	challengeKeys := l.Keys
	reader.Key(s, "challenge_key", &challengeKeys, parseKeys)
	if l.ChallengeAfter > 0 {
		l.ChallengeKeys = challengeKeys
	}
	l.Failure = []int{http.StatusUnauthorized, http.StatusForbidden}
	readSigns(s, "failure", &l.Failure, &l.FailurePatterns)
	readSigns(s, "success", &l.Success, &l.SuccessPatterns)
	policy.ReadEscalation(s, &l.Policy, true)
	if l.Policy.Escalation != nil {
		l.Policy.Escalation.Max = cmp.Or(l.Policy.Escalation.Max, 7*duration.Day)
	}
	challenges := l.ChallengeAfter+l.ChallengeAllAfter > 0
	isSet := func(key string) bool { return s.Value(key) != nil }
	if !isSet("lockout") && !challenges && slices.ContainsFunc(lockingKeys, isSet) {
		l.Policy.Ladder = []detector.Rung{{Strikes: 5, Duration: time.Minute}, {Strikes: 10, Duration: 15 * time.Minute}, {Strikes: 20, Duration: time.Hour}}
	}
	if l.Policy.Ladder == nil {
		l.Keys = nil
		if !challenges {
			return nil
		}
	}
	return l
}

func readSigns(s *reader.Section, outcome string, statuses *[]int, patterns *lockout.Patterns) {
	reader.Key(s, outcome+"_status", statuses, filter.ParseStatuses)
	reader.Key(s, outcome+"_header", &patterns.Headers, parseHeaderPatterns)
	reader.Key(s, outcome+"_body", &patterns.Body, parseBodyPattern)
}

func parseHeaderPatterns(text string) (headers []lockout.HeaderPattern, _ error) {
	for _, line := range linesOf(text) {
		name, pattern, found := strings.Cut(line, ":")
		name, err := value.HeaderName(strings.TrimSpace(name))
		if !found || err != nil {
			return nil, fmt.Errorf("%q is no header: write Name: pattern, such as Location: /login", line)
		}
		compiled, err := compilePatterns(strings.TrimSpace(pattern))
		if err != nil {
			return nil, err
		}
		headers = append(headers, lockout.HeaderPattern{Name: name, Pattern: compiled})
	}
	return headers, nil
}

func parseBodyPattern(text string) (*regexp.Regexp, error) {
	if text == "" {
		return nil, nil
	}
	return compilePatterns(linesOf(text)...)
}

func linesOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// compilePatterns takes each pattern also as plain text, since /login?error is what people copy.
func compilePatterns(patterns ...string) (*regexp.Regexp, error) {
	var ways []string
	for _, pattern := range patterns {
		if _, err := regexp.Compile(pattern); err != nil {
			return nil, errors.New(err.Error() + `: put \ before a ( [ * or + that is plain text`)
		}
		ways = append(ways, "(?:"+pattern+")", regexp.QuoteMeta(pattern))
	}
	return regexp.Compile("(?i)" + strings.Join(ways, "|"))
}

func warnOfCountedPageViews(s *reader.Section, r route.Settings) {
	if r.Lockout != nil && r.Lockout.FailsOnPageView() && r.Takes(http.MethodGet) {
		s.Warn(s.At("failure_status"), fmt.Sprintf("[%s] takes each look at the form for a failed login: put POST before the path in its match", s.Own.Name))
	}
}
