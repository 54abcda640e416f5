package parse

import (
	"net/netip"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// ClientOf finds who made the request of a line. Where that fails it returns the logged address.
// If a pattern has named an address, that must be the peer's, or one that a trusted proxy gave.
func ClientOf(line *nginxlog.Line, named netip.Addr, rules *client.Rules) (addr netip.Addr, found bool) {
	peer := client.Canonical(line.Addr())
	named = client.Canonical(named)
	switch {
	case named.IsValid() && line.IsError: // where either may be forged, and the witness decides
		return named, true
	case !rules.Trusts(peer):
		return peer, peer.IsValid() && (!named.IsValid() || named == peer)
	}
	if addr, found := rules.Forwarded(line.Variable(rules.HeaderVariable)); found {
		return addr, true
	}
	if named.IsValid() && !line.Logs(rules.HeaderVariable) {
		return named, true
	}
	return peer, false
}
