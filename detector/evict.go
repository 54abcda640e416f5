package detector

import (
	"time"

	"github.com/edgeban/edgeban/internal/evict"
)

// Len is the number of keys tracked.
func (d *Detector[K]) Len() int { return len(d.states) }

// Evicted is the number of keys that were dropped at the cap while they still mattered.
func (d *Detector[K]) Evicted() uint64 { return d.evicted }

// Sweep drops the keys against which nothing is held any more.
func (d *Detector[K]) Sweep(now time.Time) { d.SweepPausing(now, func() {}) }

// SweepPausing is Sweep for a caller that holds a lock. It calls pause after each key, and the
// Detector may be used by others until that returns.
func (d *Detector[K]) SweepPausing(now time.Time, pause func()) {
	stamp := now.UnixNano()
	for key, t := range d.states {
		if d.nearness(t, stamp) == 0 {
			delete(d.states, key)
		}
		pause()
	}
	d.releaseIfEmpty()
}

// releaseIfEmpty is needed since a map never shrinks.
func (d *Detector[K]) releaseIfEmpty() {
	if len(d.states) == 0 {
		d.states = map[K]*keyState{}
	}
}

// makeRoom evicts the keys furthest from a lockout first. Each loses its strikes and starts again from zero.
func (d *Detector[K]) makeRoom(now int64) {
	if len(d.states) < d.maxKeys {
		return
	}
	evicted := evict.Tenth(d.states, d.maxKeys, func(state *keyState) int {
		if nearness := d.nearness(state, now); nearness > 0 {
			return nearness
		}
		return evict.Expired
	})
	d.evicted += uint64(evicted)
}

// nearness ranks a key from 0, for nothing held, up to one above the top rung, for a lockout in force.
func (d *Detector[K]) nearness(t *keyState, now int64) int {
	top := d.policy.top().Strikes
	if now < t.until {
		return top + 1
	}
	return min(len(d.strikesInWindow(t, now))+d.offences(t, now), top)
}
