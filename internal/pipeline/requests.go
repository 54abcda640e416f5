package pipeline

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/wake"
)

// maxWaitingStrikes bounds those that wait for the pipeline. Further ones do not count.
const maxWaitingStrikes = 100_000

// A RequestStrike is one that comes from no log.
type RequestStrike struct {
	Jail          string
	Addr          netip.Addr
	Route, Target string
	Evidence      []byte
	At            time.Time
}

// waitingStrikes has a lock of its own, so that no request waits for the pipeline's.
type waitingStrikes struct {
	any atomic.Bool

	mu      sync.Mutex
	strikes []RequestStrike
	dropped int
}

func (w *waitingStrikes) add(s RequestStrike) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.any.Store(true)
	if len(w.strikes) == maxWaitingStrikes {
		w.dropped++
		return
	}
	w.strikes = append(w.strikes, s)
}

func (w *waitingStrikes) take() (strikes []RequestStrike, dropped int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	strikes, dropped = w.strikes, w.dropped
	w.strikes, w.dropped = nil, 0
	w.any.Store(false)
	return strikes, dropped
}

// Strike counts a strike, unless the client is one that is never banned. If the pipeline is busy, Run counts it.
func (p *Pipeline) Strike(s RequestStrike) (reason string, spared bool) {
	if !s.Addr.IsValid() {
		return "a Unix socket", true
	}
	if reason, spared := p.ledger.Spared(client.Single(s.Addr), s.At); spared {
		return reason, true
	}
	if !p.mu.TryLock() {
		p.waiting.add(s)
		wake.Up(p.wake)
		return "", false
	}
	defer p.mu.Unlock()
	p.catchUpLocked()
	p.countRequestLocked(s, s.At)
	return "", false
}

func (p *Pipeline) countWaitingLocked(now func() time.Time) {
	if !p.waiting.any.Load() {
		return
	}
	strikes, dropped := p.waiting.take()
	at := now()
	for _, s := range strikes {
		if !voided(p.ledger.Standing(s.Addr, s.At), s.At, at) {
			p.countRequestLocked(s, at)
		}
	}
	if dropped > 0 {
		p.droppedStrikes.Note(at)
	}
}

func (p *Pipeline) countRequestLocked(s RequestStrike, now time.Time) {
	j, key := p.jailLocked(s.Jail), p.keyOf(s.Addr)
	if j == nil || j.Ignores(s.Addr) || j.SparesTarget(s.Target) {
		return
	}
	p.refreshLocked(key)
	j.AddEvidence(key, s.Addr, s.At, s.Evidence)
	p.strikeLocked(j, strike{addr: s.Addr, at: s.At, route: s.Route}, now)
}
