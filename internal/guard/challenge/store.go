package challenge

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/health"
)

// secretMemory is how long hosts may disagree after Redis has lost the secret.
const secretMemory = 10 * time.Second

// secretScript returns the secret that hosts share, and takes the one given if there is none.
var secretScript = redis.NewScript(`redis.call('SET', KEYS[1], ARGV[1], 'NX') return redis.call('GET', KEYS[1])`)

// A Store has what the challenges of all routes share. It is safe for concurrent use.
type Store struct {
	env     *guard.Env
	failure health.LastError

	mu sync.Mutex
	// secret is what challenges are signed with, and secretRead when Redis last confirmed it.
	secret     string
	secretRead time.Time
}

// NewStore returns one with a secret of its own, until Redis names another.
func NewStore(env *guard.Env) *Store { return &Store{env: env, secret: rand.Text()} }

// secretFor returns a secret with which nothing that is made holds for another client.
func (s *Store) secretFor(client guard.Client) (string, error) {
	secret, err := s.sharedSecret()
	return counter.Hash(secret, client.Prefix.String()).Hex(), err
}

// Secret is the last that Redis gave, or else the one that this host would give Redis.
func (s *Store) Secret() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.secret
}

// RestoreSecret takes what Secret returned before a restart. Only Redis can keep an answer from being used again then.
func (s *Store) RestoreSecret(secret string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secret = secret
}

// RefreshSecret asks Redis, if that is due.
func (s *Store) RefreshSecret() { _, _ = s.sharedSecret() } // status shows a Redis that fails

// sharedSecret returns the last one that it knew, together with an error.
func (s *Store) sharedSecret() (string, error) {
	s.mu.Lock()
	secret := s.secret
	fresh := s.env.Counts.Now().Sub(s.secretRead) < secretMemory
	s.mu.Unlock()
	link := s.env.Redis
	if link == nil || fresh {
		return secret, nil
	}
	shared, err := link.Run(secretScript, []string{link.Key("challenge-secret")}, secret).Text()
	if err != nil {
		return secret, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secret = shared
	s.secretRead = s.env.Counts.Now()
	return shared, nil
}

func (s *Store) noteFailure(err error) { s.failure.Note(err, s.env.Counts.Now()) }

// Failure is why an answer lately could not be verified, or nil.
func (s *Store) Failure() error { return s.failure.Current(s.env.Counts.Now()) }
