package file

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/clock"
)

// A file that is no longer open is remembered for so long, and only so many for a path.
// One that comes back later is known by the dates of its lines.
const (
	closedMemory  = 7 * 24 * time.Hour
	closedPerPath = 4
)

// resumeLocked opens the files of a saved state, wherever they are now, and remembers the others.
func (t *Tailer) resumeLocked(saved []Position, now time.Time) {
	for _, p := range saved {
		t.lastID = max(t.lastID, p.ID)
	}
	var moved []Position
	for _, p := range saved {
		if p.ID == 0 { // as format 1 had it
			p.ID = t.nextIDLocked()
		}
		if p.Closed {
			t.closed = append(t.closed, p)
		} else if !t.resumeInPlaceLocked(p, now) {
			moved = append(moved, p)
		}
	}
	folders := listings{}
	for _, p := range slices.Backward(moved) { // a later file may hold an earlier one, and has the better claim
		if t.followBesideLocked(p, fileID{}, folders, now) != nil {
			continue
		}
		if p.Written.IsZero() && p.Offset > 0 {
			p.Written = now.UTC()
		}
		t.rememberLocked(p)
		if !p.Rotated && p.Offset > 0 && t.wantsLocked(p.Patterns) && !isUnreadable(p) {
			t.gaps[p.Path] = gap{outOfReach, now}
		}
	}
	for _, p := range saved {
		if !p.Closed && !p.Rotated && t.hasUnknownRotationLocked(p, folders) {
			t.gaps[p.Path] = gap{rotatedAway, now}
		}
	}
}

// hasUnknownRotationLocked reports whether a log was begun and rotated again since p.
func (t *Tailer) hasUnknownRotationLocked(p Position, folders listings) bool {
	since := clock.Later(p.Found, p.Written)
	if since.IsZero() {
		return false
	}
	return slices.ContainsFunc(folders.of(filepath.Dir(p.Target)), func(e *entry) bool {
		if !isRotationOf(p.Target, e.path) {
			return false
		}
		info, found := e.stat()
		if !found || info.Size() == 0 || info.ModTime().Before(since) {
			return false
		}
		id := idOf(info)
		return !t.isOpenLocked(id) && !slices.ContainsFunc(t.closed, func(p Position) bool { return p.Inode == id.inode && p.Offset == info.Size() })
	})
}

func (t *Tailer) resumeInPlaceLocked(p Position, now time.Time) bool {
	f, err := openFile(p.Path, now)
	if err != nil {
		return false
	}
	if f.id.inode != p.Inode || !p.fits(f) || p.Rotated && p.HeadSize == 0 || t.isOpenLocked(f.id) {
		f.close()
		return false
	}
	f.Patterns = p.Patterns
	t.files = append(t.files, f)
	t.continueFromLocked(f, p)
	return true
}

func (t *Tailer) isOpenLocked(id fileID) bool {
	return slices.ContainsFunc(t.files, func(f *logFile) bool { return f.id == id })
}

// isUnreadable is true of a file that is still there, and is reported as that.
func isUnreadable(p Position) bool {
	handle, _, err := Open(p.Path)
	if err == nil {
		_ = handle.Close() // only opened
		return false
	}
	info, err := os.Stat(p.Path)
	return err == nil && idOf(info).inode == p.Inode
}

// continueFromLocked makes f the file that p speaks of.
func (t *Tailer) continueFromLocked(f *logFile, p Position) {
	f.ID = p.ID
	f.Doubt = p.Doubt
	f.NewFrom = p.NewFrom
	f.seek(p.Offset)
	if !p.Written.IsZero() {
		f.Written = p.Written
	}
	if p.HeadSize > 0 {
		f.headSince = time.Time{}
	} else if p.Offset == 0 {
		f.foundEmpty = true
	}
	slices.SortFunc(t.files, func(a, b *logFile) int { return cmp.Compare(a.ID, b.ID) })
}

// reopenLocked goes on where a closed file was left, if f is that file or a whole copy of it.
func (t *Tailer) reopenLocked(f *logFile) bool {
	itself := func(p Position) bool {
		return p.Inode == f.id.inode && p.Offset > 0 && p.Offset >= f.Offset && p.fits(f) && !t.isSupersededLocked(p, f)
	}
	original := func(p Position) bool {
		return p.Doubt == "" && p.HeadSize > 0 && p.fits(f) && !t.isSupersededLocked(p, f)
	}
	i := slices.IndexFunc(t.closed, itself)
	if i < 0 {
		i = slices.IndexFunc(t.closed, original)
	}
	if i < 0 {
		return false
	}
	p := t.closed[i]
	t.closed = slices.Delete(t.closed, i, i+1)
	t.continueFromLocked(f, p)
	f.backlogEnd = f.size
	if p.Path != f.Path {
		f.formerPath = p.Path
	}
	if t.gaps[p.Path].cause == outOfReach && p.Doubt == "" && f.id.inode == p.Inode {
		delete(t.gaps, p.Path)
	}
	return true
}

// isSupersededLocked reports whether a later file at p's path has been read. What f holds past p may be a copy of that.
func (t *Tailer) isSupersededLocked(p Position, f *logFile) bool {
	return t.anyAtLocked(p.Path, func(other *Position) bool { return other != &f.Position && other.ID > p.ID && other.Offset > 0 })
}

func (t *Tailer) rememberLocked(p Position) {
	p.Closed = true
	t.closed = append(t.closed, p)
	count, oldest := 0, len(t.closed)-1
	for i := range t.closed {
		if t.closed[i].Path != p.Path {
			continue
		}
		count++
		if t.closed[i].Written.Before(t.closed[oldest].Written) {
			oldest = i
		}
	}
	if count > closedPerPath {
		t.closed = slices.Delete(t.closed, oldest, oldest+1)
	}
	for _, f := range t.files { // one of them may be its copy
		if f.Doubt != "" && p.sharesHead(f) {
			f.due.Store(true)
		}
	}
}

// forgetLocked drops what is too old to matter, and what is known only by an inode that is gone and will be reused.
func (t *Tailer) forgetLocked(matches []*match, now time.Time) {
	if len(t.closed) == 0 {
		return
	}
	present := make(map[uint64]bool, len(matches))
	for _, m := range matches {
		present[idOf(m.info).inode] = true
	}
	t.closed = slices.DeleteFunc(t.closed, func(p Position) bool {
		return !present[p.Inode] && (p.HeadSize == 0 || now.Sub(p.Written) > closedMemory)
	})
}

func (t *Tailer) nextIDLocked() uint64 {
	t.lastID++
	return t.lastID
}
