package lockout

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	"github.com/edgeban/edgeban/internal/guard"
)

// Patterns tell one outcome of a login where the status does not. Any one of them is enough.
type Patterns struct {
	Headers []HeaderPattern
	Body    *regexp.Regexp
}

// A HeaderPattern fits if any header of its name matches.
type HeaderPattern struct {
	Name    string
	Pattern *regexp.Regexp
}

func (p Patterns) isSet() bool { return len(p.Headers) > 0 || p.Body != nil }

func (p Patterns) matches(r *guard.Request) bool {
	inHeader := func(h HeaderPattern) bool {
		return slices.ContainsFunc(r.Writer.Header().Values(h.Name), h.Pattern.MatchString)
	}
	return slices.ContainsFunc(p.Headers, inHeader) || p.Body != nil && p.Body.Match(r.AnswerBody)
}

func (p Patterns) String() string { return fmt.Sprint(p.Headers, p.Body) }

func (p Patterns) validate() error {
	switch {
	case p.Body != nil && p.Body.MatchString(""):
		return errors.New("a pattern for the body must not fit an empty one, and so any")
	case slices.ContainsFunc(p.Headers, func(h HeaderPattern) bool { return h.Name == "" || h.Pattern == nil }):
		return errors.New("a header needs a name and a pattern")
	}
	return nil
}

// An outcome is what an answer says of a login.
type outcome int

const (
	unknown outcome = iota
	failed
	succeeded
)

// sendsForm is false of the request that fetches one.
func sendsForm(r *http.Request) bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead && r.Method != http.MethodOptions
}

// isOrdinary is true of the statuses with which a form is answered, whichever way it went.
func isOrdinary(status int) bool {
	return status/100 == 2 || status == http.StatusFound || status == http.StatusSeeOther
}

// outcomeOf lets a pattern overrule a status below 400, which an application may give either way.
func (s *Settings) outcomeOf(r *guard.Request) outcome {
	hasFailureStatus := s.failsByStatus(r.Status)
	isForm := sendsForm(r.HTTP)
	switch {
	case r.Status >= http.StatusInternalServerError:
		return unknown
	case isForm && s.FailurePatterns.matches(r), hasFailureStatus && r.Status >= http.StatusBadRequest:
		return failed
	case s.showsSuccess(r):
		return succeeded
	case hasFailureStatus:
		return failed
	case isForm && isOrdinary(r.Status) && s.failsWithoutSuccess():
		return failed
	case r.HTTP.Method == http.MethodPost && isOrdinary(r.Status) && !s.describesSuccess():
		return succeeded
	}
	return unknown
}

func (s *Settings) describesSuccess() bool { return len(s.Success) > 0 || s.SuccessPatterns.isSet() }

// showsSuccess needs both a status and a pattern, if there are both.
func (s *Settings) showsSuccess(r *guard.Request) bool {
	statusFits := len(s.Success) == 0 || slices.Contains(s.Success, r.Status)
	patternFits := !s.SuccessPatterns.isSet() || sendsForm(r.HTTP) && s.SuccessPatterns.matches(r)
	return s.describesSuccess() && statusFits && patternFits
}

// failsWithoutSuccess is true if only a success can be told from the other ordinary answers.
func (s *Settings) failsWithoutSuccess() bool {
	return s.SuccessPatterns.isSet() && !s.FailurePatterns.isSet() && !slices.ContainsFunc(s.Failure, isOrdinary)
}
