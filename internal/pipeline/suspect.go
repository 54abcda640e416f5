package pipeline

import (
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/parse"
)

// suspectLocked finds the client of a line, if it is one that can be banned.
func (p *Pipeline) suspectLocked(l *Log, m match, now time.Time) (netip.Addr, bool) {
	addr, found := client.Canonical(m.Addr), m.Addr.IsValid()
	if l.event.Nginx != nil && m.Addr.IsValid() {
		addr, found = parse.ClientOf(l.event.Nginx, m.Addr, p.rules)
	} else if l.event.Nginx != nil {
		addr, found = l.client(p.rules)
	}
	if m.Subnet.IsValid() && !p.admitsSubnetLocked(l, m, now) {
		return addr, false
	}
	reason, protected := p.rules.Protects(client.Single(addr))
	overUnixSocket := l.event.Nginx != nil && l.event.Nginx.OverUnixSocket()
	switch {
	case found && !protected:
		return addr, true
	case m.jail == nil || reason == client.Allowlisted:
	case !protected && addr.IsValid():
		if l.addressMismatches.Note(now) {
			l.addressMismatches.Detail = m.jail.Name
		}
	// A refusal of one of these most likely stands for a client whom the log does not name.
	case (addr.IsValid() || overUnixSocket) && l.noClient.Note(now):
		l.noClient.Detail = "a Unix socket"
		if addr.IsValid() {
			l.noClient.Detail = addr.String() + " (" + reason + ")"
		}
	}
	return addr, false
}

// admitsSubnetLocked keeps a line from banning more than an operator could without --force, or more than nginx's peer.
func (p *Pipeline) admitsSubnetLocked(l *Log, m match, now time.Time) bool {
	if client.IsWide(m.Subnet) || l.event.Nginx != nil && !m.Subnet.IsSingleIP() {
		l.wideSubnets.Note(now)
		l.wideSubnets.Detail = m.jail.Name
		return false
	}
	return !m.jail.IgnoresWithin(m.Subnet)
}

// client is ClientOf for the current line, which is worked out once.
func (l *Log) client(rules *client.Rules) (addr netip.Addr, found bool) {
	if who := &l.who; who.line != l.lines {
		who.addr, who.found = parse.ClientOf(l.event.Nginx, netip.Addr{}, rules)
		who.line = l.lines
	}
	return l.who.addr, l.who.found
}
