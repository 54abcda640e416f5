package file

import (
	"bytes"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/clock"
)

// sampleSize is how much of a file's beginning, and of what precedes its offset, it is known by.
// That is enough, since lines hold their time.
const sampleSize = 1024

// State is where reading stands. Its JSON form is what is stored.
type State struct {
	Patterns []string   `json:"patterns"`
	Files    []Position `json:"files"`
}

// A Position is a place in a file, and what the file is known by once it has another name.
type Position struct {
	// ID rises with each file, so a rotated one comes before its successor.
	ID       uint64   `json:"id"`
	Path     string   `json:"path"`
	Target   string   `json:"target"` // Path without symbolic links, which is what inotify speaks of
	Patterns []string `json:"patterns"`
	Inode    uint64   `json:"inode"`
	Offset   int64    `json:"offset"`
	// The head is the first bytes of the file, and the tail those just before Offset.
	HeadSize int       `json:"head_size"`
	HeadSum  uint32    `json:"head_sum"`
	TailSize int       `json:"tail_size,omitempty"`
	TailSum  uint32    `json:"tail_sum,omitempty"`
	Found    time.Time `json:"found,omitzero"`
	// Written is no earlier than any line before Offset.
	Written time.Time `json:"written,omitzero"`
	// Doubt is set until the file's lines are known to be new, which those dated from NewFrom on are.
	Doubt   Doubt     `json:"doubt,omitempty"`
	NewFrom time.Time `json:"new_from,omitzero"`
	// Rotated is true of a file that has left Path, and Closed of one that is only remembered.
	Rotated bool `json:"rotated,omitempty"`
	Closed  bool `json:"closed,omitempty"`
}

// Equal reports whether nothing has changed.
func (p *Position) Equal(q *Position) bool {
	sameFile := p.ID == q.ID && p.Path == q.Path && p.Target == q.Target && p.Inode == q.Inode && slices.Equal(p.Patterns, q.Patterns)
	samePlace := p.Offset == q.Offset && p.HeadSize == q.HeadSize && p.HeadSum == q.HeadSum && p.TailSize == q.TailSize && p.TailSum == q.TailSum
	sameTimes := p.Found.Equal(q.Found) && p.Written.Equal(q.Written) && p.NewFrom.Equal(q.NewFrom)
	return sameFile && samePlace && sameTimes && p.Doubt == q.Doubt && p.Rotated == q.Rotated && p.Closed == q.Closed
}

// State covers exactly the batches that have been consumed.
func (t *Tailer) State() State {
	t.mu.Lock()
	defer t.mu.Unlock()
	files := make([]Position, 0, len(t.files)+len(t.closed))
	for _, f := range t.files {
		files = append(files, f.Position)
	}
	return State{Patterns: t.scanned, Files: append(files, t.closed...)}
}

// sharesHead asks the content rather than the inode, which a copy changes and a new file may reuse.
func (p *Position) sharesHead(f *logFile) bool {
	return p.HeadSize > 0 && len(f.head) >= p.HeadSize && crc32.ChecksumIEEE(f.head[:p.HeadSize]) == p.HeadSum
}

// fits reports whether f holds what was read up to p.
func (p *Position) fits(f *logFile) bool {
	if p.HeadSize <= 0 {
		return f.id.inode == p.Inode && f.size >= p.Offset
	}
	return p.sharesHead(f) && f.size >= p.Offset && (p.TailSize == 0 || crc32.ChecksumIEEE(f.before(p.Offset)) == p.TailSum)
}

// before returns the sample that ends at an offset, or nothing if the file does not reach it.
func (f *logFile) before(offset int64) []byte {
	size := min(max(offset, 0), sampleSize)
	sample := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(f.handle, offset-size, size), sample); err != nil {
		return nil
	}
	return sample
}

// seek passes over all that precedes an offset.
func (f *logFile) seek(offset int64) {
	f.setOffset(offset, f.before(offset))
}

func (f *logFile) setOffset(offset int64, preceding []byte) {
	tail := preceding[max(len(preceding)-sampleSize, 0):]
	f.Offset = offset
	f.TailSize = len(tail)
	f.TailSum = crc32.ChecksumIEEE(tail)
	if offset > 0 {
		f.Written = clock.Later(f.Written, f.modified)
	}
}

// keepsHead reports whether the file still begins as it did, and learns more of its beginning.
func (f *logFile) keepsHead(now time.Time) bool {
	var current [sampleSize]byte
	n, _ := f.handle.ReadAt(current[:], 0) // a failure shows as a short head, or in read
	if !bytes.HasPrefix(current[:n], f.head) {
		return false
	}
	if len(f.head) == 0 {
		f.headSince = now
	}
	if n > len(f.head) {
		f.head = slices.Clone(current[:n])
		f.HeadSize = n
		f.HeadSum = crc32.ChecksumIEEE(f.head)
	}
	return true
}

func (f *logFile) beginsLike(other *logFile) bool {
	n := min(len(f.head), len(other.head))
	return n > 0 && bytes.Equal(f.head[:n], other.head[:n])
}

// isPrefixOf takes a file that begins like f.
func (f *logFile) isPrefixOf(other *logFile) bool {
	end := f.before(f.size)
	return len(end) > 0 && bytes.Equal(end, other.before(f.size))
}
