package pipeline

import (
	"cmp"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/filter/failregex"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/safetext"
)

func (p *Pipeline) judgeLocked(l *Log, now time.Time) {
	why := p.causeLocked(l, now)
	if !why.excused && !why.onlyWitness {
		for _, m := range l.matched {
			p.countMatchLocked(l, m, why, now)
		}
		for _, r := range l.putOff {
			p.putOffLocked(l, r, why, now)
		}
	}
	for _, j := range l.confirmed {
		p.countWitnessLocked(l, j, why, now)
	}
}

func (p *Pipeline) countMatchLocked(l *Log, m match, why cause, now time.Time) {
	addr, found := p.suspectLocked(l, m, now)
	if !found {
		return
	}
	j := m.jail
	at, dated := l.countedAt(m, now)
	if !dated {
		return
	}
	standing, counts := p.countsLocked(j, addr, &l.event, at, now)
	if !counts {
		return
	}
	key := p.keyOf(addr)
	p.refreshLocked(key)
	if !j.IsDistinct(key, &l.event, at) {
		return
	}
	if p.options.KeepEvidence {
		j.AddEvidence(key, addr, at, l.event.Shown())
	}
	if l.event.Kind == parse.Error && len(j.Witnesses) > 0 {
		at, counts = j.Witness.AddErrorLine(key, why.zone, at)
		if !counts {
			if !standing.Banned() {
				j.NoteUnconfirmed(addr, key, now)
			}
			return
		}
		j.NoteConfirmed(key)
	}
	if why.zone != 0 {
		why.doubtful = p.doubtsLocked(key, why.zone)
	}
	p.strikeLocked(j, strike{addr: addr, at: at, log: l, found: m.Match, doubtful: why.doubtful}, now)
}

func (p *Pipeline) countWitnessLocked(l *Log, j *jail.Jail, why cause, now time.Time) {
	addr, found := p.suspectLocked(l, match{}, now)
	at, dated := l.countedAt(match{jail: j}, now)
	if !found || !dated {
		return
	}
	if _, counts := p.countsLocked(j, addr, &l.event, at, now); !counts {
		return
	}
	key := p.keyOf(addr)
	p.refreshLocked(key)
	if why.excused {
		// Where one error line accuses and another excuses, either may have been planted.
		if j.Witness.Waiting(key) > 0 {
			p.strikeLocked(j, strike{addr: addr, at: at, log: l, doubtful: true}, now)
		}
		return
	}
	if zone, paired := j.Witness.AddRefusal(key, at); paired {
		j.NoteConfirmed(key)
		p.strikeLocked(j, strike{addr: addr, at: at, log: l, doubtful: p.doubtsLocked(key, zone)}, now)
	}
}

func (p *Pipeline) countsLocked(j *jail.Jail, addr netip.Addr, event *parse.Event, at, now time.Time) (banner.Standing, bool) {
	standing := p.ledger.Standing(addr, at)
	tooMany := event.Nginx != nil && event.Nginx.Status == http.StatusTooManyRequests
	mayBeOwnAnswer := tooMany && standing.Banned() && at.Unix() > standing.BannedFrom.Unix()
	return standing, !mayBeOwnAnswer && !standing.Exempt && !voided(standing, at, now) && !j.Ignores(addr)
}

// misdated is true of an unban from a clock that is ahead or was set back. It must not switch detection off until its date.
func misdated(s banner.Standing, now time.Time) bool {
	return s.UnbannedAt.After(now.Add(5 * time.Second))
}

func voided(s banner.Standing, at, now time.Time) bool {
	return !at.After(s.UnbannedAt) && !misdated(s, now)
}

// A strike comes from the current line of a log, from a route of the proxy, or with neither from another host.
type strike struct {
	addr  netip.Addr
	at    time.Time
	log   *Log
	route string
	found filter.Match
	// doubtful is true if others may have caused it.
	doubtful bool
}

func (s strike) place() string {
	if s.log != nil && s.log.event.Nginx != nil {
		return safetext.Excerpt(s.log.event.Nginx.Path())
	}
	return s.route
}

// clientOf is what a strike counts against: the subnet that its line names, if that is wider than one client.
func (p *Pipeline) clientOf(s strike) netip.Prefix {
	counted := p.rules.Prefix(s.addr)
	if subnet := s.found.Subnet; subnet.IsValid() && subnet.Bits() < counted.Bits() {
		return subnet
	}
	return counted
}

func (s strike) captures() []failregex.Capture {
	if s.found.User != nil {
		return []failregex.Capture{{Name: "user", Text: string(s.found.User)}}
	}
	return s.found.Captures
}

// strikeLocked passes on only fresh strikes: those of a backlog may have gone out before a crash.
func (p *Pipeline) strikeLocked(j *jail.Jail, s strike, now time.Time) {
	prefix := p.clientOf(s)
	key, n := client.IDOf(prefix), 1
	j.Strikes++
	if s.doubtful {
		n = j.Hold(key, s.at, now)
	} else if j.HoldsAny() && !p.newcomers.SuspectsAny() && !p.excuses.Knows(key) {
		n += j.Release(key, s.at)
	}
	if n == 0 {
		return
	}
	if p.options.OnStrike != nil && (s.log == nil || !s.log.backlog) {
		p.options.OnStrike(j.SharedName(), prefix, s.at)
	}
	verdict, earned := j.AddStrikes(key, s.at, n, now)
	if !earned {
		return
	}
	if s.log != nil {
		s.log.noteDelay(now)
	}
	p.banLocked(j, s, verdict, now)
}

// AddRemoteStrikes counts another host's strikes, if this host's own rules would have.
func (p *Pipeline) AddRemoteStrikes(jailName string, counted netip.Prefix, at time.Time, n int, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	addr := client.Canonical(counted.Addr())
	j, prefix := p.sharingJailLocked(jailName), p.rules.Prefix(addr)
	if at.After(now) {
		at = now
	}
	if _, spared := p.ledger.Spared(counted, now); j == nil || spared || j.Ignores(addr) {
		return
	}
	if counted.Bits() < prefix.Bits() || voided(p.ledger.Standing(addr, at), at, now) {
		return
	}
	p.refreshLocked(client.IDOf(prefix))
	verdict, earned := j.AddRemoteStrikes(client.IDOf(prefix), at, n, now)
	if earned {
		p.banLocked(j, strike{addr: addr, at: at}, verdict, now)
	}
}

// sharingJailLocked returns the jail that takes strikes which are shared under a name, or nil.
func (p *Pipeline) sharingJailLocked(sharedName string) *jail.Jail {
	name, _, isMarked := strings.Cut(sharedName, "/")
	if j := p.jailLocked(name); j != nil && (!isMarked || j.SharedName() == sharedName) {
		return j
	}
	return nil
}

func (p *Pipeline) banLocked(j *jail.Jail, last strike, verdict detector.Verdict, now time.Time) {
	prefix := p.clientOf(last)
	key := client.IDOf(prefix)
	if j.CountsNetworks() && j.IgnoresWithin(j.Unit(prefix)) {
		p.spareLocked(j, key)
		return
	}
	ban := Ban{
		Record: j.Record(j.Unit(prefix), verdict, p.settings.Node), Addr: cmp.Or(j.LastAddr(key), last.addr),
		Evidence: j.Evidence(key, verdict.At.Add(-j.Policy.Window)), Strikes: j.Policy.Ladder[verdict.Rung-1].Strikes,
		Captures: last.captures(), Route: last.place(), Read: now, FromLog: j.Filter != nil,
	}
	if prefix != p.rules.Prefix(last.addr) {
		ban.Addr = netip.Addr{}
	}
	decided := func(spared bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if spared {
			p.spareLocked(j, key)
		} else {
			p.enterLocked(ban, now)
		}
	}
	if p.options.Screen == nil || !p.options.Screen(ban, decided) {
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
	if ban.Client != p.rules.Prefix(ban.Addr) { // a network's last address was only for the screen
		ban.Addr = netip.Addr{}
	}
	isOffence := p.isOffenceLocked(ban, now)
	news, err := p.ledger.Merge(ban.Record, now)
	if err != nil {
		p.ledgerFull.Note(now)
		p.ledgerFull.Detail = err.Error()
	}
	if news {
		p.options.OnBan(ban)
	}
	if news && isOffence {
		p.countOffenceLocked(ban, now)
	}
}
