package pipeline

import (
	"context"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/fairlock"
	"github.com/edgeban/edgeban/internal/wake"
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
			wake.Up(p.wake)
		}
		p.countWaitingLocked(now)
		p.mu.Unlock()
		p.forgetUnbanned(func() { p.countWaitingLocked(now) })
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

// refreshLocked does for one client what a walk under way has yet to do. It comes before each use of the client's counts.
func (p *Pipeline) refreshLocked(key client.ID) {
	p.forgetIfUnbannedLocked(key)
	if p.adoptions > 0 {
		for _, record := range p.ledger.Covering(p.rules.Prefix(key.Addr())) {
			p.adoptLocked(record)
		}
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
	if j == nil || record.Kind != banner.Ban || record.Client != j.Unit(p.rules.Prefix(record.Client.Addr())) {
		return
	}
	// The ledger may still be removing what a wide unban has voided.
	if record.At.After(p.ledger.Standing(record.Client.Addr(), record.At).UnbannedAt) {
		p.forgetIfUnbannedLocked(client.IDOf(record.Client))
		j.Adopt(record)
	}
}
