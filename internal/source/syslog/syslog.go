// Package syslog listens for syslog's datagrams, as nginx sends them, and hands each on as one line.
package syslog

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgeban/edgeban/internal/source"
)

// checkInterval is how often a socket that could not be opened, or whose file is gone, is tried again.
const checkInterval = time.Second

// A Source has a listener for each pattern.
type Source struct {
	sink    source.Sink
	senders atomic.Pointer[[]netip.Prefix]
	// checks ticks only while there are listeners.
	checks *time.Ticker

	mu        sync.Mutex
	listeners map[string]*listener
	// running is true during Run. No datagram is read before, or socket opened after.
	running, stopped bool
}

// New opens the sockets, so that nginx can send as soon as the daemon is ready.
func New(settings source.Settings, sink source.Sink) *Source {
	s := &Source{sink: sink, listeners: map[string]*listener{}, checks: time.NewTicker(checkInterval)}
	s.Configure(settings)
	return s
}

// Configure leaves the sockets that stay open.
func (s *Source) Configure(settings source.Settings) {
	s.senders.Store(&settings.Senders)
	s.mu.Lock()
	defer s.mu.Unlock()
	for pattern, l := range s.listeners {
		if !slices.Contains(settings.Patterns, pattern) {
			l.close()
			delete(s.listeners, pattern)
		}
	}
	for _, pattern := range settings.Patterns {
		if s.listeners[pattern] == nil && !s.stopped {
			s.listeners[pattern] = newListener(pattern, s.sink, s.admits)
		}
	}
	s.checks.Stop()
	if len(s.listeners) > 0 {
		s.checks.Reset(checkInterval)
	}
	s.checkLocked()
}

func (s *Source) admits(sender netip.Addr) bool {
	sender = sender.Unmap().WithZone("")
	return sender.IsLoopback() || slices.ContainsFunc(*s.senders.Load(), func(listed netip.Prefix) bool { return listed.Contains(sender) })
}

func (s *Source) checkLocked() {
	for _, l := range s.listeners {
		l.keepOpen()
		if s.running {
			l.keepReading()
		}
	}
}

// Run reads until ctx ends.
func (s *Source) Run(ctx context.Context) {
	for ctx.Err() == nil {
		s.mu.Lock()
		s.running = true
		s.checkLocked()
		s.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-s.checks.C:
		}
	}
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	s.Configure(source.Settings{})
}

// Status has the bytes that wait for the sink.
func (s *Source) Status() source.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := source.Status{Lag: map[string]int64{}}
	for _, pattern := range slices.Sorted(maps.Keys(s.listeners)) {
		l := s.listeners[pattern]
		status.Lag[pattern] = int64(l.queue.Weight())
		status.Problems = append(status.Problems, l.problems()...)
	}
	return status
}
