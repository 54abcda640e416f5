// Package lockout refuses an address or an account for longer and longer as its logins fail, or has it challenged.
package lockout

import (
	"sync"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/keep"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/health"
)

// Options connect a Store to what outlives the process. All may be left out.
type Options struct {
	// Proven is what Store.Proven returned before a restart.
	Proven []string
	// OnLock is told of each lock that a login on this host earns. It must not block.
	OnLock func(Lock)
}

// A Store holds the failures of all routes. It is safe for concurrent use.
type Store struct {
	env       *guard.Env
	options   Options
	histories keep.Map[*history]
	proofs    keep.Map[*proof]

	// mu guards the contents of all histories, and what follows.
	mu sync.Mutex
	// rules are those of all routes, and nextRules those of a reload that is under way.
	rules, nextRules []*rule
	// locks is the index, by the locks' names.
	locks map[string]*Lock
	swept time.Time
	full  health.Notice
	// unsaved is nil unless someone saves locks.
	unsaved Changes
}

// NewStore returns an empty one.
func NewStore(env *guard.Env, options Options) *Store {
	return &Store{env: env, options: options, locks: map[string]*Lock{}}
}

// Prune ends a reload, and drops the failures that no route counts any more.
func (s *Store) Prune() {
	s.histories.Prune()
	s.proofs.Prune()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules = s.nextRules
	s.nextRules = nil
}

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
	// name is that of its history.
	name, route string
	spec        key.Spec
	key         key.Key
	policy      detector.Policy
	// challenges is true if it never locks, but calls for a challenge.
	challenges bool
}

// A Lockout is the guard of one route.
type Lockout struct {
	store    *Store
	route    string
	settings *Settings
	rules    []*rule
	proof    *proof
}

// New takes valid settings. A route that keeps its name keeps its failures.
func (s *Store) New(route string, settings *Settings) *Lockout {
	l := &Lockout{store: s, route: route, settings: settings, proof: s.proofOf(route, settings)}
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
		r.spec = spec
		r.route = l.route
		r.name = prefix + ":" + r.key.String()
		r.history = s.histories.Get(r.name, func() *history {
			h := &history{detector: detector.New[counter.ID](r.policy, counter.MaxKeys), confirmed: map[counter.ID]time.Time{}}
			if s.env.Redis != nil {
				h.redisPrefix = s.env.Redis.Key("lock:" + r.name + ":")
			}
			return h
		})
		r.detector.SetPolicy(r.policy)
		l.rules = append(l.rules, r)
		s.nextRules = append(s.nextRules, r)
	}
}
