package lockout

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/fairlock"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
)

// batchSize is how many keys one call to Redis takes, which must end in time like any other.
const batchSize = 200

// A candidate is a key that an index names. Its lock may have ended, or been lifted elsewhere.
type candidate struct {
	attempt
	tags []key.Tag
}

// attemptOfLocked is false if no route counts by that key any more.
func (s *Store) attemptOfLocked(lockName string) (_ attempt, known bool) {
	end := strings.LastIndexByte(lockName, ':')
	id, err := hex.DecodeString(lockName[end+1:])
	if end < 0 || err != nil || len(id) != len(counter.ID{}) {
		return attempt{}, false
	}
	for _, r := range s.rules {
		if r.name == lockName[:end] && !r.challenges {
			return attempt{rule: r, id: counter.ID(id)}, true
		}
	}
	return attempt{}, false
}

// candidates has those with any of the tags, or all if there are none. With an error it has those of this host.
func (s *Store) candidates(tags []key.Tag) (found []candidate, err error) {
	named := map[string][]key.Tag{}
	if s.env.Redis != nil {
		err = s.scanRedisIndex(tags, named)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	pause := fairlock.Pauser(&s.mu)
	for name, lock := range s.locks {
		if tags == nil || key.ShareAny(lock.Tags, tags) {
			named[name] = lock.Tags
		}
		pause()
	}
	for name, itsTags := range named {
		if a, known := s.attemptOfLocked(name); known {
			found = append(found, candidate{a, itsTags})
		}
		pause()
	}
	return found, err
}

// inForce asks Redis, if there is one. With an error it goes by what this host heard last.
func (s *Store) inForce(candidates []candidate) (locks []Lock, err error) {
	for batch := range slices.Chunk(candidates, batchSize) {
		if s.env.Redis != nil {
			err = cmp.Or(err, s.fetch(attemptsOf(batch), false))
		}
		s.mu.Lock()
		lead := s.wallClockLead()
		for _, c := range batch {
			if until := c.detector.Standing(c.id, s.env.Counts.Now()).Until; !until.IsZero() && !c.challenges {
				locks = append(locks, Lock{Route: c.route, Key: c.spec, ID: c.id.Hex(), Tags: c.tags, Until: until.Add(lead).UTC()})
			}
		}
		s.mu.Unlock()
	}
	slices.SortFunc(locks, func(a, b Lock) int { return cmp.Or(cmp.Compare(a.Route, b.Route), a.Until.Compare(b.Until)) })
	return locks, err
}

func attemptsOf(candidates []candidate) (attempts []attempt) {
	for _, c := range candidates {
		attempts = append(attempts, c.attempt)
	}
	return attempts
}

// Locks lists those in force that have any of the tags, or all if there are none. Only Route, Key, ID, Tags and Until are set.
// With an error, which is Redis's, it lists those that this host knows of.
func (s *Store) Locks(tags []key.Tag) ([]Lock, error) {
	candidates, scanErr := s.candidates(tags)
	locks, err := s.inForce(candidates)
	return locks, cmp.Or(scanErr, err)
}

// Unlock lifts the locks on one key, clears its failures and offences, and returns those locks.
// The values are those of the key's parts, with the client's prefix for ip.
func (s *Store) Unlock(values ...string) ([]Lock, error) { return s.lift(s.keysWith(values)) }

// UnlockAny is Unlock for one value, and for every lock that has one of that value's tags.
func (s *Store) UnlockAny(value string, tags []key.Tag) ([]Lock, error) {
	tagged, scanErr := s.candidates(tags)
	candidates := slices.Clone(tagged)
	for _, c := range tagged {
		candidates = append(candidates, s.challengesOn(c.attempt)...)
	}
	for _, c := range s.keysWith([]string{value}) {
		if !slices.ContainsFunc(tagged, func(other candidate) bool { return other.attempt == c.attempt }) {
			candidates = append(candidates, c)
		}
	}
	locks, err := s.lift(candidates)
	return locks, cmp.Or(scanErr, err)
}

func (s *Store) keysWith(values []string) (found []candidate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.rules {
		if id, fits := r.key.With(values); fits {
			found = append(found, candidate{attempt: attempt{rule: r, id: id}})
		}
	}
	return found
}

// challengesOn is the counts towards a challenge that a locked key has on its route.
func (s *Store) challengesOn(locked attempt) (found []candidate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.rules {
		if r.challenges && r.route == locked.route && slices.Equal(r.key, locked.key) {
			found = append(found, candidate{attempt: attempt{rule: r, id: locked.id}})
		}
	}
	return found
}

func (s *Store) lift(candidates []candidate) ([]Lock, error) {
	locks, err := s.inForce(candidates)
	for batch := range slices.Chunk(candidates, batchSize) {
		err = cmp.Or(s.forget(attemptsOf(batch)), err)
	}
	return locks, err
}

// RoutesOf names each once.
func RoutesOf(locks []Lock) (routes []string) {
	for _, lock := range locks {
		routes = append(routes, lock.Route)
	}
	return slices.Compact(routes)
}
