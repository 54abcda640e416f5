package route

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/guard/shed"
	"github.com/edgeban/edgeban/internal/guard/zone"
)

// A chain is a route's guards, in the order in which they run. It has only those that its settings ask for.
type chain struct {
	guard.Route
	settings Settings
	// Every client passes credentials, and all but the exempt also addressZones before and limits after them.
	addressZones, credentials, limits []guard.Guard
	// unconditionalZones is all its zones that depend on no token or user agent.
	unconditionalZones []guard.Guard
	lockout            *lockout.Lockout // nil without one
	// smallestZone is its size, for answers that are given before any zone was asked.
	smallestZone int64
}

// maxChallengeDelay is the longest that a zone may be used up, for a challenge still to be worth answering.
const maxChallengeDelay = 5 * time.Second

// newChain is the one place where a guard joins a route.
func (t *Router) newChain(s Settings) *chain {
	c := &chain{Route: guard.Route{Name: s.Name, DryRun: s.DryRun, OnError: s.OnError, Docs: s.Docs, Origins: s.Origins, Page: s.Page.Or(t.options.Page())}, settings: s}
	if s.APIKey != "" {
		c.credentials = append(c.credentials, t.Keys.New(s.APIKey, s.Signed).Check)
	}
	if s.Token != nil {
		c.credentials = append(c.credentials, t.tokens.New(t.env, s.Token).Check)
	}
	c.addZones(t.env)
	if s.Lockout != nil {
		c.lockout = t.Lockouts.New(s.Name, s.Lockout)
		c.limits = append(c.limits, c.lockout.Check)
		c.IgnoreClientAbort = true
	}
	if !s.DryRun && s.MayChallenge() {
		c.limits = append(c.limits, t.Challenges.New(s.Challenge, s.Bots.challenged()).Check)
	}
	if !s.DryRun && s.LatencyTarget > 0 {
		shedder := t.shedders.Get(s.Name, shed.New)
		shedder.SetTarget(s.LatencyTarget)
		c.limits = append(c.limits, shedder.Check)
		c.IgnoreClientAbort = true
	}
	return c
}

func (c *chain) addZones(env *guard.Env) {
	s := c.settings
	newZone := func(settings zone.Settings) *zone.Zone {
		settings.DryRun = settings.DryRun || s.DryRun
		c.IgnoreClientAbort = c.IgnoreClientAbort || settings.Connections > 0
		return zone.New(env, settings)
	}
	for _, settings := range s.Zones {
		switch z := newZone(settings); {
		case z.Key.IsAddress():
			c.addressZones = append(c.addressZones, z.Check)
		case z.Key.NeedsToken() && len(s.AnonymousZones) > 0:
			c.limits = append(c.limits, onlyIf(func(r *guard.Request) bool { return r.TokenClaim != nil }, z.Check))
		default:
			c.limits = append(c.limits, z.Check)
			c.unconditionalZones = append(c.unconditionalZones, z.Check)
		}
		if size := settings.Rule().Size; size > 0 && !settings.DryRun && !s.DryRun {
			c.smallestZone = min(size, cmp.Or(c.smallestZone, size))
		}
	}
	c.unconditionalZones = slices.Concat(c.addressZones, c.unconditionalZones)
	for _, settings := range s.AnonymousZones {
		c.limits = append(c.limits, newZone(settings).CheckAnonymous)
	}
	if s.Bots != nil {
		for _, settings := range s.Bots.Zones {
			c.limits = append(c.limits, onlyIf(func(r *guard.Request) bool { return s.Bots.suspects(r.HTTP) }, newZone(settings).Check))
		}
	}
}

func onlyIf(applies func(*guard.Request) bool, check guard.Guard) guard.Guard {
	return func(r *guard.Request) *guard.Refusal {
		if !applies(r) {
			return nil
		}
		return check(r)
	}
}

// check leads a request past the guards, and past further zones between its credentials and limits. Then it pays.
// A refusal's wait is the longest of all that would refuse the next try.
func (c *chain) check(r *guard.Request, furtherZones []guard.Guard) *guard.Refusal {
	refused := c.passAndPay(r, furtherZones)
	switch {
	case refused == nil:
	case refused.Challenge != nil:
		refused.Challenge.Postpone(r.NextWait())
	case refused.Status == http.StatusTooManyRequests:
		refused.Wait = max(refused.Wait, r.NextWait())
	}
	return refused
}

// waitBesidesBan is how long the route would still refuse a banned client. It counts nothing.
func (c *chain) waitBesidesBan(r *guard.Request) time.Duration {
	if r.Route.DryRun {
		return 0
	}
	_ = guard.Pass(r, c.unconditionalZones) // a request that one cannot read waits for the rest
	if c.lockout == nil {
		return r.NextWait()
	}
	return max(r.NextWait(), c.lockout.Wait(r))
}

func (c *chain) passAndPay(r *guard.Request, furtherZones []guard.Guard) *guard.Refusal {
	refused := c.passGuards(r, furtherZones)
	if refused == nil {
		return r.Pay()
	}
	clientsFault := refused.Status < http.StatusTooManyRequests || refused.KeyHasAddress
	if refused.IsStrike || !clientsFault {
		return refused
	}
	if refused.Challenge != nil && !r.Bill.PaidEarly() {
		if wait := r.NextWait(); wait > maxChallengeDelay {
			refused = guard.TooManyRequests(wait)
		}
	}
	// It is no strike, so its address pays all the same, or a flood of such requests would be free.
	if byZone := r.PayOwnCharges(); byZone != nil {
		byZone.Wait = max(byZone.Wait, refused.Wait)
		return byZone
	}
	return refused
}

func (c *chain) passGuards(r *guard.Request, furtherZones []guard.Guard) *guard.Refusal {
	if r.Client.Exempt {
		if c.lockout != nil {
			c.lockout.Watch(r)
		}
		return guard.Pass(r, c.credentials)
	}
	if refused := guard.Pass(r, c.addressZones); refused != nil {
		return refused
	}
	r.MarkAddressCharges()
	for _, guards := range [...][]guard.Guard{c.credentials, furtherZones, c.limits} {
		if refused := guard.Pass(r, guards); refused != nil {
			return refused
		}
	}
	return nil
}
