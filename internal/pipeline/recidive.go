package pipeline

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/client"
)

// isOffenceLocked reports whether a ban that is about to be entered is a strike in the jails for repeaters. One flood
// often earns several bans, in two jails or on two rungs, so a ban on ports that are already closed is none.
func (p *Pipeline) isOffenceLocked(ban Ban, now time.Time) bool {
	j := p.jailLocked(ban.Jail)
	if j == nil || j.CountsBans || !ban.Enforce.ShutsOut() || !ban.Addr.IsValid() {
		return false
	}
	return !p.ledger.StandingOn(ban.Addr, ban.Ports, now).Banned()
}

func (p *Pipeline) countOffenceLocked(ban Ban, now time.Time) {
	for _, j := range p.jails {
		if j.CountsBans && !j.Ignores(ban.Addr) {
			p.refreshLocked(client.IDOf(ban.Client))
			line := fmt.Appendf(nil, "%s banned by [%s]: %s", ban.At.Format(time.RFC3339), ban.Jail, ban.Reason)
			j.AddEvidence(client.IDOf(ban.Client), ban.Addr, ban.At, line)
			p.strikeLocked(j, strike{addr: ban.Addr, at: ban.At}, now)
		}
	}
}

// A PastBan is one by a jail, from the history.
type PastBan struct {
	Client    netip.Prefix
	Jail      string
	At, Until time.Time
}

// RecallBans tells a jail for repeaters of the bans before the start, which must be in order.
func (p *Pipeline) RecallBans(jailName string, bans []PastBan, now time.Time) {
	bannedUntil := map[netip.Prefix]time.Time{}
	for _, ban := range bans {
		if ban.Jail != jailName && !ban.At.Before(bannedUntil[ban.Client]) {
			bannedUntil[ban.Client] = ban.Until
			p.AddRemoteStrikes(jailName, ban.Client, ban.At, 1, now)
		}
	}
}
