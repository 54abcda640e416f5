package pipeline

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/nginxlog"
	"github.com/edgeban/edgeban/internal/safetext"
)

// leakGrace is how long after a ban a request that was already under way may still be served.
const leakGrace = 5 * time.Second

// A suspect is a client that can be banned, as one line shows it.
type suspect struct {
	addr   netip.Addr
	prefix netip.Prefix
	key    client.Key
}

func (p *Pipeline) judgeLocked(s *Source, now time.Time) {
	who, found := p.suspectLocked(s, now)
	if !found {
		return
	}
	for _, j := range s.matched {
		at := s.timeFor(j, now)
		standing, counts := p.countsLocked(j, who, &s.line, at)
		if !counts {
			continue
		}
		if p.options.KeepEvidence {
			j.evidence.add(who.key, at, s.line.Raw)
		}
		if len(j.Witnesses) > 0 {
			if at, counts = j.witness.Accuse(who.key, at); !counts {
				if !standing.Banned() {
					j.unconfirmed.note(now)
				}
				continue
			}
			j.unconfirmed = notice{}
		}
		p.strikeLocked(j, who.prefix, at, !s.backlog, now)
	}
	for _, j := range s.confirmed {
		at := s.timeFor(j, now)
		if _, counts := p.countsLocked(j, who, &s.line, at); counts && j.witness.Confirm(who.key, at) {
			j.unconfirmed = notice{}
			p.strikeLocked(j, who.prefix, at, !s.backlog, now)
		}
	}
}

// timeFor is when the line counts: at its own time, but never later than now. A fresh line whose
// stamp has no zone counts on arrival, so that a wrong zone cannot switch detection off.
func (s *Source) timeFor(j *jailState, now time.Time) time.Time {
	if s.line.Time.IsZero() || s.kind == nginxlog.Error && !s.backlog {
		return now
	}
	if at := s.timeIn(j.Zone); at.Before(now) {
		return at
	}
	return now
}

func (p *Pipeline) suspectLocked(s *Source, now time.Time) (suspect, bool) {
	addr, found := ClientOf(&s.line, p.rules)
	reason, protected := p.rules.Protects(client.Single(addr))
	if found && !protected {
		prefix := p.rules.Prefix(addr)
		return suspect{addr, prefix, client.KeyOf(prefix)}, true
	}
	// A refusal of one of these most likely stands for a client whom the log does not name.
	proxy := (addr.IsValid() || s.line.OverUnixSocket()) && reason != client.Allowlisted
	if proxy && len(s.matched) > 0 && s.noClient.note(now) {
		s.noClient.detail = "a Unix socket"
		if addr.IsValid() {
			s.noClient.detail = addr.String() + " (" + reason + ")"
		}
	}
	return suspect{}, false
}

// ClientOf finds who made the request of a line. Where that fails it returns the logged address.
func ClientOf(line *nginxlog.Line, rules *client.Rules) (addr netip.Addr, found bool) {
	peer := client.Canonical(line.Addr())
	if !rules.Trusts(peer) {
		return peer, peer.IsValid()
	}
	if addr, found := rules.Forwarded(line.Variable(rules.HeaderVariable)); found {
		return addr, true
	}
	return peer, false
}

func (p *Pipeline) countsLocked(j *jailState, who suspect, line *nginxlog.Line, at time.Time) (banner.Standing, bool) {
	standing := p.ledger.Standing(who.addr, at)
	mayBeOwnAnswer := line.Status == http.StatusTooManyRequests && standing.Banned() && at.Unix() > standing.BannedFrom.Unix()
	return standing, !mayBeOwnAnswer && !standing.Exempt && at.After(standing.UnbannedAt) && !j.ignores(who.addr)
}

// strikeLocked passes on only fresh strikes: those of a backlog may have gone out before a crash.
func (p *Pipeline) strikeLocked(j *jailState, prefix netip.Prefix, at time.Time, fresh bool, now time.Time) {
	if j.strikes++; fresh && p.options.OnStrike != nil {
		p.options.OnStrike(j.Name, prefix, at)
	}
	verdict, earned := j.detector.Strike(client.KeyOf(prefix), at, 1)
	p.concludeLocked(j, prefix, verdict, earned, now)
}

// Strike counts a strike that comes from no log, unless the client is one that is never banned.
func (p *Pipeline) Strike(jail string, addr netip.Addr, evidence []byte, now time.Time) (reason string, spared bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	if !addr.IsValid() {
		return "a Unix socket", true
	}
	reason, spared = p.ledger.Spared(client.Single(addr), now)
	if j, prefix := p.jailLocked(jail), p.rules.Prefix(addr); j != nil && !spared && !j.ignores(addr) {
		j.evidence.add(client.KeyOf(prefix), now, evidence)
		p.strikeLocked(j, prefix, now, true, now)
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
	p.concludeLocked(j, prefix, verdict, earned, now)
}

func (p *Pipeline) concludeLocked(j *jailState, prefix netip.Prefix, verdict detector.Verdict, earned bool, now time.Time) {
	if evicted := j.detector.Evicted(); evicted > j.evicting.count {
		j.evicting.count, j.evicting.last = evicted, now
	}
	if !earned {
		return
	}
	ban := Ban{Record: j.record(prefix, verdict, p.node)}
	news, err := p.ledger.Merge(ban.Record, now)
	if err != nil {
		p.full.note(now)
		p.full.detail = err.Error()
	}
	if news {
		ban.Evidence = j.evidence.of(client.KeyOf(prefix), verdict.At.Add(-j.Policy.Window))
		p.options.OnBan(ban)
	}
}

func (p *Pipeline) noticeLeakLocked(s *Source, now time.Time) {
	switch s.line.Status {
	case 0, http.StatusTooManyRequests, http.StatusBadRequest, http.StatusRequestTimeout, 444, 499:
		return // refused, or what a connection that was cut off looks like
	}
	addr, found := ClientOf(&s.line, p.rules)
	if !found || s.line.Time.IsZero() {
		return
	}
	standing := p.ledger.Standing(addr, s.line.Time)
	if !standing.Banned() || s.line.Time.Add(-s.line.Duration()).Sub(standing.KnownSince) <= leakGrace {
		return
	}
	if p.leaks.note(now) {
		p.leaks.detail = s.path + ": " + safetext.Excerpt(s.line.Raw)
	}
}
