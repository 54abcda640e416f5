// Package tailer follows log files through rotation and restarts, and hands on whole lines.
// It knows nothing of what the lines say.
package tailer

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/health"
)

const (
	// MaxLine is the longest line that is read. The tailer drops a longer one unless it
	// happens to fit a batch, so that its consumer must check too.
	MaxLine = 64 << 10

	chunkSize    = 256 << 10
	scanInterval = 250 * time.Millisecond
	// drainTime is how long a rotated file must be quiet: nginx writes to it until told to reopen.
	drainTime = 30 * time.Second

	// Above busyWakeups in one scan interval, polling costs less than being woken for each line.
	busyWakeups  = 100
	idlePolls    = 8
	pollInterval = 15 * time.Millisecond
	// hotTime is how long after its last line a file is still polled.
	hotTime = time.Minute
)

// A Batch is the next lines of one file. Its slices are valid only during the call that passes it.
type Batch struct {
	// Path is the name under which the file was found, even after it was rotated away.
	Path string
	// Patterns lists those that match Path, in order.
	Patterns []string
	// Head is the beginning of the file.
	Head []byte
	Data []byte
	// Backlog is true for lines that were written before the tailer began to follow the file.
	Backlog bool
	// Dropped counts lines that were too long, or never finished.
	Dropped int
}

// A Tailer follows the files that match a list of patterns, each file once.
// The goroutine of Run reads them all.
type Tailer struct {
	// ReadFirst may be set before Run. It names the patterns whose files are to be read to their ends before a batch is passed on.
	ReadFirst func(Batch) (patterns []string)

	consume func(Batch)
	// spare is for those files, and is made when first needed.
	buffer, spare []byte
	wakeups       wakeups

	mu       sync.Mutex
	patterns []string
	// scanned lists the patterns that have been looked at. The files of any other begin at their end.
	scanned []string
	// files has rotated files before their successors, so lines come in the order of writing.
	files []*file
	// starts holds, by inode, where to begin files that could not be opened when their start was settled.
	starts   map[uint64]int64
	problems []health.Problem
	gaps     map[string]time.Time
	lastScan time.Time
}

// New settles where each file begins: where saved left off, or else at its present end.
func New(saved State, patterns []string, consume func(Batch)) *Tailer {
	t := &Tailer{
		consume: consume, buffer: make([]byte, chunkSize), wakeups: newWakeups(),
		patterns: patterns, scanned: saved.Patterns, starts: map[uint64]int64{}, gaps: map[string]time.Time{},
	}
	now := time.Now()
	for _, position := range saved.Files {
		t.resumeLocked(position, now)
	}
	t.scanLocked(now)
	for _, f := range t.files {
		f.backlogEnd = f.size
	}
	return t
}

// SetPatterns changes what is followed. Files that still match go on where they are.
func (t *Tailer) SetPatterns(patterns []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.patterns = patterns
	t.scanLocked(time.Now())
}

// Run reads until ctx ends.
func (t *Tailer) Run(ctx context.Context) {
	defer t.close()
	scans := time.NewTicker(scanInterval)
	defer scans.Stop()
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
		case now := <-scans.C:
			busy, rounds = rounds > busyWakeups || busy && rounds >= idlePolls, 0
			t.mu.Lock()
			t.scanLocked(now)
			t.mu.Unlock()
			t.arm(busy)
		}
	}
}

func (t *Tailer) arm(busy bool) {
	if busy {
		t.wakeups.watch(nil)
	} else {
		t.wakeups.watch(t.followed())
	}
}

func (t *Tailer) followed() []*file {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.files)
}

// readDue reads one chunk of each file that may have news, so that a flood in one starves no other.
func (t *Tailer) readDue(busy bool) (read, more bool) {
	now := time.Now()
	var behind []string
	for _, f := range t.followed() {
		t.mu.Lock()
		if due := f.due.Swap(false) || busy && now.Sub(f.lastRead) < hotTime; due && !f.closed {
			if !slices.Contains(behind, f.path) {
				read = t.readLocked(f, now) || read
			} else {
				f.due.Store(true)
			}
			if f.due.Load() {
				more, behind = true, append(behind, f.path)
			}
		}
		t.mu.Unlock()
	}
	return read, more
}

func (t *Tailer) readLocked(f *file, now time.Time) (read bool) {
	return t.readIntoLocked(t.buffer, f, now, func(batch Batch) {
		if t.ReadFirst != nil {
			t.catchUpLocked(t.ReadFirst(batch), now)
		}
		t.consume(batch)
	})
}

func (t *Tailer) readIntoLocked(buffer []byte, f *file, now time.Time, consume func(Batch)) (read bool) {
	before := f.position()
	batch, truncated := f.read(buffer)
	if truncated {
		// What was not read yet is now only in the copy that logrotate made.
		t.followRotatedLocked(before, now)
		return true
	}
	if f.offset == before.Offset {
		return false
	}
	f.lastRead = now
	consume(batch)
	return true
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
		if !slices.ContainsFunc(f.patterns, func(pattern string) bool { return slices.Contains(patterns, pattern) }) {
			continue
		}
		info, err := f.handle.Stat() // a failure shows at the next read
		for more := err == nil && info.Size() != f.offset; more; {
			more = t.readIntoLocked(t.spare, f, now, t.consume) && f.offset < info.Size()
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
