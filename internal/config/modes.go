package config

import (
	"math"
	"slices"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/guard/zone"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/registry"
)

// InMode returns the configuration as a mode changes it.
func (c *Config) InMode(mode registry.ModeName) *Config {
	switch mode {
	case registry.Attack:
		return c.tightened()
	case registry.Observe:
		return c.observing()
	}
	return c
}

// observing returns a copy in which jails only observe, and routes and rules refuse nobody.
func (c *Config) observing() *Config {
	changed := c.with(func(j *jail.Settings) { j.Enforce = banner.Observe }, func(r *route.Settings) { r.DryRun = true })
	changed.Suspended = true
	changed.Rules.Suspended = true
	return changed
}

// tightened returns a copy in which jails, lockouts and zones allow so many times less as AttackFactor says.
// Tiers stay, since they are what customers were promised.
func (c *Config) tightened() *Config {
	t := tightening(c.AttackFactor)
	changed := c.with(func(j *jail.Settings) { j.Policy.Ladder = t.ladder(j.Policy.Ladder) }, func(r *route.Settings) {
		r.Zones = t.zones(r.Zones)
		r.AnonymousZones = t.zones(r.AnonymousZones)
		if r.Bots != nil {
			r.Bots = new(*r.Bots)
			r.Bots.Zones = t.zones(r.Bots.Zones)
		}
		if r.Lockout != nil {
			r.Lockout = new(*r.Lockout)
			r.Lockout.Policy.Ladder = t.ladder(r.Lockout.Policy.Ladder)
			r.Lockout.ChallengeAfter = t.failures(r.Lockout.ChallengeAfter)
			r.Lockout.ChallengeAllAfter = t.failures(r.Lockout.ChallengeAllAfter)
		}
	})
	changed.Rules.Rules = slices.Clone(c.Rules.Rules)
	for i, r := range changed.Rules.Rules {
		changed.Rules.Rules[i].Zones = t.zones(r.Zones)
	}
	return changed
}

func (c *Config) with(changeJail func(*jail.Settings), changeRoute func(*route.Settings)) *Config {
	changed := *c
	changed.Jails = slices.Clone(c.Jails)
	changed.Routes = slices.Clone(c.Routes)
	for i, j := range c.Jails {
		changed.Jails[i] = new(*j)
		changeJail(changed.Jails[i])
	}
	for i := range changed.Routes {
		changeRoute(&changed.Routes[i].Settings)
	}
	return &changed
}

type tightening float64

func (t tightening) count(n int) int { return int(math.Ceil(float64(n) / float64(t))) }

// Neither failures nor ladder ever makes one slip enough.
func (t tightening) failures(n int) int { return min(n, max(t.count(n), 2)) }

func (t tightening) ladder(ladder []detector.Rung) []detector.Rung {
	ladder, below := slices.Clone(ladder), 1
	for i := range ladder {
		ladder[i].Strikes = min(max(t.count(ladder[i].Strikes), below+1), ladder[i].Strikes)
		below = ladder[i].Strikes
	}
	return ladder
}

func (t tightening) zones(zones []zone.Settings) []zone.Settings {
	zones = slices.Clone(zones)
	for i, z := range zones {
		z.Connections = t.count(z.Connections)
		if z.Algorithm == "" || z.Algorithm == zone.TokenBucket {
			z.Rate.Per = time.Duration(float64(z.Rate.Per) * float64(t))
			z.Burst = t.count(z.Burst+1) - 1
		} else {
			z.Rate.Requests = t.count(z.Rate.Requests)
		}
		if z.Validate() == nil {
			zones[i] = z
		}
	}
	return zones
}
