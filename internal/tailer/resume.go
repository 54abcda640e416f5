package tailer

import (
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// State is where reading stands. Its JSON form is what is stored.
type State struct {
	Patterns []string   `json:"patterns"`
	Files    []Position `json:"files"`
}

// A Position is a place in a file, and what the file is known by once it has another name.
type Position struct {
	Path     string   `json:"path"`
	Target   string   `json:"target"`
	Patterns []string `json:"patterns"`
	Inode    uint64   `json:"inode"`
	HeadSize int      `json:"head_size"`
	HeadSum  uint32   `json:"head_sum"`
	Offset   int64    `json:"offset"`
	Rotated  bool     `json:"rotated,omitempty"`
}

// State covers exactly the batches that have been consumed.
func (t *Tailer) State() State {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := State{Patterns: t.scanned}
	for _, f := range t.files {
		state.Files = append(state.Files, f.position())
	}
	for inode, offset := range t.starts {
		state.Files = append(state.Files, Position{Inode: inode, Offset: offset})
	}
	return state
}

func (f *file) position() Position {
	return Position{
		Path: f.path, Target: f.target, Patterns: f.patterns, Inode: f.id.inode,
		HeadSize: len(f.head), HeadSum: crc32.ChecksumIEEE(f.head), Offset: f.offset, Rotated: f.rotated,
	}
}

// fits asks the content rather than the inode, which a copy changes and a new file may reuse.
func (p Position) fits(f *file) bool {
	if p.HeadSize <= 0 {
		return f.id.inode == p.Inode
	}
	return f.size >= p.Offset && len(f.head) >= p.HeadSize && crc32.ChecksumIEEE(f.head[:p.HeadSize]) == p.HeadSum
}

func (t *Tailer) resumeLocked(p Position, now time.Time) {
	if t.followLocked(p.Path, p, now) || t.followRotatedLocked(p, now) || p.Rotated {
		return
	}
	if f, err := openFile(p.Path, now); err == nil {
		f.close()
	} else if info, err := os.Stat(p.Path); p.Path == "" || err == nil && idOf(info).inode == p.Inode {
		t.starts[p.Inode] = p.Offset // there, but not readable yet
		return
	}
	if p.Offset > 0 && slices.ContainsFunc(p.Patterns, func(pattern string) bool { return slices.Contains(t.patterns, pattern) }) {
		t.gaps[p.Path] = now
	}
}

// followRotatedLocked looks beside a file for what it was renamed or copied to.
func (t *Tailer) followRotatedLocked(p Position, now time.Time) bool {
	folder, name := filepath.Split(p.Target)
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	entries, _ := os.ReadDir(folder) // then nothing is found
	for _, entry := range entries {
		info, err := entry.Info()
		related := err == nil && (idOf(info).inode == p.Inode || strings.HasPrefix(entry.Name(), stem))
		if related && t.followLocked(filepath.Join(folder, entry.Name()), p, now) {
			return true
		}
	}
	return false
}

// followLocked goes on from p in the file at path, if that is the file p speaks of.
func (t *Tailer) followLocked(path string, p Position, now time.Time) bool {
	f, err := openFile(path, now)
	if err != nil {
		return false
	}
	if !p.fits(f) || slices.ContainsFunc(t.files, func(other *file) bool { return other.id == f.id }) {
		f.close()
		return false
	}
	f.path, f.patterns, f.offset = p.Path, p.Patterns, p.Offset
	delete(t.starts, f.id.inode)
	successor := slices.IndexFunc(t.files, func(other *file) bool { return other.path == p.Path && !other.rotated })
	if f.rotated = path != p.Path; successor < 0 || !f.rotated {
		successor = len(t.files)
	}
	t.files = slices.Insert(t.files, successor, f)
	return true
}
