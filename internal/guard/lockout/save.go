package lockout

import "github.com/edgeban/edgeban/detector"

// Changes has the locks by their names, and nil for each that is gone.
type Changes map[string]*Lock

func (s *Store) noteChangeLocked(name string, lock *Lock) {
	if s.unsaved != nil && (lock == nil || s.env.Redis == nil) {
		s.unsaved[name] = lock
	}
}

// Restore takes the locks that were saved before a restart, once the routes are set. From then on TakeChanges has those
// that are to be saved, which with Redis are none.
func (s *Store) Restore(saved []Lock) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved = Changes{}
	lead := s.wallClockLead()
	for _, lock := range saved {
		name := lock.Name()
		a, known := s.attemptOfLocked(name)
		if !known || s.env.Redis != nil || s.env.Clock().After(lock.Keep) {
			s.unsaved[name] = nil
			continue
		}
		at := lock.At.Add(-lead)
		a.detector.Hear(a.id, at, lock.Failures)
		// The top rung clears the count.
		a.detector.Adopt(a.id, detector.Verdict{At: at, Until: lock.Until.Add(-lead), Rung: a.rungAt(lock.Failures), Top: lock.Failures == 0, Offences: lock.Offences})
		s.locks[name] = &lock
	}
}

func (r *rule) rungAt(failures int) (rung int) {
	for i, step := range r.policy.Ladder {
		if step.Strikes <= failures {
			rung = i + 1
		}
	}
	return rung
}

// TakeChanges returns what has changed since the last call, or all for a caller that has lost what it saved.
func (s *Store) TakeChanges(all bool) Changes {
	s.mu.Lock()
	defer s.mu.Unlock()
	if all {
		for name, lock := range s.locks {
			s.noteChangeLocked(name, lock)
		}
	}
	if len(s.unsaved) == 0 {
		return nil
	}
	taken := s.unsaved
	s.unsaved = Changes{}
	return taken
}
