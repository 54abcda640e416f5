package apikey

import (
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
)

// A Usage is how much of its quota a consumer is known here to have used. It is a floor under the count,
// which keeps that over a restart of this host or of Redis. Its JSON form is what is stored.
type Usage struct {
	Consumer string    `json:"consumer"`
	Until    time.Time `json:"until"`
	Requests int64     `json:"requests"`
}

// A Store knows consumers, and what they have used. It is safe for concurrent use.
type Store struct {
	env  *guard.Env
	find func(key string) (_ Consumer, known bool)

	mu      sync.Mutex
	usage   map[string]Usage
	changed map[string]bool
}

// NewStore takes what TakeUsage returned before a restart. Without find, no key is known.
func NewStore(env *guard.Env, find func(key string) (_ Consumer, known bool), stored []Usage) *Store {
	if find == nil {
		find = func(string) (Consumer, bool) { return Consumer{}, false }
	}
	s := &Store{env: env, find: find, usage: map[string]Usage{}, changed: map[string]bool{}}
	for _, u := range stored {
		s.usage[u.Consumer] = u
	}
	return s
}

// Usage has no requests if the consumer has made none in this period.
func (s *Store) Usage(consumer string) Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.usage[consumer]; s.env.Counts.Now().Before(known.Until) {
		return known
	}
	return Usage{Consumer: consumer}
}

// TakeUsage returns what has changed since the last call, for the caller to store.
func (s *Store) TakeUsage() (changed []Usage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for consumer := range s.changed {
		changed = append(changed, s.usage[consumer])
	}
	clear(s.changed)
	return changed
}

func (s *Store) note(u Usage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.usage[u.Consumer]; !known.Until.Equal(u.Until) || known.Requests < u.Requests {
		s.usage[u.Consumer] = u
		s.changed[u.Consumer] = true
	}
}
