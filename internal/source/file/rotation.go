package file

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/clock"
)

// rotationSuffix is what rotation adds to a name, behind or before its extension. Editors' backups look otherwise.
var rotationSuffix = regexp.MustCompile(`^[._-](\d[\d._:T-]*|old)$`)

func stemOf(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

func isRotationOf(log, path string) bool {
	added, related := strings.CutPrefix(filepath.Base(path), stemOf(log))
	return related && rotationSuffix.MatchString(strings.Replace(added, filepath.Ext(log), "", 1))
}

// wasRotated tells a file that made room for a new one from one that was replaced by its own edit.
// A file keeps its name if a symbolic link to it was turned to the next, and no editor makes a folder anew.
func (f *logFile) wasRotated() bool {
	if folderOf(f.Path) != f.folder {
		return true
	}
	path := f.realPath()
	lastName := strings.TrimSuffix(path, " (deleted)") // as after compress without delaycompress
	return path == f.Target && f.Rotated || isRotationOf(cmp.Or(f.formerPath, f.Target), lastName)
}

func (f *logFile) wasAt(path string) bool { return f.Path == path || f.formerPath == path }

// rotatedFromLocked finds the log that path is named after, as access.1.log is after access.log.
func (t *Tailer) rotatedFromLocked(path string) (log string, found bool) {
	fits := func(log string) bool { return isRotationOf(log, path) && filepath.Dir(log) == filepath.Dir(path) }
	if i := slices.IndexFunc(t.files, func(f *logFile) bool { return fits(f.Path) }); i >= 0 {
		return t.files[i].Path, true
	}
	if i := slices.IndexFunc(t.closed, func(p Position) bool { return fits(p.Path) }); i >= 0 {
		return t.closed[i].Path, true
	}
	return "", false
}

// predecessorLocked finds the last file that was at path. It is nil, but known, if that is no longer open.
func (t *Tailer) predecessorLocked(path string) (last *logFile, known bool) {
	for _, f := range t.files {
		if f.wasAt(path) {
			last = f
		}
	}
	for _, p := range t.closed {
		if p.Path == path && (last == nil || p.ID > last.ID) {
			return nil, true
		}
	}
	return last, last != nil
}

// lastWriteLocked is no earlier than any line that is known, apart from those of one file.
func (t *Tailer) lastWriteLocked(except *logFile) time.Time {
	return t.lastWriteWhereLocked(func(f *logFile) bool { return f != except }, func(*Position) bool { return true })
}

// lastWriteAtLocked is the same for the files that were at a path.
func (t *Tailer) lastWriteAtLocked(path string) time.Time {
	return t.lastWriteWhereLocked(func(f *logFile) bool { return f.wasAt(path) }, func(p *Position) bool { return p.Path == path })
}

// lastWriteBesideLocked is the same for the predecessors of a file that are still read.
func (t *Tailer) lastWriteBesideLocked(f *logFile) time.Time {
	return t.lastWriteWhereLocked(func(other *logFile) bool { return other.ID < f.ID && other.wasAt(f.Path) }, func(*Position) bool { return false })
}

func (t *Tailer) lastWriteWhereLocked(open func(*logFile) bool, closed func(*Position) bool) (last time.Time) {
	for _, f := range t.files {
		if open(f) {
			last = clock.Later(last, f.lastWrite())
		}
	}
	for i := range t.closed {
		if closed(&t.closed[i]) {
			last = clock.Later(last, t.closed[i].Written)
		}
	}
	return last
}

func (f *logFile) lastWrite() time.Time {
	if f.size == 0 {
		return f.Written
	}
	return clock.Later(f.Written, f.modified)
}

// startOverLocked takes a file that was truncated or rewritten for a new one.
func (t *Tailer) startOverLocked(f *logFile, now time.Time) {
	old := f.Position
	mayHaveGrown := f.size > old.Offset || now.Sub(old.Written) < slack || now.Sub(t.lastCheck) > slack
	t.files = slices.DeleteFunc(t.files, func(other *logFile) bool { return other == f })

	// What was not read yet is now only in the copy that logrotate made.
	copied := old.Doubt == "" && t.followBesideLocked(old, f.id, listings{}, now) != nil
	if !copied {
		t.rememberLocked(old)
	}
	if !copied && mayHaveGrown && old.Doubt == "" {
		t.gaps[f.Path] = gap{truncated, now}
	}
	f.Position = Position{ID: t.nextIDLocked(), Path: old.Path, Target: old.Target, Patterns: old.Patterns, Inode: old.Inode, Found: now.UTC(), Rotated: old.Rotated}
	if copied {
		f.Doubt, f.NewFrom = t.doubtLocked(f.Path, t.lastCheck.Add(-checkInterval))
	} else {
		f.Doubt = suspect
		f.NewFrom = secondAfter(t.lastWriteAtLocked(f.Path))
	}
	// nginx is not told of a truncation, so its buffer may hold lines from the second of the last write.
	if f.Doubt == fresh {
		begun := t.dateLines(f, wholeLines(f.head))
		from := old.Written.Add(-slack).Truncate(time.Second)
		if !begun.IsZero() && begun.Before(from) {
			f.NewFrom = earlier(f.NewFrom, from)
		}
	}
	f.head = nil
	f.backlogEnd = 0
	f.foundEmpty = false
	f.firstSkip = time.Time{}
	f.lastSkip = time.Time{}
	f.due.Store(true)
	t.files = append(t.files, f)
}

// listings keeps what folders held, since a thousand logs may have been rotated in one.
type listings map[string][]*entry

// An entry is looked up only if it is asked for.
type entry struct {
	path  string
	isDir bool
	info  fs.FileInfo
}

func (e *entry) stat() (_ fs.FileInfo, found bool) {
	if e.info == nil {
		e.info, _ = os.Lstat(e.path) // then it is gone
	}
	return e.info, e.info != nil
}

func (l listings) of(folder string) []*entry {
	if _, listed := l[folder]; listed {
		return l[folder]
	}
	l[folder] = nil
	found, _ := os.ReadDir(folder) // then nothing is found
	for _, e := range found {
		l[folder] = append(l[folder], &entry{path: filepath.Join(folder, e.Name()), isDir: e.IsDir()})
	}
	return l[folder]
}

// followBesideLocked looks for what a file was renamed or copied to, and goes on from p in that.
// It looks beside the file, and then in the folders there, which logrotate's olddir may name.
func (t *Tailer) followBesideLocked(p Position, truncated fileID, folders listings, now time.Time) *logFile {
	beside := folders.of(filepath.Dir(p.Target))
	if f := t.followAmongLocked(p, beside, truncated, now); f != nil {
		return f
	}
	for _, e := range beside {
		if !e.isDir {
			continue
		}
		if f := t.followAmongLocked(p, folders.of(e.path), truncated, now); f != nil {
			return f
		}
	}
	return nil
}

func (t *Tailer) followAmongLocked(p Position, entries []*entry, truncated fileID, now time.Time) *logFile {
	stem := stemOf(p.Target)
	mayBeRenamed := truncated == fileID{}
	var candidates []string
	for _, e := range entries {
		related := strings.HasPrefix(filepath.Base(e.path), stem)
		if e.path == p.Target || !related && !mayBeRenamed {
			continue
		}
		switch info, found := e.stat(); {
		case !found || idOf(info) == truncated:
		case idOf(info).inode == p.Inode && (p.HeadSize > 0 || !p.Rotated && isRotationOf(p.Target, e.path)):
			candidates = slices.Insert(candidates, 0, e.path)
		case related && p.Doubt == "" && p.HeadSize > 0 && !p.Rotated:
			candidates = append(candidates, e.path)
		}
	}
	// A copy is shorter than what was read if nginx wrote between the copying and the truncation.
	for _, mayBeShort := range []bool{false, true} {
		for _, path := range candidates {
			if f := t.followAsLocked(p, path, mayBeShort, now); f != nil {
				return f
			}
		}
	}
	return nil
}

func (t *Tailer) followAsLocked(p Position, path string, mayBeShort bool, now time.Time) *logFile {
	f, err := openFile(path, now)
	if err != nil {
		return nil
	}
	short := mayBeShort && f.size < p.Offset && p.sharesHead(f) && isRotationOf(p.Target, path) && !f.modified.Before(p.Found.Add(-slack))
	open := slices.IndexFunc(t.files, func(other *logFile) bool { return other.id == f.id })
	if !short && !p.fits(f) || open >= 0 && (t.files[open].Doubt == "" || t.files[open].ID < p.ID) {
		f.close()
		return nil
	}
	f.Path = p.Path
	f.Target = p.Target
	f.Patterns = p.Patterns
	f.Rotated = true
	f.folder = folderOf(p.Path)
	if open >= 0 { // a pattern matches the copy too
		t.files[open].close()
		t.files = slices.Delete(t.files, open, open+1)
	}
	t.files = append(t.files, f)
	p.Offset = min(p.Offset, f.size)
	t.continueFromLocked(f, p)
	return f
}
