// Package journal follows systemd's journal through journalctl, which needs no cgo. It hands on only the entries
// whose writer the journal itself vouches for.
package journal

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/source"
)

// A Cursor is the last entry that was handed on. Before the first it has only the time at which reading began.
type Cursor struct {
	Entry string    `json:"entry,omitempty"`
	At    time.Time `json:"at"`
}

// Cursors has one for each pattern.
type Cursors map[string]Cursor

// A Source has a follower, and so a journalctl, for each pattern.
type Source struct {
	sink source.Sink

	mu        sync.Mutex
	followers map[string]*follower
	// ctx is nil until Run.
	ctx     context.Context
	running sync.WaitGroup
}

// New begins each pattern where saved left off, or else now.
func New(saved Cursors, settings source.Settings, sink source.Sink) *Source {
	s := &Source{sink: sink, followers: map[string]*follower{}}
	s.Configure(settings)
	for pattern, f := range s.followers {
		if cursor, resumes := saved[pattern]; resumes {
			f.cursor = cursor
		}
	}
	return s
}

// Configure leaves the patterns that stay as they are.
func (s *Source) Configure(settings source.Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for pattern, f := range s.followers {
		if !slices.Contains(settings.Patterns, pattern) {
			f.stop()
			delete(s.followers, pattern)
		}
	}
	for _, pattern := range settings.Patterns {
		if s.followers[pattern] == nil {
			s.followers[pattern] = newFollower(pattern, s.sink)
			s.startLocked(s.followers[pattern])
		}
	}
}

func (s *Source) startLocked(f *follower) {
	if s.ctx == nil || s.ctx.Err() != nil {
		return
	}
	ctx, stop := context.WithCancel(s.ctx)
	f.stop = stop
	s.running.Go(func() { f.run(ctx) })
}

// Run reads until ctx ends.
func (s *Source) Run(ctx context.Context) {
	s.mu.Lock()
	s.ctx = ctx
	for _, f := range s.followers {
		s.startLocked(f)
	}
	s.mu.Unlock()
	<-ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running.Wait()
}

// Status cannot say how much is unread.
func (s *Source) Status() source.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := source.Status{Lag: map[string]int64{}}
	for _, pattern := range slices.Sorted(maps.Keys(s.followers)) {
		status.Lag[pattern] = 0
		status.Problems = append(status.Problems, s.followers[pattern].problems()...)
	}
	return status
}

// Cursors is nil if no journal is read.
func (s *Source) Cursors() (cursors Cursors) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for pattern, f := range s.followers {
		if cursors == nil {
			cursors = Cursors{}
		}
		cursors[pattern] = f.position()
	}
	return cursors
}
