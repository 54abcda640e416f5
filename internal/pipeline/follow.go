package pipeline

import (
	"context"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/jail"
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
	p.hasRefreshed = false
	changes, _ := p.feed.TakeSome(removalsAtOnce)
	for _, change := range changes {
		for record := range change.Added() {
			if record.Kind == banner.Unban {
				p.forgetLocked(record.Client)
			} else if j := p.jailLocked(record.Jail); j != nil && j.HasStrikes(record) { // which the ban ends, even once it is gone
				p.adoptLocked(record)
			}
		}
	}
}

// refreshLocked comes before each use of a client's counts. The jails learn of its bans only now, since most banned clients never come back.
func (p *Pipeline) refreshLocked(key client.ID) {
	if p.hasRefreshed && p.refreshed == key {
		return
	}
	p.refreshed = key
	p.hasRefreshed = true
	p.forgetIfUnbannedLocked(key)
	for _, record := range p.ledger.Covering(p.rules.Prefix(key.Addr())) {
		p.adoptLocked(record)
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

// spareLocked has a jail forget the strikes of a client that it may not ban. Its earlier bans still count.
func (p *Pipeline) spareLocked(j *jail.Jail, key client.ID) {
	j.Forget(key)
	p.hasRefreshed = false
}
