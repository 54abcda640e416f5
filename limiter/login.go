package limiter

import (
	"regexp"

	"github.com/edgeban/edgeban/detector"
)

// A Lockout refuses a key for longer and longer as its logins fail, or challenges it.
type Lockout struct {
	// Keys are counted each on its own. A stranger can lock out the owner of any key but ip.
	Keys []Key
	// Policy needs only its Window if there are no Keys.
	Policy detector.Policy
	// Each login of one of ChallengeKeys needs a challenge, once that has ChallengeAfter failures.
	ChallengeKeys  []Key
	ChallengeAfter int
	// Every login needs one while all clients together have ChallengeAllAfter failures, unless that is zero.
	ChallengeAllAfter int
	// Failure is the statuses of a failed login, and Success those that clear the count of an account.
	// Without the latter, any other 2xx, 302 or 303 to a POST does.
	Failure, Success []int
	// These tell the two apart where an application gives both the same status. A success must fit both its
	// statuses and its patterns. With only patterns for a success, any other 2xx, 302 or 303 to a form is a failure.
	FailurePatterns, SuccessPatterns Patterns
}

// Patterns are looked for in the answer to a login. Any one of them is enough.
type Patterns struct {
	Headers []HeaderPattern
	// Body is looked for in the first 256 KiB.
	Body *regexp.Regexp
}

// A HeaderPattern fits if any header of its name matches.
type HeaderPattern struct {
	Name    string
	Pattern *regexp.Regexp
}

// A Challenge is what a route asks of a client after failed logins, or of one that looks like a bot.
// The zero value is a proof of work.
type Challenge struct {
	Provider Provider
	// Difficulty is the most hashes that a proof of work takes. The default is 200,000.
	Difficulty int
	// SiteKey and Secret are from the provider. VerifyURL replaces its siteverify address.
	SiteKey, Secret, VerifyURL string
	// MinScore is the least that an answer may score, where reCAPTCHA gives a score. The default is 0.5.
	MinScore float64
	// Hosts names, between spaces, the sites on which a provider's challenge may be answered besides the request's own.
	Hosts string
}

// A Provider sets challenges.
type Provider string

// The providers. The zero value is Altcha, which needs no outside service.
const (
	Altcha    Provider = "altcha"
	Turnstile Provider = "turnstile"
	HCaptcha  Provider = "hcaptcha"
	ReCaptcha Provider = "recaptcha"
)

// Bots says which requests look automated, and what they meet.
type Bots struct {
	// A request looks so if its User-Agent matches, or it lacks one of the headers.
	UserAgent      *regexp.Regexp
	MissingHeaders []string
	// Zones apply on top of the route's.
	Zones []Zone
	// Challenged ones must answer a challenge every half hour.
	Challenged bool
}
