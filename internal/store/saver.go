package store

import (
	"context"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/tailer"
	"github.com/edgeban/edgeban/limiter"
)

const (
	// saveInterval is how often the tail is saved, and a failed write is tried again.
	saveInterval = time.Second
	// savePause lets the bans of a flood share one commit.
	savePause = 50 * time.Millisecond
	// maxUnsavedEvidence bounds what waits for a full disk. Further bans go without their lines.
	maxUnsavedEvidence = 50_000
)

// Sources are what a Saver follows.
type Sources struct {
	Ledger *banner.Feed
	Tail   func() tailer.State
	Alerts func() alert.Book
	// These return what has changed since they were last called.
	Entries func() []registry.Entry
	Usage   func() []limiter.Usage
	// Forget is the time before which history is dropped.
	Forget func() time.Time
}

// A Saver keeps a store in step with its sources. Nothing that bans ever waits for it.
type Saver struct {
	store *Store
	Sources

	writing     sync.Mutex
	unsaved     Update
	savedTail   tailer.State
	savedAlerts alert.Book

	mu       sync.Mutex
	evidence map[BanKey][]string
	events   [][]Event
	err      error
}

// NewSaver saves nothing before Run or Sync.
func NewSaver(store *Store, sources Sources) *Saver {
	return &Saver{store: store, Sources: sources, evidence: map[BanKey][]string{}}
}

// supersede adds later to the changes of a write that failed.
func supersede(failed, later []banner.Change) []banner.Change {
	if len(failed) == 0 {
		return later
	}
	changed := make(map[netip.Prefix]bool, len(later))
	for _, change := range later {
		changed[change.Client] = true
	}
	return append(slices.DeleteFunc(failed, func(c banner.Change) bool { return changed[c.Client] }), later...)
}

// latest bounds the events that wait for a full disk.
func latest(batches [][]Event) [][]Event {
	total := 0
	for i, batch := range slices.Backward(batches) {
		if total += len(batch); total >= maxEvents {
			return batches[i:]
		}
	}
	return batches
}

// AddEvents takes events for the history, and the slice with them.
func (s *Saver) AddEvents(events ...Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, events)
}

// History returns the last events that are wanted, oldest first.
func (s *Saver) History(since time.Time, most int, wanted func(Event) bool) ([]Event, error) {
	_ = s.Sync() // a failure shows in status, and what is stored can be read all the same
	return s.store.History(since, most, wanted)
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
		ready := s.Ledger.Ready()
		if s.Sync() != nil {
			ready = nil
		}
		select {
		case <-ready:
			time.Sleep(savePause)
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
	// Taken in this order, the ledger's changes cover all that the others speak of.
	u, tail := &s.unsaved, s.Tail()
	s.mu.Lock()
	u.Evidence, s.evidence = s.evidence, map[BanKey][]string{}
	u.Events, s.events = latest(append(u.Events, s.events...)), nil
	s.mu.Unlock()
	u.Changes = supersede(u.Changes, s.Ledger.Take())

	if u.Usage == nil {
		u.Usage = map[string]limiter.Usage{}
	}
	for _, usage := range s.Usage() {
		u.Usage[usage.Consumer] = usage
	}
	u.Entries, u.Tail, u.Forget = append(u.Entries, s.Entries()...), &tail, s.Forget()
	u.Alerts = s.Alerts()
	if len(u.Changes)+len(u.Evidence)+len(u.Events)+len(u.Entries)+len(u.Usage) == 0 && reflect.DeepEqual(tail, s.savedTail) && reflect.DeepEqual(u.Alerts, s.savedAlerts) {
		return nil
	}
	err := s.store.Write(*u)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err = err; err == nil {
		s.unsaved, s.savedTail, s.savedAlerts = Update{}, tail, u.Alerts
		return nil
	}
	for ban, lines := range u.Evidence {
		if s.evidence[ban] == nil && len(s.evidence) < maxUnsavedEvidence {
			s.evidence[ban] = lines
		}
	}
	return err
}
