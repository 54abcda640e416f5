package token

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/outside"
)

// Settings say how a route verifies JSON Web Tokens. One that fails counts as none.
type Settings struct {
	// From is where the token stands. The default is header:Authorization, after "Bearer".
	From key.Spec
	// Secret is for the HS algorithms, and JWKS the address of the public keys for all others.
	Secret []byte
	JWKS   string
	// Algorithms is by default HS256 with a secret, and else RS256 and ES256.
	Algorithms       []string
	Issuer, Audience string
	// Required refuses a request without a token. Claims does so too, and each must hold.
	Required bool
	Claims   []Claim
}

// A Claim holds if the token's claim of that name is the value, or has it in a list or among its scopes.
type Claim struct{ Name, Value string }

// clockLeeway is how far the issuer's clock may be off.
const clockLeeway = 10 * time.Second

var (
	secretAlgorithms = []string{"HS256", "HS384", "HS512"}
	publicAlgorithms = []string{"RS256", "ES256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES384", "ES512", "EdDSA"}
)

// Validate reports why tokens cannot be verified so.
func (t *Settings) Validate() error {
	possible := publicAlgorithms
	if len(t.Secret) > 0 {
		possible = secretAlgorithms
	}
	switch {
	case (len(t.Secret) > 0) == (t.JWKS != ""):
		return errors.New("tokens are verified against either a secret or a JWKS")
	case t.Issuer == "" || t.Audience == "":
		return errors.New("tokens need an issuer and an audience, or one that was made for another service would pass")
	case t.JWKS != "" && !outside.IsConfidential(t.JWKS):
		return errors.New("the JWKS needs an https address, or one on loopback")
	}
	for _, name := range t.algorithms() {
		rank := slices.Index(possible, string(name))
		if rank < 0 {
			return fmt.Errorf("the algorithm %q does not go with that key: choose from %s", name, strings.Join(possible, ", "))
		}
		if least := 32 + 16*rank; len(t.Secret) > 0 && len(t.Secret) < least {
			return fmt.Errorf("the secret for %s must have at least %d bytes", name, least)
		}
	}
	return t.place().ValidatePlace()
}

func (t *Settings) place() key.Spec { return cmp.Or(t.From, "header:Authorization") }

func (t *Settings) algorithms() (algorithms []jose.SignatureAlgorithm) {
	names := t.Algorithms
	switch {
	case len(names) > 0:
	case len(t.Secret) > 0:
		names = []string{"HS256"}
	default:
		names = []string{"RS256", "ES256"}
	}
	for _, name := range names {
		algorithms = append(algorithms, jose.SignatureAlgorithm(name))
	}
	return algorithms
}
