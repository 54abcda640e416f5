package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/challenge"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/guard/token"
	"github.com/edgeban/edgeban/internal/guard/zone"
	"github.com/edgeban/edgeban/internal/ini"
)

// This file reads what a route asks of its callers, and tiers.

func readTier(s namedSection) (t apikey.Tier) {
	read(s.section, "rate", &t.Rate, zone.ParseRate)
	read(s.section, "burst", &t.Burst, between(0, 1e9))
	read(s.section, "quota", &t, t.WithQuota)
	s.refuseUnknown()
	if err := t.Validate(); err != nil && (s.raw("rate") == nil || t.Rate.Per > 0) {
		s.mistake(s.own.Position, fmt.Sprintf("[%s]: %v", s.own.Name, err))
	}
	return t
}

func (l limits) readCallers(s *section, r *route.Settings) {
	signed, validity := false, time.Minute
	read(s, "api_key", &r.APIKey, func(text string) (key.Spec, error) { return key.Spec(text), nil })
	read(s, "signed", &signed, parseBool)
	read(s, "signature_validity", &validity, duration.ParseWindow)
	if signed {
		r.Signed = validity
	}
	read(s, "anonymous_zones", &r.AnonymousZones, listOf(l.zone))
	read(s, "latency_target", &r.LatencyTarget, parseLatency)

	var bots route.Bots
	read(s, "bot_user_agent", &bots.UserAgent, parseUserAgents)
	read(s, "bot_missing_headers", &bots.MissingHeaders, listOf(parseHeaderName))
	read(s, "bot_zones", &bots.Zones, listOf(l.zone))
	read(s, "bot_challenge", &bots.Challenged, parseBool)
	if bots.Challenged || len(bots.Zones) > 0 || s.own.Value("bot_user_agent") != nil || s.own.Value("bot_missing_headers") != nil {
		r.Bots = &bots
	}
	read(s, "challenge", &r.Challenge.Provider, oneOf(challenge.Altcha, challenge.Turnstile, challenge.HCaptcha, challenge.ReCaptcha))
	read(s, "challenge_difficulty", &r.Challenge.Difficulty, between(1, 100_000_000))
	read(s, "challenge_site_key", &r.Challenge.SiteKey, parseText)
	read(s, "challenge_secret_file", &r.Challenge.Secret, secretFile(s.loader, parsePassword))
	read(s, "challenge_min_score", &r.Challenge.MinScore, parsePositive)
	read(s, "challenge_hosts", &r.Challenge.Hosts, func(text string) (string, error) { return strings.Join(ini.List(text), " "), nil })
	read(s, "challenge_verify_url", &r.Challenge.VerifyURL, parseURL)
	r.Token = readToken(s, r)
}

// readToken returns nil for a route that has no use for tokens, so that the keys can stand in [DEFAULT].
func readToken(s *section, r *route.Settings) *token.Settings {
	var t token.Settings
	var secret string
	read(s, "jwt_from", &t.From, parseKey)
	read(s, "jwt_secret_file", &secret, secretFile(s.loader, parsePassword))
	read(s, "jwks_url", &t.JWKS, parseURL)
	read(s, "jwt_algorithms", &t.Algorithms, listOf(func(name string) (string, error) {
		return strings.Replace(strings.ToUpper(name), "EDDSA", "EdDSA", 1), nil
	}))
	read(s, "jwt_issuer", &t.Issuer, parseText)
	read(s, "jwt_audience", &t.Audience, parseText)
	read(s, "require_token", &t.Required, parseBool)
	read(s, "require_claim", &t.Claims, listOf(parseClaim))
	t.Secret = []byte(secret)

	var keys []key.Spec
	for _, z := range r.Zones {
		keys = append(keys, z.Key)
	}
	if r.Lockout != nil {
		keys = slices.Concat(keys, r.Lockout.Keys, r.Lockout.ChallengeKeys)
	}
	if !t.Required && len(t.Claims)+len(r.AnonymousZones) == 0 && !slices.ContainsFunc(keys, key.Spec.NeedsToken) {
		if v := cmp.Or(s.own.Value("jwks_url"), s.own.Value("jwt_secret_file")); v != nil {
			s.warn(v.Position, fmt.Sprintf("[%s] never looks at a token, and lets requests without one through: set require_token = true", s.own.Name))
		}
		return nil
	}
	if s.raw("jwt_secret_file") == nil && s.raw("jwks_url") == nil || t.Issuer == "" || t.Audience == "" {
		s.mistake(s.own.Position, fmt.Sprintf("[%s] reads tokens, and so needs jwt_issuer, jwt_audience, and jwt_secret_file or jwks_url", s.own.Name))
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
