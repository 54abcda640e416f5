package limits

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/config/reader"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/challenge"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/guard/token"
	"github.com/edgeban/edgeban/internal/guard/zone"
	"github.com/edgeban/edgeban/internal/ini"
	"github.com/edgeban/edgeban/internal/ini/value"
)

// This file reads what a route asks of its callers, and tiers.

func readTier(s reader.NamedSection) (t apikey.Tier) {
	reader.Key(s.Section, "rate", &t.Rate, zone.ParseRate)
	reader.Key(s.Section, "burst", &t.Burst, value.Between(0, 1e9))
	reader.Key(s.Section, "quota", &t, t.WithQuota)
	s.RefuseUnknown()
	if err := t.Validate(); err != nil && (s.Raw("rate") == nil || t.Rate.Per > 0) {
		s.Mistake(s.Own.Position, fmt.Sprintf("[%s]: %v", s.Own.Name, err))
	}
	return t
}

func (l routeReader) readCallers(s *reader.Section, r *route.Settings) {
	signed, validity := false, time.Minute
	reader.Key(s, "api_key", &r.APIKey, func(text string) (key.Spec, error) { return key.Spec(text), nil })
	reader.Key(s, "signed", &signed, value.Bool)
	reader.Key(s, "signature_validity", &validity, duration.ParseWindow)
	if signed {
		r.Signed = validity
	}
	reader.Key(s, "anonymous_zones", &r.AnonymousZones, value.ListOf(l.zones.Use))
	reader.Key(s, "latency_target", &r.LatencyTarget, parseLatency)

	var bots route.Bots
	reader.Key(s, "bot_user_agent", &bots.UserAgent, parseUserAgents)
	reader.Key(s, "bot_missing_headers", &bots.MissingHeaders, value.ListOf(value.HeaderName))
	reader.Key(s, "bot_zones", &bots.Zones, value.ListOf(l.zones.Use))
	reader.Key(s, "bot_challenge", &bots.Challenged, value.Bool)
	if bots.Challenged || len(bots.Zones) > 0 || s.Own.Value("bot_user_agent") != nil || s.Own.Value("bot_missing_headers") != nil {
		r.Bots = &bots
	}
	r.Challenge = ReadChallenge(s)
	r.Token = readToken(s, r)
}

// ReadChallenge reads the keys that [pass] and a route share.
func ReadChallenge(s *reader.Section) (c challenge.Settings) {
	reader.Key(s, "challenge", &c.Provider, value.OneOf(challenge.Altcha, challenge.Turnstile, challenge.HCaptcha, challenge.ReCaptcha))
	reader.Key(s, "challenge_difficulty", &c.Difficulty, value.Between(1, 100_000_000))
	reader.Key(s, "challenge_site_key", &c.SiteKey, value.Text)
	reader.Key(s, "challenge_secret_file", &c.Secret, reader.SecretFile(s.Loader, reader.Password))
	reader.Key(s, "challenge_min_score", &c.MinScore, value.Positive)
	reader.Key(s, "challenge_hosts", &c.Hosts, func(text string) (string, error) { return strings.Join(ini.List(text), " "), nil })
	reader.Key(s, "challenge_verify_url", &c.VerifyURL, value.URL)
	return c
}

// readToken returns nil for a route that has no use for tokens, so that the keys can stand in [DEFAULT].
func readToken(s *reader.Section, r *route.Settings) *token.Settings {
	var t token.Settings
	var secret string
	reader.Key(s, "jwt_from", &t.From, parseKey)
	reader.Key(s, "jwt_secret_file", &secret, reader.SecretFile(s.Loader, reader.Password))
	reader.Key(s, "jwks_url", &t.JWKS, value.URL)
	reader.Key(s, "jwt_algorithms", &t.Algorithms, value.ListOf(func(name string) (string, error) {
		return strings.Replace(strings.ToUpper(name), "EDDSA", "EdDSA", 1), nil
	}))
	reader.Key(s, "jwt_issuer", &t.Issuer, value.Text)
	reader.Key(s, "jwt_audience", &t.Audience, value.Text)
	reader.Key(s, "require_token", &t.Required, value.Bool)
	reader.Key(s, "require_claim", &t.Claims, value.ListOf(parseClaim))
	t.Secret = []byte(secret)

	var keys []key.Spec
	for _, z := range r.Zones {
		keys = append(keys, z.Key)
	}
	if r.Lockout != nil {
		keys = slices.Concat(keys, r.Lockout.Keys, r.Lockout.ChallengeKeys)
	}
	if !t.Required && len(t.Claims)+len(r.AnonymousZones) == 0 && !slices.ContainsFunc(keys, key.Spec.NeedsToken) {
		if v := cmp.Or(s.Own.Value("jwks_url"), s.Own.Value("jwt_secret_file")); v != nil {
			s.Warn(v.Position, fmt.Sprintf("[%s] never looks at a token, and lets requests without one through: set require_token = true", s.Own.Name))
		}
		return nil
	}
	if s.Raw("jwt_secret_file") == nil && s.Raw("jwks_url") == nil || t.Issuer == "" || t.Audience == "" {
		s.Mistake(s.Own.Position, fmt.Sprintf("[%s] reads tokens, and so needs jwt_issuer, jwt_audience, and jwt_secret_file or jwks_url", s.Own.Name))
	}
	return &t
}

var claimPattern = regexp.MustCompile(`^((?:\w+://)?[^:]+):(.+)$`)

func parseClaim(text string) (token.Claim, error) {
	m := claimPattern.FindStringSubmatch(text)
	if m == nil {
		return token.Claim{}, fmt.Errorf("%q is no claim: write NAME:VALUE, as in scope:admin", text)
	}
	return token.Claim{Name: m[1], Value: m[2]}, nil
}

func parseUserAgents(text string) (*regexp.Regexp, error) {
	if text == "" {
		return nil, nil
	}
	return regexp.Compile("(?i)" + strings.ReplaceAll(text, "\n", "|"))
}

func parseLatency(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil && text != "0" {
		return 0, fmt.Errorf("%q needs a unit: write 200ms or 2s", text)
	}
	return duration.Parse(text)
}

var sizePattern = regexp.MustCompile(`^(\d{1,9})\s*([kmg]?)(?:i?b)?(?:/s)?$`)

// parseSize reads bytes as nginx does: 500k, 10m, 1g.
func parseSize(text string) (int64, error) {
	m := sizePattern.FindStringSubmatch(strings.ToLower(text))
	if m == nil {
		return 0, fmt.Errorf("%q is no number of bytes: write 500k, 10m or 1g", text)
	}
	n, err := strconv.ParseInt(m[1], 10, 64)
	return n << map[string]int{"k": 10, "m": 20, "g": 30}[m[2]], err
}
