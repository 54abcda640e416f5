package store

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/source/file"
)

const (
	// saveInterval is how often the tail is saved, and a failed write is tried again.
	saveInterval = time.Second
	// savePause lets the bans of a flood share one commit.
	savePause = 50 * time.Millisecond
	// maxUnsavedEvidence bounds what waits for a full disk. Further bans go without their lines.
	maxUnsavedEvidence = 50_000
	// removalsPerCommit keeps a ban from waiting for a large removal. Those that a crash loses are made again at the start.
	removalsPerCommit = 4000
)

// Inputs are what a Saver follows.
type Inputs struct {
	Ledger    *banner.Feed
	Positions func() file.State
	Memos     func() Memos
	// These return what has changed since they were last called.
	Entries func() []registry.Entry
	Usage   func() []apikey.Usage
	// These return their changes likewise, or all of them again.
	Locks  func(all bool) lockout.Changes
	Duties func(all bool) action.Changes
	// Registry returns all entries, and what each key has used.
	Registry func() ([]registry.Entry, []apikey.Usage)
	// HistoryStart is the time before which history is dropped.
	HistoryStart func() time.Time
}

// A Saver keeps a store in step with its sources. Nothing that bans ever waits for it.
type Saver struct {
	store *Store
	Inputs

	writing        sync.Mutex
	unsaved        Update
	savedPositions savedPositions
	savedMemos     Memos
	// behind is true while removals wait in the ledger's feed.
	behind atomic.Bool
	// together is held for writing while changes are taken.
	together sync.RWMutex

	mu       sync.Mutex
	evidence map[BanKey][]string
	events   [][]Event
	err      error
}

// NewSaver saves nothing before Run or Sync.
func NewSaver(store *Store, sources Inputs) *Saver {
	return &Saver{store: store, Inputs: sources, savedMemos: store.memosAtOpen, unsaved: Update{Duties: store.unfiledDuties}, evidence: map[BanKey][]string{}}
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
		total += len(batch)
		if total >= maxEvents {
			return batches[i:]
		}
	}
	return batches
}

// Together makes one commit hold all or none of what change does to the ledger and the history.
// change must not wait for the saver, or for anything that does.
func (s *Saver) Together(change func()) {
	s.together.RLock()
	defer s.together.RUnlock()
	change()
}

// AddEvents takes events for the history.
func (s *Saver) AddEvents(events ...Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.events) - 1
	if last < 0 || len(s.events[last]) >= eventsPerValue {
		s.events = append(s.events, nil)
		last++
	}
	s.events[last] = append(s.events[last], events...)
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

// IsBehind reports whether a large removal has yet to reach the disk.
func (s *Saver) IsBehind() bool { return s.behind.Load() }

// ReleasePages takes the file's pages out of the process. The kernel brings back those that are needed.
func (s *Saver) ReleasePages() {
	_ = s.store.view(func(tx *bbolt.Tx) error { // which keeps the mapping in its place. A failure only leaves the process larger
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
		return nil
	})
}

// Problems says what keeps the store from working, or lately has.
func (s *Saver) Problems() []health.Problem {
	problems := s.store.notices.Problems()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		problems = append(problems, health.Problem{Kind: health.Store, Message: "banning goes on, but new bans would not survive a restart: " + s.err.Error()})
	}
	return problems
}

// Run saves until ctx ends. Its owner calls Sync once more when nothing changes any longer.
func (s *Saver) Run(ctx context.Context) {
	ticker := time.NewTicker(saveInterval)
	defer ticker.Stop()
	for {
		ready := s.Ledger.Ready()
		if s.Sync() != nil {
			ready = nil
		} else if s.behind.Load() && ctx.Err() == nil {
			continue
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

// Sync returns once the disk holds all that had happened when it was called, but for removals.
func (s *Saver) Sync() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	u := &s.unsaved
	err := s.store.keepInPlace(s.everythingLocked)
	s.collectLocked(u)
	if err == nil {
		err = s.store.Write(*u)
	}
	if err == nil && u.Positions != nil {
		s.savedPositions.apply(u.Positions)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	if err == nil {
		if u.Memos != nil {
			s.savedMemos = u.Memos.Now
		}
		s.unsaved = Update{}
		return nil
	}
	for ban, lines := range u.Evidence {
		if s.evidence[ban] == nil && len(s.evidence) < maxUnsavedEvidence {
			s.evidence[ban] = lines
		}
	}
	return err
}

func (s *Saver) collectLocked(u *Update) {
	// Taken in this order, the ledger's changes cover all that the others speak of.
	u.Positions = s.savedPositions.changeTo(s.Positions())
	u.Memos = s.savedMemos.changeTo(s.Memos())
	u.Duties = withChanges(u.Duties, s.Duties(false))
	s.together.Lock()
	s.mu.Lock()
	u.Evidence = s.evidence
	s.evidence = map[BanKey][]string{}
	u.Events = latest(append(u.Events, s.events...))
	s.events = nil
	s.mu.Unlock()
	changes, more := s.Ledger.TakeSome(removalsPerCommit)
	s.together.Unlock()
	u.Changes = supersede(u.Changes, changes)
	s.behind.Store(more)

	u.addUsage(s.Usage())
	u.Locks = withChanges(u.Locks, s.Locks(false))
	u.Entries = append(u.Entries, s.Entries()...)
	u.HistoryStart = s.HistoryStart()
}

// everythingLocked leaves the places in the logs, the memos, the locks and the duties to the next write.
func (s *Saver) everythingLocked() Update {
	s.savedPositions = savedPositions{}
	s.savedMemos = Memos{}
	s.unsaved.Changes = nil
	entries, usage := s.Registry()
	u := Update{Changes: s.Ledger.Restart(), Entries: entries}
	u.addUsage(usage)
	s.unsaved.Locks = withChanges(s.unsaved.Locks, s.Locks(true))
	s.unsaved.Duties = withChanges(s.unsaved.Duties, s.Duties(true))
	return u
}
