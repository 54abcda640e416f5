package limiter

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/edgeban/edgeban/detector"
)

func inBody(pattern string) Patterns { return Patterns{Body: regexp.MustCompile(pattern)} }

func inHeader(name, pattern string) Patterns {
	return Patterns{Headers: []HeaderPattern{{name, regexp.MustCompile(pattern)}}}
}

var twoStrikes = detector.Policy{Window: time.Hour, Ladder: []detector.Rung{{Strikes: 2, Duration: time.Minute}}}

// dictated answers as the request's headers say, and flushes as a reverse proxy does.
var dictated = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Location", r.Header.Get("Answer-Location"))
	status, _ := strconv.Atoi(r.Header.Get("Answer"))
	w.WriteHeader(status)
	for part := range strings.SplitSeq(r.Header.Get("Answer-Body"), "|") {
		_ = http.NewResponseController(w).Flush()
		fmt.Fprint(w, part)
	}
})

func TestAnAnswerIsAFailureASuccessOrNeither(t *testing.T) {
	const fails, clears, neither = "fails", "clears", "neither"
	type answer struct {
		status         int
		location, body string
	}
	long := strings.Repeat("x", 200<<10)
	for name, c := range map[string]struct {
		lockout Lockout
		want    map[answer]string
	}{
		"302 either way": {Lockout{Failure: []int{401}, FailurePatterns: inHeader("location", "/login")}, map[answer]string{
			{302, "/login?error", ""}: fails, {302, "/home", ""}: clears, {401, "", ""}: fails, {503, "/login", ""}: neither,
		}},
		"200 either way": {Lockout{Failure: []int{200}, FailurePatterns: inBody("Wrong password")}, map[answer]string{
			{200, "", "Wrong pass|word"}: fails, {200, "", long + "|Wrong password|" + long}: fails, {200, "", "Welcome"}: clears, {404, "", ""}: neither,
		}},
		"only a success shows": {Lockout{Failure: []int{401}, SuccessPatterns: inBody("Welcome")}, map[answer]string{
			{200, "", "Welcome"}: clears, {200, "", "Falsches Passwort"}: fails, {302, "/", ""}: fails, {401, "", "Welcome"}: fails, {308, "/", ""}: neither, {500, "", ""}: neither,
		}},
		"a status and a success": {Lockout{Failure: []int{200}, SuccessPatterns: inHeader("Location", "/admin")}, map[answer]string{
			{200, "", ""}: fails, {200, "/admin", ""}: clears, {302, "/admin", ""}: clears, {302, "/lost-password", ""}: neither,
		}},
		"a success needs both": {Lockout{Failure: []int{401}, Success: []int{200}, SuccessPatterns: inBody("Welcome")}, map[answer]string{
			{200, "", "Welcome"}: clears, {200, "", "No"}: fails, {302, "/", "Welcome"}: fails,
		}},
		"both show": {Lockout{FailurePatterns: inBody("Wrong"), SuccessPatterns: inBody("Welcome")}, map[answer]string{
			{200, "", "Welcome. Wrong password."}: fails, {200, "", "Welcome"}: clears, {200, "", "A field is empty"}: neither,
		}},
	} {
		c.lockout.Keys = []Key{"field:user"}
		c.lockout.Policy = twoStrikes
		for a, want := range c.want {
			r := newRig(t, nil).routes(Route{Name: "login", Lockout: &c.lockout, Handler: dictated})
			send := func(a answer) reply {
				return r.login("sam", a.status, "Answer-Location: "+a.location, "Answer-Body: "+a.body)
			}
			var failure answer
			for other, outcome := range c.want {
				if outcome == fails {
					failure = other
				}
			}
			what := fmt.Sprintf("%s, %d %s %.30s", name, a.status, a.location, a.body)
			send(failure)
			given := send(a)
			equal(t, what+": it arrives whole", given.Status == a.status && given.Body.String() == strings.ReplaceAll(a.body, "|", ""), true)
			equal(t, what+": reported", r.last.FailedLogin, want == fails)
			got := clears
			if send(failure).Status == 429 {
				got = fails
			} else if send(failure).Status == 429 {
				got = neither
			}
			equal(t, what, got, want)
		}
	}
}

func TestLookingAtTheFormIsNoFailure(t *testing.T) {
	for _, lockout := range []Lockout{{FailurePatterns: inBody("Wrong")}, {SuccessPatterns: inBody("Welcome")}} {
		lockout.Keys = []Key{"ip"}
		lockout.Policy = twoStrikes
		r := newRig(t, nil).routes(Route{Name: "login", Lockout: &lockout, Handler: dictated})
		equal(t, "statuses", r.statuses(3, "Answer: 200", "Answer-Body: Wrong"), "200 200 200")
	}
}

func TestAFailureCountsThoughTheAnswerBreaksOff(t *testing.T) {
	breaks := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "Wrong in ", r.Header.Get("Accept-Encoding"))
		panic(http.ErrAbortHandler)
	})
	r := newRig(t, nil).routes(Route{Name: "login", Handler: breaks, Lockout: &Lockout{Keys: []Key{"ip"}, Policy: twoStrikes, FailurePatterns: inBody("Wrong in identity")}})
	for range 2 {
		func() {
			defer func() { equal(t, "it broke off", recover() != nil, true) }()
			r.login("sam", 200, "Accept-Encoding: gzip")
		}()
	}
	equal(t, "the next", r.login("sam", 200).refusalBody.Code, LockedOut)
}
