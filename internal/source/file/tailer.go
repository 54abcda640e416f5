// Package file follows log files through rotation, edits and restarts, and hands on whole lines, each once.
// Where it cannot tell whether lines are new, it skips them and says so. It knows nothing of what they say.
package file

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/source"
)

const (
	chunkSize = 256 << 10
	// checkInterval is that of the check on the firewall too, so that an idle daemon wakes once for both.
	checkInterval = 500 * time.Millisecond
	// These set how soon a new file is found among many.
	scanPausePerFile = 4 * time.Millisecond
	maxScanPause     = 10 * time.Second
	// drainTime is how long a rotated file must be quiet: nginx writes to it until told to reopen.
	drainTime = 30 * time.Second
	// reopenTime is the same for a file that an editor replaced. The nightly rotation makes nginx reopen.
	reopenTime = 25 * time.Hour
	// maxCheckPause is a pause between checks after which lines count as a backlog.
	maxCheckPause = time.Minute

	// Above busyWakeups in one check interval, polling costs less than being woken for each line.
	busyWakeups  = 200
	idlePolls    = 16
	pollInterval = 15 * time.Millisecond
	// hotTime is how long after its last line a file is still polled.
	hotTime = time.Minute
)

// A Tailer follows the files that match a list of patterns, each file once.
// The goroutine of Run reads them all.
type Tailer struct {
	sink source.Sink
	// spare is for the files that are read first, and is made when first needed.
	buffer, spare []byte
	wakeups       wakeups

	mu       sync.Mutex
	patterns []string
	// scanned lists the patterns that have been looked at. The files of any other begin at their end.
	scanned []string
	// files is ordered by ID, so lines come in the order of writing.
	files []*logFile
	// closed has the files that may come back, or have not been opened yet.
	closed              []Position
	lastID              uint64
	problems            []health.Problem
	gaps                map[string]gap
	lastCheck, lastScan time.Time
}

// New settles where each file begins: where saved left off, or else at its present end.
func New(saved State, patterns []string, sink source.Sink) *Tailer {
	now := time.Now()
	t := &Tailer{
		sink: sink, buffer: make([]byte, chunkSize), wakeups: newWakeups(),
		patterns: patterns, scanned: saved.Patterns, gaps: map[string]gap{}, lastCheck: now,
	}
	t.resumeLocked(saved.Files, now)
	t.scanLocked(now)
	for _, f := range t.files {
		f.backlogEnd = f.size
	}
	return t
}

// Configure changes what is followed. Files that still match go on where they are.
func (t *Tailer) Configure(settings source.Settings) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.patterns = settings.Patterns
	t.scanLocked(time.Now())
}

// Run reads until ctx ends.
func (t *Tailer) Run(ctx context.Context) {
	defer t.close()
	checks := time.NewTicker(checkInterval)
	defer checks.Stop()
	poll := time.NewTimer(0)
	defer poll.Stop()
	always := make(chan struct{})
	close(always)

	busy, rounds := false, 0
	t.arm(busy)
	for {
		read, more := t.readDue(busy)
		if read {
			rounds++
		}
		woken := t.wakeups.signal
		if more {
			woken = always
		}
		if busy {
			poll.Reset(pollInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-woken:
		case <-poll.C:
		case <-checks.C:
			busy = rounds > busyWakeups || busy && rounds >= idlePolls
			rounds = 0
			t.check()
			t.arm(busy)
		}
	}
}

func (t *Tailer) check() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.checkLocked(time.Now())
}

func (t *Tailer) arm(busy bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if busy {
		t.wakeups.watch(nil)
	} else {
		t.wakeups.watch(t.files)
	}
}

// readDue reads one chunk of each file that may have news, so that a flood in one starves no other.
func (t *Tailer) readDue(busy bool) (read, more bool) {
	var behind []string
	for _, f := range t.due(busy) {
		t.mu.Lock()
		if f.handle != nil && !slices.Contains(behind, f.Path) {
			f.due.Store(false)
			read = t.readLocked(f, time.Now()) || read
		}
		if f.handle != nil && f.due.Load() {
			more = true
			behind = append(behind, f.Path)
		}
		t.mu.Unlock()
	}
	return read, more
}

func (t *Tailer) due(busy bool) (due []*logFile) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if now.Sub(t.lastCheck) > maxCheckPause {
		t.checkLocked(now)
	}
	for _, f := range t.files {
		if f.due.Load() || busy && now.Sub(f.lastRead) < hotTime {
			due = append(due, f)
		}
	}
	return due
}

func (t *Tailer) readLocked(f *logFile, now time.Time) (read bool) {
	return t.readIntoLocked(t.buffer, f, now, func(batch source.Batch) {
		if t.sink.ReadFirst != nil {
			t.catchUpLocked(t.sink.ReadFirst(batch), now)
		}
		t.sink.Consume(batch)
	})
}

func (t *Tailer) readIntoLocked(buffer []byte, f *logFile, now time.Time, consume func(source.Batch)) (read bool) {
	f.lastLook = now
	if f.Doubt != "" && !t.resolveDoubtLocked(f, buffer, now) {
		return false
	}
	before := f.Offset
	batch, intact := f.read(buffer, now)
	if !intact {
		t.startOverLocked(f, now)
		return true
	}
	if f.Offset == before {
		return false
	}
	f.lastRead = now
	consume(batch)
	return true
}

// CatchUp reads the files of some patterns to their ends, for another source whose lines must come after theirs.
func (t *Tailer) CatchUp(patterns []string) {
	if len(patterns) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.catchUpLocked(patterns, time.Now())
}

// catchUpLocked stops at the size that each file has now, so that a flood in one cannot keep it.
func (t *Tailer) catchUpLocked(patterns []string, now time.Time) {
	if len(patterns) == 0 {
		return
	}
	if t.spare == nil {
		t.spare = make([]byte, chunkSize)
	}
	for _, f := range slices.Clone(t.files) {
		if f.handle == nil || !slices.ContainsFunc(f.Patterns, func(pattern string) bool { return slices.Contains(patterns, pattern) }) {
			continue
		}
		info, err := f.handle.Stat() // a failure shows at the next read
		for more := err == nil && info.Size() != f.Offset; more; {
			more = t.readIntoLocked(t.spare, f, now, t.sink.Consume) && f.Offset < info.Size()
		}
	}
}

func (t *Tailer) close() {
	t.wakeups.watch(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.files {
		f.close()
	}
}
