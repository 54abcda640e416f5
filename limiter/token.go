package limiter

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// A Token says how a route verifies JSON Web Tokens. One that fails counts as none.
type Token struct {
	// From is where the token stands. The default is header:Authorization, after "Bearer".
	From Key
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

func (t *Token) validate() error {
	possible := publicAlgorithms
	if len(t.Secret) > 0 {
		possible = secretAlgorithms
	}
	switch {
	case (len(t.Secret) > 0) == (t.JWKS != ""):
		return errors.New("tokens are verified against either a secret or a JWKS")
	case t.Issuer == "" || t.Audience == "":
		return errors.New("tokens need an issuer and an audience, or one that was made for another service would pass")
	case t.JWKS != "" && !confidential(t.JWKS):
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
	return cmp.Or(t.From, "header:Authorization").validateSingle()
}

func (t *Token) algorithms() (algorithms []jose.SignatureAlgorithm) {
	names := t.Algorithms
	if len(names) == 0 {
		names = map[bool][]string{true: secretAlgorithms[:1], false: publicAlgorithms[:2]}[len(t.Secret) > 0]
	}
	for _, name := range names {
		algorithms = append(algorithms, jose.SignatureAlgorithm(name))
	}
	return algorithms
}

// tokens is the guard of a route that reads tokens.
type tokens struct {
	*Token
	from    part
	allowed []jose.SignatureAlgorithm
	keys    *keySet // nil with a secret
}

func (b builder) tokens(t *Token) *tokens {
	from, _ := cmp.Or(t.From, "header:Authorization").parse()
	built := &tokens{Token: t, from: from[0], allowed: t.algorithms()}
	if t.JWKS != "" {
		built.keys = cmp.Or(b.keySets[t.JWKS], b.Limiter.keySets[t.JWKS], &keySet{url: t.JWKS})
		b.keySets[t.JWKS] = built.keys
	}
	return built
}

var errNoKeys = errors.New("the JWKS is out of reach")

func (t *tokens) verify(x *exchange) *refusal {
	text, refused := t.from.of(x)
	if refused != nil {
		return refused
	}
	if scheme, rest, spaced := strings.Cut(text, " "); spaced && strings.EqualFold(scheme, "Bearer") {
		text = strings.TrimSpace(rest)
	}
	var err error
	if text != "" {
		x.token, err = t.open(text, x.limiter.options.Clock())
	}
	x.unverified = errors.Is(err, errNoKeys)
	switch {
	case !t.Required && len(t.Claims) == 0:
		return nil
	case x.unverified:
		return unavailable()
	case x.token == nil:
		x.Header().Set("WWW-Authenticate", "Bearer")
		return &refusal{status: http.StatusUnauthorized, code: TokenRequired, message: "A valid token is required."}
	}
	for _, c := range t.Claims {
		if !x.token.holds(c) {
			return &refusal{status: http.StatusForbidden, code: ClaimRequired, message: "The token lacks " + c.Name + " " + c.Value + "."}
		}
	}
	return nil
}

func (t *tokens) open(text string, now time.Time) (claimSet, error) {
	token, err := jwt.ParseSigned(text, t.allowed)
	if err != nil {
		return nil, err
	}
	keys := []jose.JSONWebKey{{Key: t.Secret}}
	if t.keys != nil {
		keys, err = t.keys.find(token.Headers[0])
		if err != nil {
			return nil, err
		}
	}
	for _, key := range keys {
		var registered jwt.Claims
		var all claimSet
		if token.Claims(key.Key, &registered, &all) == nil && registered.Expiry != nil &&
			registered.ValidateWithLeeway(jwt.Expected{Issuer: t.Issuer, AnyAudience: jwt.Audience{t.Audience}, Time: now}, clockLeeway) == nil {
			return all, nil
		}
	}
	return nil, errors.New("the token is not valid")
}

// A claimSet is the payload of a verified token.
type claimSet map[string]json.RawMessage

// find takes a dot for a step into an object, unless a claim has it in its name.
func (c claimSet) find(name string) json.RawMessage {
	var inner claimSet
	if outer, rest, dotted := strings.Cut(name, "."); c[name] == nil && dotted && json.Unmarshal(c[outer], &inner) == nil {
		return inner.find(rest)
	}
	return c[name]
}

func claimText(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(bytes.TrimSpace(value))
	}
	return text
}

func (c claimSet) holds(want Claim) bool {
	value := c.find(want.Name)
	var list []json.RawMessage
	if json.Unmarshal(value, &list) == nil {
		return slices.ContainsFunc(list, func(item json.RawMessage) bool { return claimText(item) == want.Value })
	}
	// Only scopes are words: a user could put "admin" into a name.
	scopes := want.Name == "scope" || want.Name == "scp"
	return claimText(value) == want.Value || scopes && slices.Contains(strings.Fields(claimText(value)), want.Value)
}
