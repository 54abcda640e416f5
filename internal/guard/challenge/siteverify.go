package challenge

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/publicsuffix"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/outside"
)

// A service is a provider's addresses, and the class of the element that its script fills.
type service struct{ Verify, Script, Class string }

var services = map[Provider]service{
	Turnstile: {"https://challenges.cloudflare.com/turnstile/v0/siteverify", "https://challenges.cloudflare.com/turnstile/v0/api.js", "cf-turnstile"},
	HCaptcha:  {"https://api.hcaptcha.com/siteverify", "https://js.hcaptcha.com/1/api.js", "h-captcha"},
	ReCaptcha: {"https://www.google.com/recaptcha/api/siteverify", "https://www.google.com/recaptcha/api.js", "g-recaptcha"},
}

// These bound the calls that a flood of made-up answers can have under way.
const maxVerifying, maxVerifyingForClient = 64, 8

// callSlots has the client of each such call.
type callSlots struct {
	mu    sync.Mutex
	taken []netip.Prefix
}

var verifying callSlots

func (p *callSlots) take(client netip.Prefix) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	own := 0
	for _, other := range p.taken {
		if other == client {
			own++
		}
	}
	if len(p.taken) == maxVerifying || own == maxVerifyingForClient {
		return errors.New("too many answers are being verified at once")
	}
	p.taken = append(p.taken, client)
	return nil
}

func (p *callSlots) leave(client netip.Prefix) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.taken, client)
	p.taken = slices.Delete(p.taken, i, i+1)
}

type siteverifyReply struct {
	Success  bool     `json:"success"`
	Errors   []string `json:"error-codes"`
	Hostname string   `json:"hostname"`
	Score    *float64 `json:"score"`
}

func (c *Challenge) siteverify(r *guard.Request, answer string) (right bool, err error) {
	client := r.Client
	if err := verifying.take(client.Prefix); err != nil {
		return false, err
	}
	defer verifying.leave(client.Prefix)
	form := url.Values{"secret": {c.Secret}, "response": {answer}}
	if client.Addr.IsValid() {
		form.Set("remoteip", client.Addr.String())
	}
	if c.Provider == HCaptcha { // whose secret serves all the sites of an account
		form.Set("sitekey", c.SiteKey)
	}
	reply, err := outside.PostForm[siteverifyReply](cmp.Or(c.VerifyURL, services[c.Provider].Verify), form)
	if slices.ContainsFunc(reply.Errors, func(code string) bool { return strings.Contains(code, "secret") }) {
		return false, errors.New(string(c.Provider) + " does not accept the secret")
	}
	if err != nil || !reply.Success {
		return false, err
	}
	if !c.acceptsHost(reply.Hostname, r.HTTP) {
		c.store.noteFailure(fmt.Errorf("an answer was given on %s and sent to %s, and so refused: if both are yours, name the first in challenge_hosts", reply.Hostname, r.HTTP.Host))
		return false, nil
	}
	// hCaptcha's score rises with the risk, and its success has weighed that.
	return c.Provider == HCaptcha || reply.Score == nil || *reply.Score >= cmp.Or(c.MinScore, 0.5), nil
}

// acceptsHost keeps out answers that were gathered on another site. A page may send its form to a host beside its own.
func (c *Challenge) acceptsHost(answered string, r *http.Request) bool {
	answered = strings.ToLower(answered)
	if answered == "" || answered == "not-provided" || slices.Contains(strings.Fields(strings.ToLower(c.Hosts)), answered) {
		return true
	}
	asked := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	if answered == asked {
		return true
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	if err != nil || !strings.EqualFold(origin.Hostname(), answered) {
		return false
	}
	site, err := publicsuffix.EffectiveTLDPlusOne(asked)
	return err == nil && strings.HasSuffix("."+answered, "."+site)
}
