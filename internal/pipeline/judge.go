package pipeline

import (
	"cmp"
	"net/http"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/nginxlog"
	"github.com/edgeban/edgeban/internal/safetext"
)

// leakGrace is how long after a ban a request that was already under way may still be served.
const leakGrace = 5 * time.Second

func (p *Pipeline) judgeLocked(s *Source, now time.Time) {
	for _, m := range s.matched {
		j, at := m.jail, s.countedAt(m, now)
		addr, found := p.suspectLocked(s, m, now)
		if !found {
			continue
		}
		standing, counts := p.countsLocked(j, addr, &s.line, at)
		key := client.KeyOf(p.rules.Prefix(addr))
		if !counts || j.Filter.Count != jail.EveryLine && !j.novelty.Counts(j.Filter.Count, key, &s.line, at) {
			continue
		}
		if p.options.KeepEvidence {
			j.evidence.add(key, addr, at, s.line.Raw)
		}
		if s.kind == nginxlog.Error && len(j.Witnesses) > 0 {
			if at, counts = j.witness.Accuse(key, at); !counts {
				if !standing.Banned() {
					j.unconfirmed.note(now)
				}
				continue
			}
			j.unconfirmed = notice{}
		}
		p.strikeLocked(j, strike{addr: addr, at: at, source: s}, now)
	}
	if len(s.confirmed) == 0 {
		return
	}
	addr, found := p.suspectLocked(s, match{}, now)
	for _, j := range s.confirmed {
		at := s.countedAt(match{jail: j}, now)
		if _, counts := p.countsLocked(j, addr, &s.line, at); found && counts && j.witness.Confirm(client.KeyOf(p.rules.Prefix(addr)), at) {
			j.unconfirmed = notice{}
			p.strikeLocked(j, strike{addr: addr, at: at, source: s}, now)
		}
	}
}

// countedAt is the line's own time, but never later than now. A fresh line whose stamp has
// no zone counts on arrival, so that a wrong zone cannot switch detection off.
func (s *Source) countedAt(m match, now time.Time) time.Time {
	if zoned := s.parsed && s.kind == nginxlog.Access || !s.parsed && m.Stamp.Zoned(); !zoned && !s.backlog {
		return now
	}
	if at := s.timeOf(m, now); !at.IsZero() && at.Before(now) {
		return at
	}
	return now
}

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
	peer, named := client.Canonical(line.Addr()), client.Canonical(named)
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

func (p *Pipeline) countsLocked(j *jailState, addr netip.Addr, line *nginxlog.Line, at time.Time) (banner.Standing, bool) {
	standing := p.ledger.Standing(addr, at)
	mayBeOwnAnswer := line.Status == http.StatusTooManyRequests && standing.Banned() && at.Unix() > standing.BannedFrom.Unix()
	return standing, !mayBeOwnAnswer && !standing.Exempt && at.After(standing.UnbannedAt) && !j.ignores(addr)
}

// A strike comes from the current line of a source, from a route of the proxy, or with neither from another host.
type strike struct {
	addr   netip.Addr
	at     time.Time
	source *Source
	route  string
}

func (s strike) place() string {
	if s.source != nil && s.source.parsed {
		return safetext.Excerpt(s.source.line.Path())
	}
	return s.route
}

// strikeLocked passes on only fresh strikes: those of a backlog may have gone out before a crash.
func (p *Pipeline) strikeLocked(j *jailState, s strike, now time.Time) {
	prefix := p.rules.Prefix(s.addr)
	if j.strikes++; p.options.OnStrike != nil && (s.source == nil || !s.source.backlog) {
		p.options.OnStrike(j.Name, prefix, s.at)
	}
	verdict, earned := j.detector.Strike(client.KeyOf(prefix), s.at, 1)
	p.concludeLocked(j, s, verdict, earned, now)
}

// Strike counts a strike that comes from no log, unless the client is one that is never banned.
func (p *Pipeline) Strike(jail string, addr netip.Addr, route string, evidence []byte, now time.Time) (reason string, spared bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	if !addr.IsValid() {
		return "a Unix socket", true
	}
	reason, spared = p.ledger.Spared(client.Single(addr), now)
	if j, prefix := p.jailLocked(jail), p.rules.Prefix(addr); j != nil && !spared && !j.ignores(addr) {
		j.evidence.add(client.KeyOf(prefix), addr, now, evidence)
		p.strikeLocked(j, strike{addr: addr, at: now, route: route}, now)
	}
	return reason, spared
}

// Hear counts another host's strikes, if this host's own rules would have.
func (p *Pipeline) Hear(jail string, counted netip.Prefix, at time.Time, n int, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	addr := client.Canonical(counted.Addr())
	j, prefix := p.jailLocked(jail), p.rules.Prefix(addr)
	if at.After(now) {
		at = now
	}
	if _, spared := p.ledger.Spared(counted, now); j == nil || spared || counted.Bits() < prefix.Bits() || j.ignores(addr) || !at.After(p.ledger.Standing(addr, at).UnbannedAt) {
		return
	}
	verdict, earned := j.detector.Hear(client.KeyOf(prefix), at, n)
	p.concludeLocked(j, strike{addr: addr, at: at}, verdict, earned, now)
}

func (p *Pipeline) concludeLocked(j *jailState, last strike, verdict detector.Verdict, earned bool, now time.Time) {
	if evicted := j.detector.Evicted(); evicted > j.evicting.count {
		j.evicting.count, j.evicting.last = evicted, now
	}
	if !earned {
		return
	}
	prefix := p.rules.Prefix(last.addr)
	key := client.KeyOf(prefix)
	ban := Ban{Record: j.record(prefix, verdict, p.node), Evidence: j.evidence.of(key, verdict.At.Add(-j.Policy.Window)), Route: last.place(), Read: now}
	decided := func(spared bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if spared {
			j.forget(key)
		} else {
			p.enterLocked(ban, now)
		}
	}
	// The proxy's refusals are a client's own doing, whoever it is.
	if p.options.Vet == nil || j.Filter == nil || !p.options.Vet(cmp.Or(j.evidence.lastAddr(key), last.addr), decided) {
		p.enterLocked(ban, now)
	}
}

func (p *Pipeline) enterLocked(ban Ban, now time.Time) {
	news, err := p.ledger.Merge(ban.Record, now)
	if err != nil {
		p.full.note(now)
		p.full.detail = err.Error()
	}
	if news {
		p.options.OnBan(ban)
	}
}

func (p *Pipeline) noticeLeakLocked(s *Source, now time.Time) {
	switch s.line.Status {
	case 0, http.StatusTooManyRequests, http.StatusBadRequest, http.StatusRequestTimeout, 444, 499:
		return // refused, or what a connection that was cut off looks like
	}
	addr, found := s.client(p.rules)
	if !found || s.line.Time.IsZero() {
		return
	}
	standing := p.ledger.Standing(addr, s.line.Time)
	if !standing.Banned() {
		return
	}
	if began := s.line.Time.Add(-s.line.Duration()); began.Sub(standing.KnownSince) <= leakGrace || began.Sub(p.resumed) <= leakGrace {
		return
	}
	if p.leaks.note(now) {
		p.leaks.detail = s.path + ": " + safetext.Excerpt(s.line.Raw)
	}
}
