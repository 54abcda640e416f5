// Package client decides who a request came from, and who must never be banned.
package client

import (
	"bytes"
	"net/netip"
	"slices"

	"github.com/gaissmai/bart"
)

// Why an address is never banned.
const (
	Loopback       = "loopback"
	LinkLocal      = "link-local"
	OwnAddress     = "an address of this host"
	Gateway        = "a gateway of this host"
	RedisServer    = "a Redis server of this host"
	TrustedProxy   = "a trusted proxy"
	Allowlisted    = "on the allowlist"
	CloudflareEdge = "a Cloudflare proxy"
	Private        = "a private address"
)

// A Policy is the operator's part of the rules.
type Policy struct {
	TrustedProxies []netip.Prefix
	// Header is where trusted proxies name the client, and HeaderVariable how nginx logs it.
	Header, HeaderVariable string
	Allow                  []netip.Prefix
	BanPrivate             bool
	IPv6Prefix             int
}

// A ProtectedAddr is an address that this host depends on.
type ProtectedAddr struct {
	Addr   netip.Addr
	Reason string
}

// Rules are a policy applied to one host. They never change, and are safe for concurrent use.
type Rules struct {
	Policy
	proxies, allowed addrTable
	protected        reasonTable
	prefixes         []netip.Prefix
}

// These hide bart's types. Each importer that saw them would compile their methods again, for seconds.
type (
	addrTable   interface{ Contains(netip.Addr) bool }
	reasonTable interface {
		addrTable
		LookupPrefixLPM(netip.Prefix) (around netip.Prefix, reason string, found bool)
	}
)

// NewRules builds the rules for a host.
func NewRules(policy Policy, protected []ProtectedAddr) *Rules {
	var proxies, allowed bart.Lite
	for _, prefix := range policy.TrustedProxies {
		proxies.Insert(prefix)
	}
	for _, prefix := range policy.Allow {
		allowed.Insert(prefix)
	}
	var reasons bart.Table[string]
	protect := func(reason string, prefixes ...netip.Prefix) {
		for _, prefix := range prefixes {
			reasons.Insert(prefix, reason)
		}
	}
	// Where two reasons name the same prefix, the later one is given.
	protect(CloudflareEdge, Cloudflare...)
	if !policy.BanPrivate {
		protect(Private, private...)
	}
	protect(TrustedProxy, policy.TrustedProxies...)
	protect(Allowlisted, policy.Allow...)
	protect(LinkLocal, linkLocal...)
	protect(Loopback, loopback...)
	for _, addr := range protected {
		protect(addr.Reason, Single(Canonical(addr.Addr)))
	}
	// Leaving out what a wider prefix covers keeps the list steady while containers come and go.
	var all []netip.Prefix
	for prefix := range reasons.All() {
		all = append(all, prefix)
	}
	return &Rules{Policy: policy, proxies: &proxies, allowed: &allowed, protected: &reasons, prefixes: Outermost(all)}
}

// Protects reports whether all of client is safe from bans, and why.
func (r *Rules) Protects(client netip.Prefix) (reason string, protected bool) {
	if !r.protected.Contains(client.Addr()) { // which is far quicker, and settles it for most
		return "", false
	}
	around, reason, protected := r.protected.LookupPrefixLPM(client)
	if protected && client.Contains(workers) && client != around && slices.Contains(Cloudflare, around) {
		return "", false
	}
	return reason, protected
}

// Prefixes lists all that is protected, in order and without overlaps.
func (r *Rules) Prefixes() []netip.Prefix { return r.prefixes }

// Prefix is the unit in which a canonical address is counted and banned.
func (p *Policy) Prefix(addr netip.Addr) netip.Prefix {
	if addr.Is4() {
		return Single(addr)
	}
	return netip.PrefixFrom(addr, p.IPv6Prefix).Masked()
}

// Trusts reports whether a canonical address is a trusted proxy.
func (r *Rules) Trusts(addr netip.Addr) bool { return r.proxies.Contains(addr) && addr != workers }

// Allows reports whether a canonical address is on the allowlist.
func (r *Rules) Allows(addr netip.Addr) bool { return r.allowed.Contains(addr) }

// Forwarded finds the client in the header that a trusted proxy sent. Each proxy appends its peer,
// so it is the last address that is no trusted proxy; all that stands before it is that client's word.
func (r *Rules) Forwarded(header []byte) (netip.Addr, bool) {
	for len(header) > 0 {
		comma := bytes.LastIndexByte(header, ',')
		addr, wellFormed := parseHop(string(bytes.Trim(header[comma+1:], " \t")))
		if !wellFormed {
			break
		}
		if !r.Trusts(addr) {
			return addr, true
		}
		header = header[:max(comma, 0)]
	}
	return netip.Addr{}, false
}

// parseHop reads one entry of a forwarding header, to which some load balancers add a port.
func parseHop(hop string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(hop)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(hop)
		addr = withPort.Addr()
	}
	return Canonical(addr), addr.IsValid() && addr.Zone() == ""
}
