package limiter

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"
)

// A service is a provider's addresses, and the class of the element that its script fills.
type service struct{ Verify, Script, Class string }

var services = map[Provider]service{
	Turnstile: {"https://challenges.cloudflare.com/turnstile/v0/siteverify", "https://challenges.cloudflare.com/turnstile/v0/api.js", "cf-turnstile"},
	HCaptcha:  {"https://api.hcaptcha.com/siteverify", "https://js.hcaptcha.com/1/api.js", "h-captcha"},
	ReCaptcha: {"https://www.google.com/recaptcha/api/siteverify", "https://www.google.com/recaptcha/api.js", "g-recaptcha"},
}

// verifying bounds the calls that a flood of made-up answers can have under way.
var verifying = make(chan struct{}, 64)

type siteverifyReply struct {
	Success bool     `json:"success"`
	Errors  []string `json:"error-codes"`
}

func (c Challenge) siteverify(s service, answer string, client Client) (right bool, err error) {
	select {
	case verifying <- struct{}{}:
		defer func() { <-verifying }()
	default:
		return false, errors.New("too many answers are being verified at once")
	}
	form := url.Values{"secret": {c.Secret}, "response": {answer}}
	if client.Addr.IsValid() {
		form.Set("remoteip", client.Addr.String())
	}
	if c.Provider == HCaptcha { // whose secret serves all the sites of an account
		form.Set("sitekey", c.SiteKey)
	}
	reply, err := decodeReply[siteverifyReply](outside.PostForm(cmp.Or(c.VerifyURL, s.Verify), form)) //nolint:bodyclose // decodeReply does
	if slices.ContainsFunc(reply.Errors, func(code string) bool { return strings.Contains(code, "secret") }) {
		return false, errors.New(string(c.Provider) + " does not accept the secret")
	}
	return reply.Success && err == nil, err
}

func (l *Limiter) noteVerifier(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.verifierErr, l.verifierFailedAt = err, l.now()
}
