package tailer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/health"
)

// rotatedName fits what logrotate leaves behind. Reading those would count old lines again.
var rotatedName = regexp.MustCompile(`(\.\d+|-\d{8,10}|-\d{4}-\d\d-\d\d|\.(gz|xz|bz2|zst|zip|old))$`)

const wildcards = `*?[`

// Expand lists the logs that a pattern matches. It is an error if there is none.
func Expand(pattern string) ([]string, error) {
	paths, _ := filepath.Glob(pattern) // a malformed pattern matches nothing
	if strings.ContainsAny(filepath.Base(pattern), wildcards) {
		paths = slices.DeleteFunc(paths, func(path string) bool {
			if rotatedName.MatchString(path) {
				return true
			}
			info, err := os.Stat(path)
			return err == nil && info.IsDir()
		})
	}
	if len(paths) > 0 {
		return paths, nil
	}
	folder := filepath.Dir(pattern)
	for strings.ContainsAny(folder, wildcards) {
		folder = filepath.Dir(folder)
	}
	if _, err := os.ReadDir(folder); errors.Is(err, fs.ErrPermission) {
		return nil, withAdvice(err)
	}
	return nil, fmt.Errorf("%s matches no file yet: it is read once it does, so check the path if that is not expected", pattern)
}

// A match is a file as the patterns find it.
type match struct {
	info     fs.FileInfo
	path     string
	patterns []string
}

// scanLocked opens new files, retires rotated ones, and catches the writes that no wake-up told of.
func (t *Tailer) scanLocked(now time.Time) {
	t.problems, t.lastScan = nil, now
	matches, byID := t.matchLocked()
	t.files = slices.DeleteFunc(t.files, func(f *file) bool {
		if m := byID[f.id]; m != nil {
			f.path, f.patterns, f.rotated = m.path, m.patterns, false
			delete(byID, f.id)
		} else if !f.rotated {
			f.rotated, f.lastRead = true, now
		}
		return t.retireLocked(f, now)
	})
	for _, m := range matches {
		if byID[idOf(m.info)] != nil {
			t.openLocked(m, now)
		}
	}
	// An inode is reused, so what was settled for a file must go with it.
	if len(t.problems) == 0 {
		maps.DeleteFunc(t.starts, func(inode uint64, _ int64) bool {
			return !slices.ContainsFunc(matches, func(m *match) bool { return idOf(m.info).inode == inode })
		})
	}
	t.scanned = t.patterns
}

func (t *Tailer) matchLocked() ([]*match, map[fileID]*match) {
	var matches []*match
	byID := map[fileID]*match{}
	for _, pattern := range t.patterns {
		paths, err := Expand(pattern)
		if err != nil {
			t.reportLocked(pattern, err, health.LogMissing)
		}
		for _, path := range paths {
			info, err := os.Stat(path)
			if err != nil {
				t.reportLocked(path, withAdvice(err), health.LogMissing)
				continue
			}
			m := byID[idOf(info)]
			if m == nil {
				m = &match{info: info, path: path}
				matches, byID[idOf(info)] = append(matches, m), m
			}
			if !slices.Contains(m.patterns, pattern) {
				m.patterns = append(m.patterns, pattern)
			}
		}
	}
	return matches, byID
}

func (t *Tailer) reportLocked(subject string, err error, kind health.Kind) {
	if errors.Is(err, fs.ErrPermission) {
		kind = health.LogUnreadable
	}
	t.problems = append(t.problems, health.Problem{Kind: kind, Subject: subject, Message: err.Error()})
}

func (t *Tailer) openLocked(m *match, now time.Time) {
	id := idOf(m.info)
	expected := slices.ContainsFunc(m.patterns, func(pattern string) bool { return slices.Contains(t.scanned, pattern) })
	if _, settled := t.starts[id.inode]; !settled && !expected {
		t.starts[id.inode] = m.info.Size()
	}
	f, err := openFile(m.path, now)
	if err != nil {
		t.reportLocked(m.path, err, health.LogUnreadable)
		return
	}
	if f.id != id { // rotated this very moment; the next scan sorts it out
		f.close()
		return
	}
	if original := t.originalLocked(f, now); original != nil {
		// A copy waits until it outgrows its original or takes its place, and then begins at its end.
		if _, waited := t.starts[id.inode]; !waited || !original.rotated && f.size <= original.size {
			t.starts[id.inode] = f.size
		}
		if !original.rotated && f.size <= original.size {
			f.close()
			return
		}
	}
	f.patterns, f.offset = m.patterns, t.starts[id.inode]
	delete(t.starts, id.inode)
	if f.size-f.offset > chunkSize { // more than nginx wrote since the last scan: an old file was moved here
		f.backlogEnd = f.size
	}
	t.files = append(t.files, f)
}

// originalLocked finds the followed file of which a new one is a copy. Lines hold their time,
// so nginx cannot write again a head that was there seconds ago.
func (t *Tailer) originalLocked(f *file, now time.Time) *file {
	for _, other := range t.files {
		if n := min(len(f.head), len(other.head)); n > 0 && now.Sub(other.headSince) > 2*time.Second && bytes.Equal(f.head[:n], other.head[:n]) {
			return other
		}
	}
	return nil
}

// retireLocked closes a file that is no longer wanted, or was rotated and has been quiet.
func (t *Tailer) retireLocked(f *file, now time.Time) bool {
	if info, err := f.handle.Stat(); err == nil {
		if info.Size() != f.size || f.err != nil || info.ModTime().After(f.lastRead) {
			f.due.Store(true)
		}
		f.size = info.Size()
	}
	if f.err != nil {
		t.reportLocked(f.path, f.err, health.LogUnreadable)
	}
	wanted := slices.ContainsFunc(f.patterns, func(pattern string) bool { return slices.Contains(t.patterns, pattern) })
	if wanted && (!f.rotated || now.Sub(f.lastRead) < drainTime || f.due.Load() && f.err == nil && f.offset < f.size) {
		return false
	}
	if wanted && f.offset < f.size {
		t.consume(Batch{Path: f.path, Patterns: f.patterns, Head: f.head, Dropped: 1})
	}
	f.close()
	return true
}
