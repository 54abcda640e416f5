package lists

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/edgeban/edgeban/internal/rules/addrset"
)

const (
	// pollInterval is how often a file is looked at.
	pollInterval = time.Second
	// A fetch that fails is tried again after firstRetry, and then at twice the pause each time, up to lastRetry.
	firstRetry, lastRetry = 10 * time.Second, time.Hour
	// A fetched list of minShrinking entries must keep one in maxShrink of them.
	minShrinking, maxShrink = 100, 10
	// largeList is the size from which the memory of reading is worth giving back at once.
	largeList = 100_000
)

// A list is updated by one goroutine at a time, and read by any.
type list struct {
	Settings
	// copyPath holds the last good text. It is empty if none is kept.
	copyPath  string
	protected *addrset.Set
	state     atomic.Pointer[state]
	// version is that of the file which was read last.
	version fileVersion
}

// A state has no Addresses until the list was read once.
type state struct {
	Contents
	updated time.Time
	// err is why the last update failed, and copyErr why it was not kept for a restart.
	err, copyErr error
}

type fileVersion struct{ modified, size int64 }

func (l *list) currentVersion() fileVersion {
	info, err := os.Stat(l.Source)
	if err != nil {
		return fileVersion{}
	}
	return fileVersion{info.ModTime().UnixNano(), info.Size()}
}

// load reads what the disk has, and waits for no server.
func (l *list) load(ctx context.Context) {
	if !l.isFetched() && l.update(ctx) == nil {
		return
	}
	saved, err := os.Open(l.lastCopy())
	if err != nil {
		return
	}
	defer saved.Close()
	info, statErr := saved.Stat()
	contents, err := Parse(saved, l.protected)
	if errors.Join(err, statErr) == nil {
		l.replace(state{Contents: contents, updated: info.ModTime(), err: l.state.Load().err})
	}
}

// follow updates the list until ctx ends. A reload fetches at once, but a start only if that is due, since starts may come in a loop.
func (l *list) follow(ctx context.Context, isReload bool, onUpdate func()) {
	due := time.Now()
	if updated := l.state.Load().updated; updated.Before(due) && (!l.isFetched() || !isReload && l.hasCopy()) {
		due = updated.Add(l.Refresh)
	}
	for retry := firstRetry; l.await(ctx, due); {
		if l.update(ctx) == nil {
			due = time.Now().Add(l.Refresh)
			retry = firstRetry
			onUpdate()
			continue
		}
		due = time.Now().Add(min(retry, l.Refresh))
		retry = min(2*retry, lastRetry)
	}
}

// await returns at a time, or once a file has changed and is no longer being written.
func (l *list) await(ctx context.Context, due time.Time) (goesOn bool) {
	if l.isFetched() {
		return sleep(ctx, time.Until(due))
	}
	for previous := l.version; sleep(ctx, pollInterval); {
		current := l.currentVersion()
		if current == previous && (current != l.version || time.Now().After(due)) {
			return true
		}
		previous = current
	}
	return false
}

func sleep(ctx context.Context, d time.Duration) (goesOn bool) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

func (l *list) update(ctx context.Context) (err error) {
	next := state{updated: time.Now()}
	if !l.isFetched() {
		l.version = l.currentVersion()
	}
	if l.Select != nil {
		next.Addresses, err = l.Select(l.Source)
	} else {
		err = l.read(ctx, &next)
	}
	if err != nil {
		next = *l.state.Load()
		next.err = err
	}
	if ctx.Err() == nil {
		l.replace(next)
	}
	return err
}

// replace keeps a set that has not changed, so that its users can tell.
func (l *list) replace(next state) {
	if old := l.state.Load().Addresses; old != nil && next.Addresses != nil && old.Equal(next.Addresses) {
		next.Addresses = old
	}
	l.state.Store(&next)
	if next.Entries >= largeList || l.Select != nil {
		debug.FreeOSMemory()
	}
}

func (l *list) read(ctx context.Context, next *state) error {
	source, err := l.open(ctx)
	if err != nil {
		return err
	}
	defer source.Close()
	draft := newDraft(l.copyPath)
	defer draft.discard()
	next.Contents, err = Parse(io.TeeReader(http.MaxBytesReader(nil, source, maxSize), draft), l.protected)
	if errors.As(err, new(*http.MaxBytesError)) {
		return fmt.Errorf("it is larger than %d MiB", maxSize>>20)
	} else if err != nil {
		return err
	}
	if had := l.state.Load().Entries; l.isFetched() && had >= minShrinking && next.Entries < had/maxShrink && l.hasCopy() {
		return fmt.Errorf("it has shrunk from %d entries to %d (if that is right, delete %s and reload)", had, next.Entries, l.copyPath)
	}
	next.copyErr = draft.commit()
	return nil
}

func (l *list) hasCopy() bool {
	_, err := os.Stat(l.copyPath)
	return err == nil
}

// lastCopy is one from an earlier source, for as long as the present one has never been read.
func (l *list) lastCopy() string {
	if l.copyPath == "" || l.hasCopy() {
		return l.copyPath
	}
	earlier, _ := filepath.Glob(filepath.Join(filepath.Dir(l.copyPath), l.Name+"@*.txt")) // a name has no special characters
	if len(earlier) == 0 {
		return l.copyPath
	}
	return earlier[0]
}
