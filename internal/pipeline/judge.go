package pipeline

import (
	"cmp"
	"net/http"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/safetext"
)

func (p *Pipeline) judgeLocked(s *Source, now time.Time) {
	why := p.causeLocked(s, now)
	if !why.excused && !why.onlyWitness {
		for _, m := range s.matched {
			p.countMatchLocked(s, m, why, now)
		}
	}
	for _, j := range s.confirmed {
		p.countWitnessLocked(s, j, why, now)
	}
}

func (p *Pipeline) countMatchLocked(s *Source, m match, why cause, now time.Time) {
	addr, found := p.suspectLocked(s, m, now)
	if !found {
		return
	}
	j := m.jail
	at, dated := s.countedAt(m, now)
	if !dated {
		return
	}
	key := p.keyOf(addr)
	p.refreshLocked(key)
	standing, counts := p.countsLocked(j, addr, &s.line, at, now)
	if !counts || j.Filter.Count != filter.EveryLine && !j.novelty.Counts(j.Filter.Count, key, &s.line, at) {
		return
	}
	if p.options.KeepEvidence {
		j.evidence.add(key, addr, at, s.line.Raw)
	}
	if s.kind == nginxlog.Error && len(j.Witnesses) > 0 {
		at, counts = j.witness.Accuse(key, why.zone, at)
		if !counts {
			if !standing.Banned() {
				piledUp := j.witness.Waiting(key) >= min(unconfirmedAlarm, j.witness.Depth)
				j.unconfirmed.add(addr, key, piledUp, now)
			}
			return
		}
		j.unconfirmed.confirm(key)
	}
	if why.zone != 0 {
		why.doubtful = p.doubtsLocked(key, why.zone)
	}
	p.strikeLocked(j, strike{addr: addr, at: at, source: s, doubtful: why.doubtful}, now)
}

func (p *Pipeline) countWitnessLocked(s *Source, j *jailState, why cause, now time.Time) {
	addr, found := p.suspectLocked(s, match{}, now)
	at, dated := s.countedAt(match{jail: j}, now)
	if !found || !dated {
		return
	}
	key := p.keyOf(addr)
	p.refreshLocked(key)
	if _, counts := p.countsLocked(j, addr, &s.line, at, now); !counts {
		return
	}
	if why.excused {
		// Where one error line accuses and another excuses, either may have been planted.
		if j.witness.Waiting(key) > 0 {
			p.strikeLocked(j, strike{addr: addr, at: at, source: s, doubtful: true}, now)
		}
		return
	}
	if zone, paired := j.witness.Confirm(key, at); paired {
		j.unconfirmed.confirm(key)
		p.strikeLocked(j, strike{addr: addr, at: at, source: s, doubtful: p.doubtsLocked(key, zone)}, now)
	}
}

func (p *Pipeline) countsLocked(j *jailState, addr netip.Addr, line *nginxlog.Line, at, now time.Time) (banner.Standing, bool) {
	standing := p.ledger.Standing(addr, at)
	mayBeOwnAnswer := line.Status == http.StatusTooManyRequests && standing.Banned() && at.Unix() > standing.BannedFrom.Unix()
	return standing, !mayBeOwnAnswer && !standing.Exempt && !voided(standing, at, now) && !j.ignores(addr)
}

// misdated is true of an unban from a clock that is ahead or was set back. It must not switch detection off until its date.
func misdated(s banner.Standing, now time.Time) bool {
	return s.UnbannedAt.After(now.Add(5 * time.Second))
}

func voided(s banner.Standing, at, now time.Time) bool {
	return !at.After(s.UnbannedAt) && !misdated(s, now)
}

// A strike comes from the current line of a source, from a route of the proxy, or with neither from another host.
type strike struct {
	addr   netip.Addr
	at     time.Time
	source *Source
	route  string
	// doubtful is true if others may have caused it.
	doubtful bool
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
	key, n := client.KeyOf(prefix), 1
	j.strikes++
	if s.doubtful {
		n = j.hold(key, s.at, now)
	} else if j.held.Len() > 0 && !p.newcomers.SuspectsAny() && !p.excuses.Knows(key) {
		n += j.release(key, s.at)
	}
	if n == 0 {
		return
	}
	if p.options.OnStrike != nil && (s.source == nil || !s.source.backlog) {
		p.options.OnStrike(j.Name, prefix, s.at)
	}
	verdict, earned := j.detector.Strike(key, s.at, n)
	if earned && s.source != nil {
		s.source.noteDelay(now)
	}
	p.concludeLocked(j, s, verdict, earned, now)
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
	if _, spared := p.ledger.Spared(counted, now); j == nil || spared || counted.Bits() < prefix.Bits() || j.ignores(addr) || voided(p.ledger.Standing(addr, at), at, now) {
		return
	}
	p.refreshLocked(client.KeyOf(prefix))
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
	if s := p.ledger.Standing(ban.Client.Addr(), now); misdated(s, now) { // the ledger would take the ban for one that was lifted
		ban.At = s.UnbannedAt.Add(time.Nanosecond)
		if short := ban.At.Add(time.Second).Sub(ban.Until); short > 0 {
			ban.Until = ban.Until.Add(short)
			ban.Keep = ban.Keep.Add(short)
		}
	}
	news, err := p.ledger.Merge(ban.Record, now)
	if err != nil {
		p.full.note(now)
		p.full.detail = err.Error()
	}
	if news {
		p.options.OnBan(ban)
	}
}
