package tailer

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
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
func (f *file) wasRotated() bool {
	if folderOf(f.Path) != f.folder {
		return true
	}
	path := f.realPath()
	return !f.deleted && (path == f.Target && f.Rotated || isRotationOf(cmp.Or(f.formerPath, f.Target), path))
}

func (f *file) wasAt(path string) bool { return f.Path == path || f.formerPath == path }

// rotatedFromLocked finds the log that path is named after, as access.1.log is after access.log.
func (t *Tailer) rotatedFromLocked(path string) (log string, found bool) {
	fits := func(log string) bool { return isRotationOf(log, path) && filepath.Dir(log) == filepath.Dir(path) }
	if i := slices.IndexFunc(t.files, func(f *file) bool { return fits(f.Path) }); i >= 0 {
		return t.files[i].Path, true
	}
	if i := slices.IndexFunc(t.closed, func(p Position) bool { return fits(p.Path) }); i >= 0 {
		return t.closed[i].Path, true
	}
	return "", false
}

// predecessorLocked finds the last file that was at path. It is nil, but known, if that is no longer open.
func (t *Tailer) predecessorLocked(path string) (last *file, known bool) {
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
func (t *Tailer) lastWriteLocked(except *file) time.Time {
	return t.lastWriteWhereLocked(func(f *file) bool { return f != except }, func(*Position) bool { return true })
}

// lastWriteAtLocked is the same for the files that were at a path.
func (t *Tailer) lastWriteAtLocked(path string) time.Time {
	return t.lastWriteWhereLocked(func(f *file) bool { return f.wasAt(path) }, func(p *Position) bool { return p.Path == path })
}

// lastWriteBesideLocked is the same for the predecessors of a file that are still read.
func (t *Tailer) lastWriteBesideLocked(f *file) time.Time {
	return t.lastWriteWhereLocked(func(other *file) bool { return other.ID < f.ID && other.wasAt(f.Path) }, func(*Position) bool { return false })
}

func (t *Tailer) lastWriteWhereLocked(open func(*file) bool, closed func(*Position) bool) (last time.Time) {
	for _, f := range t.files {
		if open(f) {
			last = later(last, f.lastWrite())
		}
	}
	for i := range t.closed {
		if closed(&t.closed[i]) {
			last = later(last, t.closed[i].Written)
		}
	}
	return last
}

func (f *file) lastWrite() time.Time {
	if f.size == 0 {
		return f.Written
	}
	return later(f.Written, f.modified)
}

// startOverLocked takes a file that was truncated or rewritten for a new one.
func (t *Tailer) startOverLocked(f *file, now time.Time) {
	old := f.Position
	mayHaveGrown := f.size > old.Offset || now.Sub(old.Written) < slack || now.Sub(t.lastCheck) > slack
	t.files = slices.DeleteFunc(t.files, func(other *file) bool { return other == f })

	// What was not read yet is now only in the copy that logrotate made.
	copied := old.Doubt == "" && t.followBesideLocked(old, f.id, listings{}, now) != nil
	if !copied {
		t.rememberLocked(old)
	}
	if !copied && mayHaveGrown && old.Doubt == "" {
		t.gaps[f.Path] = gap{truncated, now}
	}
	f.Position = Position{ID: t.nextIDLocked(), Path: old.Path, Target: old.Target, Patterns: old.Patterns, Inode: old.Inode, Found: now.UTC(), Rotated: old.Rotated}
	f.Doubt, f.NewFrom = suspect, secondAfter(t.lastWriteAtLocked(f.Path))
	if copied {
		f.Doubt, f.NewFrom = t.doubtLocked(f.Path, t.lastCheck.Add(-checkInterval))
	}
	f.head, f.backlogEnd, f.foundEmpty = nil, 0, false
	f.firstSkip, f.lastSkip = time.Time{}, time.Time{}
	f.due.Store(true)
	t.files = append(t.files, f)
}

// listings keeps what folders held, since a thousand logs may have been rotated in one.
type listings map[string][]fs.FileInfo

func (l listings) of(folder string) []fs.FileInfo {
	if _, listed := l[folder]; listed {
		return l[folder]
	}
	l[folder] = nil
	entries, _ := os.ReadDir(folder) // then nothing is found
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			l[folder] = append(l[folder], info)
		}
	}
	return l[folder]
}

// followBesideLocked looks beside a file for what it was renamed or copied to, and goes on from p in that.
func (t *Tailer) followBesideLocked(p Position, except fileID, folders listings, now time.Time) *file {
	folder, stem := filepath.Dir(p.Target), stemOf(p.Target)
	var candidates []fs.FileInfo
	for _, info := range folders.of(folder) {
		switch id := idOf(info); {
		case id == except || info.Name() == filepath.Base(p.Target):
		case id.inode == p.Inode && (p.HeadSize > 0 || !p.Rotated && isRotationOf(p.Target, info.Name())):
			candidates = slices.Insert(candidates, 0, info)
		case p.Doubt == "" && p.HeadSize > 0 && !p.Rotated && strings.HasPrefix(info.Name(), stem):
			candidates = append(candidates, info)
		}
	}
	// A copy is shorter than what was read if nginx wrote between the copying and the truncation.
	for _, mayBeShort := range []bool{false, true} {
		for _, info := range candidates {
			if f := t.followAsLocked(p, filepath.Join(folder, info.Name()), mayBeShort, now); f != nil {
				return f
			}
		}
	}
	return nil
}

func (t *Tailer) followAsLocked(p Position, path string, mayBeShort bool, now time.Time) *file {
	f, err := openFile(path, now)
	if err != nil {
		return nil
	}
	short := mayBeShort && f.size < p.Offset && p.sharesHead(f) && isRotationOf(p.Target, path) && !f.modified.Before(p.Found.Add(-slack))
	open := slices.IndexFunc(t.files, func(other *file) bool { return other.id == f.id })
	if !short && !p.fits(f) || open >= 0 && (t.files[open].Doubt == "" || t.files[open].ID < p.ID) {
		f.close()
		return nil
	}
	f.Path, f.Target, f.Patterns, f.Rotated, f.folder = p.Path, p.Target, p.Patterns, true, folderOf(p.Path)
	if open >= 0 { // a pattern matches the copy too
		t.files[open].close()
		t.files = slices.Delete(t.files, open, open+1)
	}
	t.files = append(t.files, f)
	p.Offset = min(p.Offset, f.size)
	t.goOnLocked(f, p)
	return f
}
