// Package identify tells the gate and the proxy who a client is, and whether it is banned.
package identify

import (
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/guard"
)

// An Identifier is safe for concurrent use.
type Identifier struct {
	ledger   *banner.Ledger
	rules    atomic.Pointer[client.Rules]
	enforced atomic.Bool
}

// New returns one that must be configured before use.
func New(ledger *banner.Ledger) *Identifier { return &Identifier{ledger: ledger} }

// Configure says who is a proxy, and whether bans are enforced at all.
func (i *Identifier) Configure(rules *client.Rules, enforced bool) {
	i.rules.Store(rules)
	i.enforced.Store(enforced)
}

// Rules are those in force.
func (i *Identifier) Rules() *client.Rules { return i.rules.Load() }

// Request finds the client of a request, behind any trusted proxy.
func (i *Identifier) Request(r *http.Request) guard.Client {
	rules := i.Rules()
	sender := rules.Sender(r)
	if sender.Garbled { // a bad header must not win a client the privileges of its proxy
		return guard.Client{Addr: sender.Addr, Prefix: rules.Prefix(sender.Addr), Proxied: sender.Proxied}
	}
	who := i.Addr(sender.Addr)
	who.Proxied = sender.Proxied
	return who
}

// Addr describes the client at a canonical address.
func (i *Identifier) Addr(addr netip.Addr) guard.Client {
	rules, now := i.Rules(), clock.Now()
	standing := i.ledger.Standing(addr, now)
	who := guard.Client{Addr: addr, Prefix: rules.Prefix(addr), Exempt: standing.Exempt || rules.Allows(addr)}
	who.Challenged = standing.Challenged && i.enforced.Load()
	if standing.Banned() && i.enforced.Load() {
		who.BannedFor = standing.BannedUntil.Sub(now)
	}
	return who
}
