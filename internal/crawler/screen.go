package crawler

import (
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/edgeban/edgeban/internal/health"
)

// A Screen holds a ban back while it finds out whether the client is a search engine. It is safe for concurrent use.
type Screen struct {
	Log     *slog.Logger
	Notices *health.Notices

	verifier atomic.Pointer[verifier] // nil unless some are allowed
	lookups  sync.WaitGroup
}

// Configure forgets all earlier answers.
func (s *Screen) Configure(settings Settings) {
	if len(settings.Domains) == 0 {
		s.verifier.Store(nil)
		return
	}
	s.verifier.Store(newVerifier(settings, "banned", s.Notices))
}

// Check never blocks. If it returns true, it later calls decided on another goroutine.
func (s *Screen) Check(addr netip.Addr, decided func(isSearchEngine bool)) (pending bool) {
	v := s.verifier.Load()
	if v == nil {
		return false
	}
	s.lookups.Add(1)
	pending = v.verify(addr, func(name string) {
		defer s.lookups.Done()
		decided(name != "")
		if name != "" {
			s.Log.Info("not banned, since it is a search engine", "client", addr, "name", name)
		}
	})
	if !pending {
		s.lookups.Done()
	}
	return pending
}

// Wait returns once no ban is held back.
func (s *Screen) Wait() { s.lookups.Wait() }
