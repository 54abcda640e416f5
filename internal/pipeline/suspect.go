package pipeline

import (
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// suspectLocked finds the client of a line, if it is one that can be banned.
func (p *Pipeline) suspectLocked(s *Source, m match, now time.Time) (netip.Addr, bool) {
	addr, found := client.Canonical(m.Addr), true
	if s.parsed && m.Addr.IsValid() {
		addr, found = ClientOf(&s.line, m.Addr, p.rules)
	} else if s.parsed {
		addr, found = s.client(p.rules)
	}
	reason, protected := p.rules.Protects(client.Single(addr))
	switch {
	case found && !protected:
		return addr, true
	case m.jail == nil || reason == client.Allowlisted:
	case !protected && addr.IsValid():
		if s.framing.note(now) {
			s.framing.detail = m.jail.Name
		}
	// A refusal of one of these most likely stands for a client whom the log does not name.
	case (addr.IsValid() || s.line.OverUnixSocket()) && s.noClient.note(now):
		s.noClient.detail = "a Unix socket"
		if addr.IsValid() {
			s.noClient.detail = addr.String() + " (" + reason + ")"
		}
	}
	return addr, false
}

// client is ClientOf for the current line, which is worked out once.
func (s *Source) client(rules *client.Rules) (addr netip.Addr, found bool) {
	if who := &s.who; who.line != s.lines {
		who.addr, who.found = ClientOf(&s.line, netip.Addr{}, rules)
		who.line = s.lines
	}
	return s.who.addr, s.who.found
}

// ClientOf finds who made the request of a line. Where that fails it returns the logged address.
// If a pattern has named an address, that must be the peer's, or one that a trusted proxy gave.
func ClientOf(line *nginxlog.Line, named netip.Addr, rules *client.Rules) (addr netip.Addr, found bool) {
	peer := client.Canonical(line.Addr())
	named = client.Canonical(named)
	switch {
	case named.IsValid() && line.Kind == nginxlog.Error: // where either may be forged, and the witness decides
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
