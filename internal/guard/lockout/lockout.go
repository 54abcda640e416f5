// Package lockout refuses an address or an account for longer and longer as its logins fail, or has it challenged.
package lockout

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/keep"
	"github.com/edgeban/edgeban/internal/guard/key"
)

// A Store holds the failures of all routes. It is safe for concurrent use.
type Store struct {
	env       *guard.Env
	histories keep.Map[*history]
	// mu guards the contents of all histories.
	mu sync.Mutex
}

// NewStore returns an empty one.
func NewStore(env *guard.Env) *Store { return &Store{env: env} }

// Prune ends a reload, and drops the failures that no route counts any more.
func (s *Store) Prune() { s.histories.Prune() }

// A history has the failures and locks of one key. With Redis it is a copy of what Redis said last,
// on which this host goes on counting when it is alone.
type history struct {
	detector    *detector.Detector[counter.ID]
	redisPrefix string
	// confirmed says until when a lock that Redis has just confirmed is believed.
	confirmed map[counter.ID]time.Time
	swept     time.Time
}

// A rule counts the failures of one key.
type rule struct {
	*history
	key    key.Key
	policy detector.Policy
	// challenges is true if it never locks, but calls for a challenge.
	challenges bool
}

// A Lockout is the guard of one route.
type Lockout struct {
	store    *Store
	route    string
	settings *Settings
	rules    []*rule
}

// New takes valid settings. A route that keeps its name keeps its failures.
func (s *Store) New(route string, settings *Settings) *Lockout {
	l := &Lockout{store: s, route: route, settings: settings}
	l.addRules(route, settings.Keys, rule{policy: settings.Policy})
	l.addRules(route+":challenge", settings.ChallengeKeys, rule{policy: settings.challengePolicy(settings.ChallengeAfter), challenges: true})
	l.addRules(route+":challenge-all", settings.everyone(), rule{policy: settings.challengePolicy(settings.ChallengeAllAfter), challenges: true})
	return l
}

func (l *Lockout) addRules(prefix string, keys []key.Spec, template rule) {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, spec := range keys {
		r := new(template)
		r.key = spec.MustParse()
		name := prefix + ":" + r.key.String()
		r.history = s.histories.Get(name, func() *history {
			h := &history{detector: detector.New[counter.ID](r.policy, counter.MaxKeys), confirmed: map[counter.ID]time.Time{}}
			if s.env.Redis != nil {
				h.redisPrefix = s.env.Redis.Key("lock:" + name + ":")
			}
			return h
		})
		r.detector.SetPolicy(r.policy)
		l.rules = append(l.rules, r)
	}
}

// IsFailure reports whether the application's status is that of a failed login.
func (l *Lockout) IsFailure(status int) bool { return slices.Contains(l.settings.Failure, status) }

// Unlock lifts the locks on one key, clears its failures and offences, and returns the routes
// on which it was locked. The values are those of the key's parts.
func (s *Store) Unlock(lockouts []*Lockout, values []string) (routes []string, err error) {
	var attempts []attempt
	var owners []string
	for _, l := range lockouts {
		for _, r := range l.rules {
			if id, fits := r.key.With(values); fits {
				attempts = append(attempts, attempt{rule: r, id: id})
				owners = append(owners, l.route)
			}
		}
	}
	if s.env.Redis != nil && len(attempts) > 0 {
		err = s.fetch(attempts, false)
	}
	s.mu.Lock()
	for i, a := range attempts {
		if a.isLocked(s.env.Counts.Now()) {
			routes = append(routes, owners[i])
		}
	}
	s.mu.Unlock()
	return slices.Compact(routes), cmp.Or(s.forget(attempts), err)
}
