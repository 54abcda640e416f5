package pipeline

import (
	"iter"
	"net/netip"

	"github.com/gaissmai/bart"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/fairlock"
	"github.com/edgeban/edgeban/internal/wake"
)

// unbannedRanges are those whose clients the jails are still to forget. Finding them takes a walk over all
// clients, which serves any number of ranges. A client that comes up before then is forgotten on the spot.
type unbannedRanges struct {
	// Each range has a rising number, and each client that of the last range when it was forgotten.
	ranges    rangeTable
	last      int
	forgotten map[client.ID]int
}

// A rangeTable hides bart's type, which each importer would otherwise compile again.
type rangeTable interface {
	Insert(netip.Prefix, int)
	Contains(netip.Addr) bool
	Supernets(netip.Prefix) iter.Seq2[netip.Prefix, int]
}

//go:noinline
func newRangeTable() rangeTable { return &bart.Table[int]{} }

func (u *unbannedRanges) add(prefix netip.Prefix) {
	if u.last == 0 {
		u.ranges = newRangeTable()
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

func (p *Pipeline) forgetIfUnbannedLocked(key client.ID) {
	if !p.unbanned.covers(key) {
		return
	}
	p.unbanned.forgotten[key] = p.unbanned.last
	for _, j := range p.jails {
		j.Forget(key)
	}
}

func (p *Pipeline) forgetLocked(unbanned netip.Prefix) {
	if counted := p.rules.Prefix(unbanned.Addr()); unbanned == counted {
		for _, j := range p.jails {
			j.Forget(client.IDOf(counted))
		}
	} else if unbanned.Bits() < counted.Bits() {
		p.unbanned.add(unbanned)
		wake.Up(p.wake)
	}
}
