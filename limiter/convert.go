package limiter

import (
	"net/http"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/challenge"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/guard/token"
	"github.com/edgeban/edgeban/internal/guard/zone"
)

// The types of this package are a promise to Go programs, and the guards' own are free to change.
// This file turns the one into the other.

func each[From, To any](list []From, convert func(From) To) (converted []To) {
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

func (k Key) internal() key.Spec      { return key.Spec(k) }
func (m Match) internal() route.Match { return route.Match(m) }

func (z Zone) internal() zone.Settings {
	return zone.Settings{
		Name: z.Name, Key: z.Key.internal(), Rate: zone.Rate(z.Rate), Algorithm: zone.Algorithm(z.Algorithm), Burst: z.Burst, Delay: z.Delay,
		Connections: z.Connections, Bandwidth: z.Bandwidth, BandwidthAfter: z.BandwidthAfter, DryRun: z.DryRun, Local: z.Local, Sync: z.Sync,
	}
}

func (t *Tier) internal() *apikey.Tier {
	if t == nil {
		return nil
	}
	return &apikey.Tier{Rate: zone.Rate(t.Rate), Burst: t.Burst, Quota: t.Quota, Monthly: t.Monthly}
}

func (p Patterns) internal() lockout.Patterns {
	return lockout.Patterns{Headers: each(p.Headers, func(h HeaderPattern) lockout.HeaderPattern { return lockout.HeaderPattern(h) }), Body: p.Body}
}

func (l *Lockout) internal() *lockout.Settings {
	if l == nil {
		return nil
	}
	return &lockout.Settings{
		Keys: each(l.Keys, Key.internal), Policy: l.Policy, Failure: l.Failure, Success: l.Success,
		FailurePatterns: l.FailurePatterns.internal(), SuccessPatterns: l.SuccessPatterns.internal(),
		ChallengeKeys: each(l.ChallengeKeys, Key.internal), ChallengeAfter: l.ChallengeAfter, ChallengeAllAfter: l.ChallengeAllAfter,
	}
}

func (t *Token) internal() *token.Settings {
	if t == nil {
		return nil
	}
	return &token.Settings{
		From: t.From.internal(), Secret: t.Secret, JWKS: t.JWKS, Algorithms: t.Algorithms, Issuer: t.Issuer, Audience: t.Audience,
		Required: t.Required, Claims: each(t.Claims, func(c Claim) token.Claim { return token.Claim(c) }),
	}
}

func (b *Bots) internal() *route.Bots {
	if b == nil {
		return nil
	}
	return &route.Bots{UserAgent: b.UserAgent, MissingHeaders: b.MissingHeaders, Zones: each(b.Zones, Zone.internal), Challenged: b.Challenged}
}

func (c Challenge) internal() challenge.Settings {
	return challenge.Settings{
		Provider: challenge.Provider(c.Provider), Difficulty: c.Difficulty,
		SiteKey: c.SiteKey, Secret: c.Secret, VerifyURL: c.VerifyURL, MinScore: c.MinScore, Hosts: c.Hosts,
	}
}

func (r Route) internal() route.Settings {
	return route.Settings{
		Name: r.Name, Match: each(r.Match, Match.internal), Zones: each(r.Zones, Zone.internal), Lockout: r.Lockout.internal(),
		APIKey: r.APIKey.internal(), Signed: r.Signed, Token: r.Token.internal(), AnonymousZones: each(r.AnonymousZones, Zone.internal),
		Bots: r.Bots.internal(), Challenge: r.Challenge.internal(), LatencyTarget: r.LatencyTarget,
		DryRun: r.DryRun, OnError: counter.OnError(r.OnError), Docs: r.Docs, Origins: r.Origins, Handler: r.Handler,
	}
}

func (o Options) internal() route.Options {
	converted := route.Options{
		Redis: o.Redis, Prefix: o.Prefix, Clock: o.Clock, ClockDrivesCounts: o.ClockDrivesCounts,
		Usage: each(o.Usage, func(u Usage) apikey.Usage { return apikey.Usage(u) }),
	}
	if o.Identify != nil {
		converted.Identify = func(r *http.Request) guard.Client { return o.Identify(r).internal() }
	}
	if o.Consumer != nil {
		converted.Consumer = func(text string) (apikey.Consumer, bool) {
			c, known := o.Consumer(text)
			return apikey.Consumer{Name: c.Name, Tier: c.Tier.internal(), Secret: c.Secret}, known
		}
	}
	if o.Observe != nil {
		converted.Observe = func(e route.Event) { o.Observe(exportEvent(e)) }
	}
	return converted
}

func (c Client) internal() guard.Client {
	return guard.Client{Addr: c.Addr, Prefix: c.Prefix, Proxied: c.Proxied, Exempt: c.Exempt, BannedFor: c.BannedFor}
}

func exportClient(c guard.Client) Client {
	return Client{Addr: c.Addr, Prefix: c.Prefix, Proxied: c.Proxied, Exempt: c.Exempt, BannedFor: c.BannedFor}
}

func exportEvent(e route.Event) Event {
	return Event{
		Request: e.Request, Client: exportClient(e.Client), Route: e.Route, Status: e.Status, Code: Code(e.Code), Zone: e.Zone,
		DryRuns: e.DryRuns, Earned: e.Earned, FailedLogin: e.FailedLogin,
	}
}
