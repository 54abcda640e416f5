package challenge

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/edgeban/edgeban/internal/guard/outside"
)

// Settings say what a route asks of a client after failed logins, or of one that looks like a bot.
// The zero value is a proof of work.
type Settings struct {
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

// Validate reports why the challenge cannot be set.
func (c Settings) Validate() error {
	outsourced := c.isOutsourced()
	switch {
	case !outsourced && cmp.Or(c.Provider, Altcha) != Altcha:
		return fmt.Errorf("the provider %q is unknown", c.Provider)
	case outsourced && (c.SiteKey == "" || c.Secret == ""):
		return fmt.Errorf("%s needs a site key and a secret", c.Provider)
	case c.VerifyURL != "" && !outside.IsConfidential(c.VerifyURL):
		return errors.New("siteverify needs an https address, or one on loopback")
	case c.MinScore < 0 || c.MinScore > 1:
		return errors.New("a score lies between 0 and 1")
	case c.Difficulty < 0:
		return errors.New("the difficulty cannot be negative")
	}
	return nil
}

func (c Settings) isOutsourced() bool {
	_, outsourced := services[c.Provider]
	return outsourced
}
