package rules

import (
	"slices"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/crawler"
	"github.com/edgeban/edgeban/internal/guard/challenge"
	"github.com/edgeban/edgeban/internal/guard/zone"
	"github.com/edgeban/edgeban/internal/rules/lists"
)

// Settings are the rules, and what they need.
type Settings struct {
	// Rules are in the order in which they are tried.
	Rules []Rule
	// Lists has those that some rule names, and one for each condition on a database.
	Lists    []lists.Settings
	Pass     challenge.PassSettings
	Crawlers crawler.Settings
	// Ports are those on which rules drop.
	Ports banner.Ports
	// HasGate is true if the proxy's requests are taken to have passed the gate.
	HasGate bool
	// Suspended makes every rule a dry run, and keeps all out of the kernel.
	Suspended bool
}

// Has reports whether any rule is such.
func (s Settings) Has(such func(Rule) bool) bool { return slices.ContainsFunc(s.Rules, such) }

// An Action is what a rule does with a request.
type Action string

// The actions, from the mildest. Limit is that of a rule which has only zones.
const (
	Allow     Action = "allow"
	Limit     Action = "limit"
	Challenge Action = "challenge"
	Deny      Action = "deny"
	Drop      Action = "drop"
)

// Refuses reports whether no request gets past the action, whatever it brings.
func (a Action) Refuses() bool { return a == Deny || a == Drop }

// An Occasion is what when names.
type Occasion string

// The occasions.
const (
	Attack Occasion = "attack"
	Crowd  Occasion = "crowd"
)

// A Rule matches the requests for which all of its conditions hold.
type Rule struct {
	Name   string
	Action Action
	// DryRun counts, and leaves the request to the next rule.
	DryRun bool
	// It is in force on any occasion of When, or always if there is none, but on none of NotWhen.
	When, NotWhen []Occasion
	Addresses     []AddressCondition
	Request       []RequestCondition
	Zones         []zone.Settings
}

// WaitsForCrowd reports whether a crowd changes what the rule does.
func (r Rule) WaitsForCrowd() bool {
	return slices.Contains(r.When, Crowd) || slices.Contains(r.NotWhen, Crowd)
}

// HasZones reports whether the rule limits.
func (r Rule) HasZones() bool { return len(r.Zones) > 0 }

// ShowsPages reports whether the rule needs nginx to pass edgeban's own answers on.
func (r Rule) ShowsPages() bool { return !r.DryRun && (r.Action == Challenge || r.HasZones()) }

func (r Rule) isInForce(holds func(Occasion) bool) bool {
	return (len(r.When) == 0 || slices.ContainsFunc(r.When, holds)) && !slices.ContainsFunc(r.NotWhen, holds)
}
