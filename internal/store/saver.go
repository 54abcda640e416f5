package store

import (
	"context"
	"net/netip"
	"reflect"
	"sync"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/tailer"
)

const (
	// saveInterval is how often the tail is saved, and a failed write is tried again.
	saveInterval = time.Second
	// savePause lets the bans of a flood share one commit.
	savePause = 50 * time.Millisecond
	// maxUnsavedEvidence bounds what waits for a full disk. Further bans go without their lines.
	maxUnsavedEvidence = 50_000
)

// A Saver keeps a store in step with a ledger and a tailer. Nothing that bans ever waits for it.
type Saver struct {
	store *Store
	feed  *banner.Feed
	tail  func() tailer.State

	writing   sync.Mutex
	unsaved   map[netip.Prefix][]banner.Record
	savedTail tailer.State

	mu       sync.Mutex
	evidence map[BanKey][]string
	err      error
}

// NewSaver saves the changes in feed.
func NewSaver(store *Store, feed *banner.Feed, tail func() tailer.State) *Saver {
	return &Saver{store: store, feed: feed, tail: tail, evidence: map[BanKey][]string{}}
}

// AddEvidence takes the lines of a ban that is in the ledger.
func (s *Saver) AddEvidence(ban BanKey, lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(lines) > 0 && len(s.evidence) < maxUnsavedEvidence {
		s.evidence[ban] = lines
	}
}

// Evidence returns the lines of a ban, saved yet or not.
func (s *Saver) Evidence(ban BanKey) ([]string, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	lines := s.evidence[ban]
	s.mu.Unlock()
	if lines != nil {
		return lines, nil
	}
	return s.store.Evidence(ban)
}

// Err is why the last write failed, or nil.
func (s *Saver) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Run saves until ctx ends. Its owner calls Sync once more when nothing changes any longer.
func (s *Saver) Run(ctx context.Context) {
	ticker := time.NewTicker(saveInterval)
	defer ticker.Stop()
	for {
		ready := s.feed.Ready()
		if s.Sync() != nil {
			ready = nil
		}
		time.Sleep(savePause)
		select {
		case <-ready:
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// Sync returns once the disk holds all that had happened when it was called.
func (s *Saver) Sync() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	// Taken in this order, the ledger's changes cover all that the other two speak of.
	tail := s.tail()
	s.mu.Lock()
	evidence := s.evidence
	s.evidence = map[BanKey][]string{}
	s.mu.Unlock()
	changes := s.feed.Take()

	if s.unsaved == nil {
		s.unsaved = make(map[netip.Prefix][]banner.Record, len(changes))
	}
	for _, change := range changes {
		s.unsaved[change.Client] = change.After
	}
	if len(s.unsaved)+len(evidence) == 0 && reflect.DeepEqual(tail, s.savedTail) {
		return nil
	}
	err := s.store.Write(Update{Clients: s.unsaved, Evidence: evidence, Tail: &tail})

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err = err; err == nil {
		s.unsaved, s.savedTail = nil, tail
		return nil
	}
	for ban, lines := range evidence {
		if s.evidence[ban] == nil && len(s.evidence) < maxUnsavedEvidence {
			s.evidence[ban] = lines
		}
	}
	return err
}
