// Package detector turns strikes into verdicts: exact sliding windows, lockout
// ladders and offence history, for any kind of key.
//
// It has no clock and does no I/O. Time is an argument, and enforcing or storing
// a verdict is the caller's business.
package detector

import (
	"slices"
	"time"
)

// A Verdict locks a key out from At until Until.
type Verdict struct {
	At, Until time.Time
	// Rung is the place on the ladder, from 1.
	Rung int
	// Top marks the last rung, under which nothing is counted.
	Top bool
	// Offences is how many times the key has reached the last rung, after decay, this time included.
	Offences int
}

// A Standing is what a Detector holds against a key at one moment.
type Standing struct {
	Strikes  int
	Offences int
	// Until is the end of the lockout in force, or zero.
	Until time.Time
}

// A Detector counts strikes per key. It is not safe for concurrent use.
type Detector[K comparable] struct {
	policy  Policy
	maxKeys int
	// Pointers halve what a table takes while it grows.
	tallies map[K]*tally
	evicted uint64
}

// A tally is one key's strikes and what remains of its latest verdict.
type tally struct {
	strikes  []int64 // Unix nanoseconds, ascending
	until    int64
	offences int32
	rung     int16
	top      bool
	// own is true if some of the strikes were seen here, and not only heard of.
	own bool
	// first holds the strikes of most keys, which saves them a cache miss and an allocation.
	first [3]int64
}

// New returns a Detector that tracks at most maxKeys keys. The policy must be valid.
func New[K comparable](policy Policy, maxKeys int) *Detector[K] {
	return &Detector[K]{policy: policy, maxKeys: max(maxKeys, 1), tallies: map[K]*tally{}}
}

// SetPolicy changes the rules and keeps the counts. The policy must be valid.
func (d *Detector[K]) SetPolicy(policy Policy) { d.policy = policy }

// Strike counts n strikes at one moment, and returns the verdict that they earn, if any.
// Strikes may come out of order; the window always ends at the key's newest.
func (d *Detector[K]) Strike(key K, at time.Time, n int) (Verdict, bool) {
	return d.count(key, at, n, true)
}

// Hear counts strikes that another Detector saw. They earn a verdict only if this one saw some of the
// key's strikes itself, so that among many detectors only the few that are concerned decide.
func (d *Detector[K]) Hear(key K, at time.Time, n int) (Verdict, bool) {
	return d.count(key, at, n, false)
}

func (d *Detector[K]) count(key K, at time.Time, n int, own bool) (Verdict, bool) {
	stamp := at.UnixNano()
	if n <= 0 {
		return Verdict{}, false
	}
	t := d.tally(key, stamp)
	if t.top && stamp < t.until {
		return Verdict{}, false
	}
	newest := stamp
	if len(t.strikes) > 0 {
		newest = max(stamp, t.strikes[len(t.strikes)-1])
	}
	if newest-stamp >= int64(d.policy.Window) {
		return Verdict{}, false
	}

	t.strikes = d.live(t, newest)
	before := len(t.strikes)
	t.own = own || t.own && before > 0
	place, _ := slices.BinarySearch(t.strikes, stamp+1)
	for range min(n, d.policy.top().Strikes) {
		t.strikes = slices.Insert(t.strikes, place, stamp)
	}

	rung := d.crossed(before, len(t.strikes))
	top := rung == len(d.policy.Ladder)
	if rung == 0 || !t.own || !top && newest < t.until && rung <= int(t.rung) {
		t.strikes = t.strikes[max(len(t.strikes)-d.policy.top().Strikes, 0):]
		return Verdict{}, false
	}
	verdict := Verdict{At: at.Add(time.Duration(newest - stamp)), Rung: rung, Top: top, Offences: d.offences(t, newest)}
	length := d.policy.Ladder[rung-1].Duration
	if top {
		length = d.policy.topDuration(verdict.Offences)
		verdict.Offences++
	}
	verdict.Until = verdict.At.Add(length)
	t.submit(verdict)
	return verdict, true
}

// tally makes one if there is none.
func (d *Detector[K]) tally(key K, now int64) *tally {
	t := d.tallies[key]
	if t == nil {
		d.makeRoom(now)
		t = &tally{}
		t.strikes, d.tallies[key] = t.first[:0], t
	}
	return t
}

// Adopt takes over a verdict that was reached elsewhere, or before a restart.
// Adopting the same one again, or one that ends sooner than the key's own, changes nothing.
func (d *Detector[K]) Adopt(key K, verdict Verdict) {
	if t := d.tally(key, verdict.At.UnixNano()); verdict.Until.UnixNano() > t.until {
		t.submit(verdict)
	}
}

// Standing reports what is held against key.
func (d *Detector[K]) Standing(key K, now time.Time) Standing {
	t, stamp := d.tallies[key], now.UnixNano()
	if t == nil {
		return Standing{}
	}
	standing := Standing{Strikes: len(d.live(t, stamp)), Offences: d.offences(t, stamp)}
	if stamp < t.until {
		standing.Until = time.Unix(0, t.until)
	}
	return standing
}

// Forget drops a key's strikes, lockout and history.
func (d *Detector[K]) Forget(key K) { delete(d.tallies, key) }

// ForgetFunc forgets every key for which match is true.
func (d *Detector[K]) ForgetFunc(match func(K) bool) {
	for key := range d.tallies {
		if match(key) {
			delete(d.tallies, key)
		}
	}
}

// crossed is the highest rung that a count passes on its way from before to after, or 0.
func (d *Detector[K]) crossed(before, after int) int {
	// A count can stand above the top only after SetPolicy lowered it, and must still fire.
	if after >= d.policy.top().Strikes {
		return len(d.policy.Ladder)
	}
	for i, rung := range slices.Backward(d.policy.Ladder) {
		if before < rung.Strikes && rung.Strikes <= after {
			return i + 1
		}
	}
	return 0
}

func (d *Detector[K]) live(t *tally, now int64) []int64 {
	first, _ := slices.BinarySearch(t.strikes, now-int64(d.policy.Window)+1)
	return t.strikes[first:]
}

func (d *Detector[K]) offences(t *tally, now int64) int {
	return d.policy.remembered(int(t.offences), time.Duration(now-t.until))
}

func (t *tally) submit(verdict Verdict) {
	t.until, t.rung, t.top, t.offences = verdict.Until.UnixNano(), int16(verdict.Rung), verdict.Top, int32(verdict.Offences)
	if verdict.Top {
		first, _ := slices.BinarySearch(t.strikes, t.until)
		t.strikes = append([]int64(nil), t.strikes[first:]...)
	}
}
