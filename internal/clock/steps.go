package clock

import "time"

// minStep is the least that counts as a step, and not as drift.
const minStep = 5 * time.Second

// Steps notices when the wall clock is set. It is not safe for concurrent use.
type Steps struct {
	began time.Time
	skew  time.Duration
}

// WatchSteps begins to watch.
func WatchSteps() *Steps {
	s := &Steps{began: time.Now()}
	s.Take()
	return s
}

// Take returns by how much the clock was set since the last call, or zero.
func (s *Steps) Take() time.Duration {
	// The wall clock and the monotonic one differ only by steps.
	skew := Now().Round(0).Sub(s.began) - time.Since(s.began)
	step := (skew - s.skew).Round(time.Second)
	s.skew = skew
	if step.Abs() < minStep {
		return 0
	}
	return step
}
