package pipeline

import (
	"context"
	"net/netip"
	"time"

	"github.com/gaissmai/bart"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/fairlock"
)

// removalsAtOnce bounds those that are taken under one hold of the lock. They mean nothing to a jail.
const removalsAtOnce = 2000

// Run keeps the jails in step with the ledger and counts the strikes that found the pipeline busy, until ctx ends.
// A caller that only reads lines can do without it, since each batch catches up with the ledger too.
func (p *Pipeline) Run(ctx context.Context, now func() time.Time) {
	for stopping := false; !stopping; {
		select {
		case <-ctx.Done():
			stopping = true
		case <-p.feed.Ready():
		case <-p.wake:
		}
		p.mu.Lock()
		p.catchUpLocked()
		if p.feed.Waiting() {
			p.signal()
		}
		p.countWaitingLocked(now)
		p.mu.Unlock()
		p.forgetUnbanned(func() { p.countWaitingLocked(now) })
	}
}

func (p *Pipeline) signal() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// catchUpLocked tells the detectors what operators and other hosts have decided.
func (p *Pipeline) catchUpLocked() {
	if !p.feed.Waiting() {
		return
	}
	changes, _ := p.feed.TakeSome(removalsAtOnce)
	for _, change := range changes {
		for record := range change.Added() {
			if record.Kind == banner.Unban {
				p.forgetLocked(record.Client)
			}
		}
	}
	p.adoptAllLocked(changes)
}

func (p *Pipeline) forgetLocked(unbanned netip.Prefix) {
	if counted := p.rules.Prefix(unbanned.Addr()); unbanned == counted {
		for _, j := range p.jails {
			j.Forget(client.IDOf(counted))
		}
	} else if unbanned.Bits() < counted.Bits() {
		p.unbanned.add(unbanned)
		p.signal()
	}
}

// unbannedRanges are those whose clients the jails are still to forget. Finding them takes a walk over all
// clients, which serves any number of ranges. A client that comes up before then is forgotten on the spot.
type unbannedRanges struct {
	// Each range has a rising number, and each client that of the last range when it was forgotten.
	ranges    bart.Table[int]
	last      int
	forgotten map[client.ID]int
}

func (u *unbannedRanges) add(prefix netip.Prefix) {
	if u.last == 0 {
		u.forgotten = map[client.ID]int{}
	}
	u.last++
	u.ranges.Insert(prefix, u.last)
}

func (u *unbannedRanges) covers(key client.ID) bool {
	if u.last == 0 || !u.ranges.Contains(key.Addr()) {
		return false
	}
	for _, number := range u.ranges.Supernets(client.Single(key.Addr())) {
		if number > u.forgotten[key] {
			return true
		}
	}
	return false
}

// forgetUnbanned calls meanwhile now and then, with the lock held.
func (p *Pipeline) forgetUnbanned(meanwhile func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	unbanned, pause := p.unbanned, fairlock.Pauser(&p.mu)
	last := unbanned.last
	if last == 0 {
		return
	}
	for _, j := range p.jails {
		j.ForgetFunc(func(key client.ID) bool {
			pause()
			meanwhile()
			return unbanned.covers(key)
		})
	}
	if unbanned.last == last {
		p.unbanned = &unbannedRanges{}
	}
}

// refreshLocked does for one client what a walk under way has yet to do. It comes before each use of the client's counts.
func (p *Pipeline) refreshLocked(key client.ID) {
	p.forgetIfUnbannedLocked(key)
	if p.adoptions > 0 {
		for _, record := range p.ledger.Covering(p.rules.Prefix(key.Addr())) {
			p.adoptLocked(record)
		}
	}
}

func (p *Pipeline) forgetIfUnbannedLocked(key client.ID) {
	if !p.unbanned.covers(key) {
		return
	}
	p.unbanned.forgotten[key] = p.unbanned.last
	for _, j := range p.jails {
		j.Forget(key)
	}
}

// adoptLedgerLocked lets go of the lock between pages.
func (p *Pipeline) adoptLedgerLocked() {
	p.adoptions++
	cursor := p.ledger.Walk()
	for page := cursor.Next(); len(page) > 0; page = cursor.Next() {
		p.adoptAllLocked(page)
		fairlock.Yield(&p.mu)
	}
	p.adoptions--
}

func (p *Pipeline) adoptAllLocked(changes []banner.Change) {
	for _, change := range changes {
		for _, record := range change.After {
			p.adoptLocked(record)
		}
	}
}

func (p *Pipeline) adoptLocked(record banner.Record) {
	j := p.jailLocked(record.Jail)
	if j == nil || record.Kind != banner.Ban || record.Client != p.rules.Prefix(record.Client.Addr()) {
		return
	}
	// The ledger may still be removing what a wide unban has voided.
	if record.At.After(p.ledger.Standing(record.Client.Addr(), record.At).UnbannedAt) {
		p.forgetIfUnbannedLocked(client.IDOf(record.Client))
		j.Adopt(record)
	}
}
