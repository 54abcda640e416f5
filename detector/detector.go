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
	states  map[K]*keyState
	evicted uint64
}

// A keyState is one key's strikes and what remains of its latest verdict.
type keyState struct {
	strikes  []int64 // Unix nanoseconds, ascending
	until    int64
	offences int32
	rung     int16
	top      bool
	// seenHere is true if some of the strikes came from Strike, and not all from Hear.
	seenHere bool
	// inline holds the strikes of most keys, which saves them a cache miss and an allocation.
	inline [3]int64
}

// New returns a Detector that tracks at most maxKeys keys. The policy must be valid.
func New[K comparable](policy Policy, maxKeys int) *Detector[K] {
	return &Detector[K]{policy: policy, maxKeys: max(maxKeys, 1), states: map[K]*keyState{}}
}

// SetPolicy changes the rules and keeps the counts. The policy must be valid.
func (d *Detector[K]) SetPolicy(policy Policy) { d.policy = policy }

// Strike counts n strikes at one moment, and returns the verdict that they earn, if any.
// Strikes may come out of order; the window always ends at the key's newest.
func (d *Detector[K]) Strike(key K, at time.Time, n int) (Verdict, bool) {
	return d.addStrikes(key, at, n, true)
}

// Hear counts strikes that another Detector saw. They earn a verdict only if this one saw some of the
// key's strikes itself, so that among many detectors only the few that are concerned decide.
func (d *Detector[K]) Hear(key K, at time.Time, n int) (Verdict, bool) {
	return d.addStrikes(key, at, n, false)
}

func (d *Detector[K]) addStrikes(key K, at time.Time, n int, seenHere bool) (Verdict, bool) {
	stamp := at.UnixNano()
	if n <= 0 {
		return Verdict{}, false
	}
	state := d.stateOf(key, stamp)
	if state.top && stamp < state.until {
		return Verdict{}, false
	}
	newest := stamp
	if len(state.strikes) > 0 {
		newest = max(stamp, state.strikes[len(state.strikes)-1])
	}
	if newest-stamp >= int64(d.policy.Window) {
		return Verdict{}, false
	}

	state.strikes = d.strikesInWindow(state, newest)
	before := len(state.strikes)
	state.seenHere = seenHere || state.seenHere && before > 0
	insertAt, _ := slices.BinarySearch(state.strikes, stamp+1)
	for range min(n, d.policy.top().Strikes) {
		state.strikes = slices.Insert(state.strikes, insertAt, stamp)
	}

	rung := d.crossedRung(before, len(state.strikes))
	top := rung == len(d.policy.Ladder)
	alreadyLocked := !top && newest < state.until && rung <= int(state.rung)
	if rung == 0 || !state.seenHere || alreadyLocked {
		state.strikes = state.strikes[max(len(state.strikes)-d.policy.top().Strikes, 0):]
		return Verdict{}, false
	}
	verdict := Verdict{At: at.Add(time.Duration(newest - stamp)), Rung: rung, Top: top, Offences: d.offences(state, newest)}
	length := d.policy.Ladder[rung-1].Duration
	if top {
		length = d.policy.topDuration(verdict.Offences)
		verdict.Offences++
	}
	verdict.Until = verdict.At.Add(length)
	state.applyVerdict(verdict)
	return verdict, true
}

// stateOf starts to track a key that is new.
func (d *Detector[K]) stateOf(key K, now int64) *keyState {
	state := d.states[key]
	if state == nil {
		d.makeRoom(now)
		state = &keyState{}
		state.strikes = state.inline[:0]
		d.states[key] = state
	}
	return state
}

// Adopt takes over a verdict that was reached elsewhere, or before a restart.
// Adopting the same one again, or one that ends sooner than the key's own, changes nothing.
func (d *Detector[K]) Adopt(key K, verdict Verdict) {
	state := d.stateOf(key, verdict.At.UnixNano())
	if verdict.Until.UnixNano() > state.until {
		state.applyVerdict(verdict)
	}
}

// Standing reports what is held against key.
func (d *Detector[K]) Standing(key K, now time.Time) Standing {
	state := d.states[key]
	if state == nil {
		return Standing{}
	}
	stamp := now.UnixNano()
	standing := Standing{Strikes: len(d.strikesInWindow(state, stamp)), Offences: d.offences(state, stamp)}
	if stamp < state.until {
		standing.Until = time.Unix(0, state.until)
	}
	return standing
}

// Forget drops a key's strikes, lockout and history.
func (d *Detector[K]) Forget(key K) { delete(d.states, key) }

// ForgetFunc forgets every key for which match is true.
func (d *Detector[K]) ForgetFunc(match func(K) bool) {
	for key := range d.states {
		if match(key) {
			delete(d.states, key)
		}
	}
	d.releaseIfEmpty()
}

// crossedRung is the highest rung that a count passes on its way from before to after, or 0.
func (d *Detector[K]) crossedRung(before, after int) int {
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

func (d *Detector[K]) strikesInWindow(state *keyState, now int64) []int64 {
	first, _ := slices.BinarySearch(state.strikes, now-int64(d.policy.Window)+1)
	return state.strikes[first:]
}

func (d *Detector[K]) offences(state *keyState, now int64) int {
	return d.policy.remembered(int(state.offences), time.Duration(now-state.until))
}

func (state *keyState) applyVerdict(verdict Verdict) {
	state.until = verdict.Until.UnixNano()
	state.rung = int16(verdict.Rung)
	state.top = verdict.Top
	state.offences = int32(verdict.Offences)
	if verdict.Top {
		first, _ := slices.BinarySearch(state.strikes, state.until)
		state.strikes = append([]int64(nil), state.strikes[first:]...)
	}
}
