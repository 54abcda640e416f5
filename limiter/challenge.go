package limiter

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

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

func (b *Bots) suspects(r *http.Request) bool {
	return b.UserAgent != nil && b.UserAgent.MatchString(r.UserAgent()) ||
		slices.ContainsFunc(b.MissingHeaders, func(name string) bool { return r.Header.Get(name) == "" })
}

const (
	answerHeader, answerCookie = "X-Challenge-Response", "edgeban_answer"
	passCookie                 = "edgeban_pass"
	challengeLife, passLife    = 10 * time.Minute, 30 * time.Minute
	maxAnswer                  = 8 << 10
)

func (c Challenge) validate() error {
	_, outsourced := services[c.Provider]
	switch {
	case !outsourced && cmp.Or(c.Provider, Altcha) != Altcha:
		return fmt.Errorf("the provider %q is unknown", c.Provider)
	case outsourced && (c.SiteKey == "" || c.Secret == ""):
		return fmt.Errorf("%s needs a site key and a secret", c.Provider)
	case c.VerifyURL != "" && !confidential(c.VerifyURL):
		return errors.New("siteverify needs an https address, or one on loopback")
	case c.MinScore < 0 || c.MinScore > 1:
		return errors.New("a score lies between 0 and 1")
	case c.Difficulty < 0:
		return errors.New("the difficulty cannot be negative")
	}
	return nil
}

// A task is the part of a refusal that says how to answer.
type task struct {
	Provider Provider `json:"provider"`
	Header   string   `json:"header"`
	How      string   `json:"how"`
	SiteKey  string   `json:"siteKey,omitempty"`
	Altcha   *puzzle  `json:"altcha,omitempty"`
}

// challenges is the guard of a route that may challenge. It runs after the lockouts have been read.
type challenges struct {
	Challenge
	used *table
}

func (c challenges) check(x *exchange) *refusal {
	failed := slices.ContainsFunc(x.attempts, func(a attempt) bool { return a.challenges && a.Strikes >= a.policy.Ladder[0].Strikes })
	suspect := x.route.Bots != nil && x.route.Bots.Challenged && x.route.Bots.suspects(x.Request)
	if !failed && !suspect {
		return nil
	}
	secret, err := x.limiter.challengeSecret()
	if err != nil {
		return unavailable()
	}
	// Nothing that is made with this holds for another client.
	secret = fmt.Sprintf("%x", hash(secret, x.Client.Prefix.String()))
	now := x.limiter.options.Clock()
	if !failed && hasPass(x.Request, secret, now) {
		return nil
	}
	answer := x.Request.Header.Get(answerHeader)
	if answer == "" {
		answer = takeAnswerCookies(x)
	}
	x.challenge = func(message string) *refusal { return c.ask(secret, now, message) }
	if answer == "" {
		return x.challenge("Answer this challenge, and send the request again.")
	}
	if _, outsourced := services[c.Provider]; outsourced {
		if refused := x.settleAddress(); refused != nil {
			return refused
		}
	}
	switch id, right, err := c.verify(x, answer, secret, now); {
	case err != nil:
		x.limiter.noteVerifier(err)
		return unavailable()
	case !right:
		return x.challenge("The answer is wrong or has expired. Answer this challenge instead.")
	default:
		x.claimOnce(c.used, id, challengeLife+time.Minute)
	}
	if suspect {
		x.grant = &http.Cookie{Name: passCookie, Value: pass(secret, now.Add(passLife).Unix()), Path: "/", MaxAge: int(passLife.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode}
	}
	return nil
}

// answerCookies are several, since a browser keeps no cookie over 4,096 bytes.
var answerCookies = []string{answerCookie, answerCookie + "_2", answerCookie + "_3"}

func takeAnswerCookies(x *exchange) (answer string) {
	for _, name := range answerCookies {
		given := cookieValues(x.Request, name)
		if len(given) == 0 {
			break
		}
		answer += given[0]
		http.SetCookie(x, &http.Cookie{Name: name, Path: "/", MaxAge: -1})
	}
	return answer
}

func (c challenges) verify(x *exchange, answer, secret string, now time.Time) (_ id, right bool, _ error) {
	if len(answer) > maxAnswer {
		return id{}, false, nil
	}
	if service, outsourced := services[c.Provider]; outsourced {
		right, err := c.siteverify(service, answer, x)
		return hash(answer), right, err
	}
	solved, right := verifyWork(answer, secret, now)
	return hash(solved), right, nil
}

func (c challenges) ask(secret string, now time.Time, message string) *refusal {
	t := &task{Provider: cmp.Or(c.Provider, Altcha), Header: answerHeader, SiteKey: c.SiteKey, How: "Send the token from the provider's widget in the header."}
	if t.Provider == Altcha {
		var err error
		t.Altcha, err = setWork(secret, cmp.Or(c.Difficulty, 200_000), now)
		if err != nil {
			return unavailable()
		}
		t.How = "Find the number up to maxnumber for which the SHA-256 of salt and number, in hex, is challenge. " +
			"Send base64 of a JSON object with algorithm, challenge, salt, signature and that number in the header."
	}
	return &refusal{status: http.StatusForbidden, code: ChallengeRequired, message: message, task: t}
}

func pass(secret string, expires int64) string {
	stamp := strconv.FormatInt(expires, 10)
	return fmt.Sprintf("%s.%x", stamp, hash(secret, stamp))
}

func hasPass(r *http.Request, secret string, now time.Time) bool {
	return slices.ContainsFunc(cookieValues(r, passCookie), func(given string) bool {
		stamp, _, _ := strings.Cut(given, ".")
		expires, _ := strconv.ParseInt(stamp, 10, 64)
		return now.Unix() < expires && hash(given) == hash(pass(secret, expires)) // hashed, so that the time taken tells nothing
	})
}
