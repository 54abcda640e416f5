package lockout

import (
	"time"

	"github.com/edgeban/edgeban/internal/fairlock"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
)

// The detectors know a key only by the hash of all its parts. The index lists the locks with a hash of each part,
// so that operators can find them, and keeps what a restart must not lose. The detectors still decide.

const (
	// maxIndexed bounds the index. A further lock holds, but cannot be listed or outlive the process.
	maxIndexed    = counter.MaxKeys
	sweepInterval = time.Minute
)

// A Lock holds no value, only hashes. Its times are by the wall clock. It is stored as JSON.
type Lock struct {
	Route string `json:"route"`
	// Key is the lockout_key, and ID the hash of its values in hex.
	Key  key.Spec  `json:"key"`
	ID   string    `json:"id"`
	Tags []key.Tag `json:"tags"`
	// Keep is when its failures and offences no longer count.
	At       time.Time `json:"at"`
	Until    time.Time `json:"until"`
	Keep     time.Time `json:"keep"`
	Failures int       `json:"failures"`
	Offences int       `json:"offences"`
}

// Name is the same for all the locks on one key.
func (l *Lock) Name() string { return l.Route + ":" + l.Key.MustParse().String() + ":" + l.ID }

func (a attempt) lockName() string { return a.name + ":" + a.id.Hex() }

// wallClockLead is what to add to a time of the detectors, which follow no step of the clock.
func (s *Store) wallClockLead() time.Duration { return s.env.Clock().Sub(s.env.Counts.Now()) }

// indexLocks notes the locks that a login has earned, and those that it meets and this host had not seen.
func (in *login) indexLocks() {
	for _, a := range in.attempts {
		lock := in.store.newsOf(a)
		if lock == nil {
			continue
		}
		lock.Tags = a.key.Tags(in.request)
		name := a.lockName()
		in.store.index(name, lock)
		if in.store.env.Redis != nil {
			in.store.indexInRedis(name, lock, a.policy.Window)
		}
		if a.earned && in.store.options.OnLock != nil {
			in.store.options.OnLock(*lock)
		}
	}
}

// newsOf returns nil if the key is not locked, or the index knows of that.
func (s *Store) newsOf(a attempt) *Lock {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.env.Counts.Now()
	standing := a.detector.Standing(a.id, now)
	if standing.Until.IsZero() {
		return nil
	}
	lead := s.wallClockLead()
	at, until := now.Add(lead).UTC(), standing.Until.Add(lead).UTC()
	known := s.locks[a.lockName()]
	if !a.earned && (known != nil && known.Until.After(at) || len(s.locks) >= maxIndexed) {
		return nil
	}
	remembered := max(a.policy.Memory(standing.Offences), a.policy.Window)
	return &Lock{
		Route: a.route, Key: a.spec, ID: a.id.Hex(), At: at, Until: until, Keep: until.Add(remembered),
		Failures: standing.Strikes, Offences: standing.Offences,
	}
}

func (s *Store) index(name string, lock *Lock) {
	s.Sweep()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.locks[name] == nil && len(s.locks) >= maxIndexed {
		s.full.Note(s.env.Counts.Now())
		return
	}
	s.locks[name] = lock
	s.noteChangeLocked(name, lock)
}

func (s *Store) unindexLocked(name string) {
	if s.locks[name] != nil {
		delete(s.locks, name)
		s.noteChangeLocked(name, nil)
	}
}

// Sweep drops what no longer counts, unless it has lately done so. In a full index, locks that have ended make room.
func (s *Store) Sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.env.Counts.Now().Sub(s.swept) < sweepInterval {
		return
	}
	s.swept = s.env.Counts.Now()
	now := s.env.Clock()
	needsRoom := len(s.locks) >= maxIndexed*9/10
	pause := fairlock.Pauser(&s.mu)
	for name, lock := range s.locks {
		if now.After(lock.Keep) || needsRoom && now.After(lock.Until) {
			s.unindexLocked(name)
		}
		pause()
	}
}

// IsFull reports whether the index has lately had no room for a lock.
func (s *Store) IsFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.full.Current(s.env.Counts.Now())
}
