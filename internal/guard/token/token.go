// Package token verifies JSON Web Tokens.
package token

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/key"
)

// A Verifier is the guard of a route that reads tokens.
type Verifier struct {
	*Settings
	env     *guard.Env
	from    key.Part
	allowed []jose.SignatureAlgorithm
	keys    *keySet // nil with a secret
}

// New takes valid settings.
func (s *Store) New(env *guard.Env, settings *Settings) *Verifier {
	v := &Verifier{Settings: settings, env: env, from: settings.place().MustParse()[0], allowed: settings.algorithms()}
	if settings.JWKS != "" {
		v.keys = s.sets.Get(settings.JWKS, func() *keySet { return newKeySet(settings.JWKS) })
	}
	return v
}

// Check is the guard.
func (t *Verifier) Check(r *guard.Request) *guard.Refusal {
	text, refused := t.from.Of(r)
	if refused != nil {
		return refused
	}
	if scheme, rest, spaced := strings.Cut(text, " "); spaced && strings.EqualFold(scheme, "Bearer") {
		text = strings.TrimSpace(rest)
	}
	var claims claimSet
	if text != "" {
		var err error
		claims, err = t.open(text, t.env.Clock())
		r.TokenUnverified = errors.Is(err, errNoKeys)
	}
	if claims != nil {
		r.TokenClaim = func(name string) string { return claimText(claims.find(name)) }
	}
	switch {
	case !t.Required && len(t.Claims) == 0:
		return nil
	case r.TokenUnverified:
		return guard.CannotCheck()
	case claims == nil:
		return &guard.Refusal{Status: http.StatusUnauthorized, Code: guard.TokenRequired, Message: "A valid token is required."}
	}
	for _, c := range t.Claims {
		if !claims.holds(c) {
			return &guard.Refusal{Status: http.StatusForbidden, Code: guard.ClaimRequired, Message: "The token lacks " + c.Name + " " + c.Value + "."}
		}
	}
	return nil
}

func (t *Verifier) open(text string, now time.Time) (claimSet, error) {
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
	expected := jwt.Expected{Issuer: t.Issuer, AnyAudience: jwt.Audience{t.Audience}, Time: now}
	for _, k := range keys {
		var registered jwt.Claims
		var all claimSet
		signed := token.Claims(k.Key, &registered, &all) == nil
		if signed && registered.Expiry != nil && registered.ValidateWithLeeway(expected, clockLeeway) == nil {
			return all, nil
		}
	}
	return nil, errors.New("the token is not valid")
}
