package lockout

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/guard/key"
)

// Settings say which failures count, and what they lead to.
type Settings struct {
	// Keys are counted each on its own. A stranger can lock out the owner of any key but ip.
	Keys []key.Spec
	// Policy needs only its Window if there are no Keys.
	Policy detector.Policy
	// Each login of one of ChallengeKeys needs a challenge, once that has ChallengeAfter failures.
	ChallengeKeys  []key.Spec
	ChallengeAfter int
	// Every login needs one while all clients together have ChallengeAllAfter failures, unless that is zero.
	ChallengeAllAfter int
	// Failure is the statuses of a failed login, and Success those that clear the count of an account.
	// Without the latter or its patterns, any other 2xx, 302 or 303 to a POST does.
	Failure, Success                 []int
	FailurePatterns, SuccessPatterns Patterns
}

// maxFailures bounds the stamps that are fetched from Redis for each login.
const maxFailures = 1000

// challengePolicy only keeps the count: its one rung never fires.
func (s *Settings) challengePolicy(failures int) detector.Policy {
	return detector.Policy{Window: s.Policy.Window, Ladder: []detector.Rung{{Strikes: failures, Duration: time.Second}}}
}

// everyone is the key that ChallengeAllAfter counts by, if it is set.
func (s *Settings) everyone() []key.Spec {
	if s.ChallengeAllAfter == 0 {
		return nil
	}
	return []key.Spec{"global"}
}

// failsByStatus is true if that status is a failure, unless a pattern for a success fits.
func (s *Settings) failsByStatus(status int) bool {
	return slices.Contains(s.Failure, status) && (status >= http.StatusBadRequest || !s.FailurePatterns.isSet())
}

// FailsOnPageView reports whether a GET of the form would count as a failure.
func (s *Settings) FailsOnPageView() bool { return s.failsByStatus(http.StatusOK) }

// Validate reports why the lockout cannot be used.
func (s *Settings) Validate() error {
	canFail := len(s.Failure) > 0 || s.FailurePatterns.isSet() || s.SuccessPatterns.isSet()
	switch {
	case len(s.Keys)+len(s.ChallengeKeys)+len(s.everyone()) == 0 || !canFail:
		return errors.New("a lockout needs a key and a failure status")
	case slices.ContainsFunc(s.Failure, func(status int) bool { return status < http.StatusOK || status >= http.StatusInternalServerError }):
		return errors.New("a failure status lies from 200 to 499: an error of the server is no failed login")
	case slices.ContainsFunc(s.Success, s.failsByStatus) && !s.SuccessPatterns.isSet():
		return errors.New("a status cannot be both a failure and a success: tell them apart by a header or the body")
	}
	return cmp.Or(s.FailurePatterns.validate(), s.SuccessPatterns.validate(), validateCounting(s.Keys, s.Policy), validateCounting(s.ChallengeKeys, s.challengePolicy(s.ChallengeAfter)),
		validateCounting(s.everyone(), s.challengePolicy(s.ChallengeAllAfter)))
}

func validateCounting(texts []key.Spec, policy detector.Policy) error {
	var keys []key.Key
	for _, text := range texts {
		parsed, err := text.Parse()
		err = cmp.Or(err, policy.Validate())
		switch {
		case err != nil:
			return err
		case policy.Ladder[len(policy.Ladder)-1].Strikes > maxFailures:
			return fmt.Errorf("a lockout counts at most %d failures", maxFailures)
		case slices.ContainsFunc(keys, func(other key.Key) bool { return slices.Equal(other, parsed) }):
			return fmt.Errorf("it counts failures by %s twice", text)
		}
		keys = append(keys, parsed)
	}
	return nil
}
