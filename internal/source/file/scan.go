package file

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/ini/value"
	"github.com/edgeban/edgeban/internal/source"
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

// checkLocked catches the writes that no wake-up told of, and scans if a file has moved. Otherwise it scans less often
// the more files there are, and between scans it leaves the quiet ones to their wake-ups.
func (t *Tailer) checkLocked(now time.Time) {
	due := now.Sub(t.lastScan)+checkInterval > min(time.Duration(len(t.files))*scanPausePerFile, maxScanPause)
	if due || t.anyMovedLocked(now) {
		t.scanLocked(now)
	} else {
		t.statLocked(t.wakeups.armed(), now)
	}
	t.lastCheck = now
}

func (t *Tailer) statLocked(onlyActive bool, now time.Time) {
	for _, f := range t.files {
		if onlyActive && !f.Rotated && now.Sub(f.lastLook) > slack {
			continue
		}
		if f.stat(now) || f.err != nil {
			f.due.Store(true)
		}
		if now.Sub(t.lastCheck) > maxCheckPause { // the process or the machine stood still
			f.backlogEnd = f.size
		}
	}
}

// anyMovedLocked looks up the paths of the files that were lately woken or rotated.
func (t *Tailer) anyMovedLocked(now time.Time) bool {
	return slices.ContainsFunc(t.files, func(f *logFile) bool {
		if now.Sub(f.lastLook) > slack && (!f.Rotated || now.Sub(f.lastRead) > drainTime) {
			return false
		}
		info, err := os.Stat(f.Path)
		if f.Rotated {
			return err == nil && !t.isOpenLocked(idOf(info))
		}
		return err != nil || idOf(info) != f.id
	})
}

// scanLocked opens new files and retires rotated ones.
func (t *Tailer) scanLocked(now time.Time) {
	t.problems = nil
	matches, byID := t.matchLocked()
	t.statLocked(false, now)
	for _, f := range t.files {
		if m := byID[f.id]; m != nil {
			f.moveTo(m)
			delete(byID, f.id)
		} else if !f.Rotated {
			f.Rotated, f.lastRead = true, now
		}
	}
	for _, m := range matches {
		if byID[idOf(m.info)] != nil {
			t.openLocked(m, now)
		}
	}
	for _, f := range slices.Clone(t.files) {
		if f.err != nil {
			t.reportLocked(f.Path, f.err, health.LogUnreadable)
		}
		t.retireLocked(f, now)
	}
	if len(t.problems) == 0 || len(t.closed) > closedPerPath*len(t.files) {
		t.forgetLocked(matches, now)
	}
	t.scanned, t.lastScan = t.patterns, now
}

func (f *logFile) moveTo(m *match) {
	if m.path != f.Path {
		f.formerPath = f.Path
		f.folder = folderOf(m.path)
		f.Target, _ = filepath.EvalSymlinks(m.path) // without it, only the wake-ups are lost
	}
	f.Path = m.path
	f.Patterns = m.patterns
	f.Rotated = false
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
				matches = append(matches, m)
				byID[idOf(info)] = m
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

// openLocked begins a file at its end if its pattern is new, and otherwise doubts it.
func (t *Tailer) openLocked(m *match, now time.Time) {
	start := Position{ID: t.nextIDLocked(), Path: m.path, Patterns: m.patterns, Inode: idOf(m.info).inode, Doubt: fresh}
	expected := slices.ContainsFunc(m.patterns, func(pattern string) bool { return slices.Contains(t.scanned, pattern) })
	if expected {
		start.Doubt, start.NewFrom = t.doubtLocked(m.path, cmp.Or(t.lastScan, now.Add(-slack)))
	} else if m.info.Size() > 0 {
		start.Doubt = ""
		start.Offset = m.info.Size()
		start.Written = earlier(m.info.ModTime(), now)
	}
	f, err := openFile(m.path, now)
	if err != nil {
		t.reportLocked(m.path, err, health.LogUnreadable)
		if !slices.ContainsFunc(t.closed, func(p Position) bool { return p.Inode == start.Inode }) {
			t.rememberLocked(start)
		}
		return
	}
	if f.id != idOf(m.info) { // rotated this very moment; the next scan sorts it out
		f.close()
		return
	}
	f.ID = start.ID
	f.Patterns = m.patterns
	f.Doubt = start.Doubt
	f.NewFrom = start.NewFrom
	f.seek(start.Offset)
	t.files = append(t.files, f)
	if f.size > chunkSize { // more than nginx wrote since the last scan
		f.backlogEnd = f.size
	}
	if expected {
		t.reopenLocked(f)
	}
}

func (t *Tailer) wantsLocked(patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return slices.Contains(t.patterns, pattern) })
}

// retireLocked closes a file that is no longer wanted, or was rotated and has been quiet.
func (t *Tailer) retireLocked(f *logFile, now time.Time) {
	if !f.Rotated {
		return
	}
	wanted := t.wantsLocked(f.Patterns)
	quiet := now.Sub(f.lastRead)
	unread := f.due.Load() && f.err == nil && f.Offset < f.size
	if wanted && (quiet < drainTime || unread || quiet < reopenTime && t.awaitsReopenLocked(f)) {
		return
	}
	if wanted && f.deleted && f.Offset < f.size {
		t.sink.Consume(source.Batch{Path: f.Path, Patterns: f.Patterns, Head: f.head, Dropped: 1})
	}
	f.close()
	t.files = slices.DeleteFunc(t.files, func(other *logFile) bool { return other == f })
	if wanted {
		t.rememberLocked(f.Position)
	}
}

// awaitsReopenLocked is true of a log that an editor has replaced. nginx is not told, and goes on writing to the old file.
func (t *Tailer) awaitsReopenLocked(f *logFile) bool {
	return f.Doubt == "" && slices.ContainsFunc(t.files, func(other *logFile) bool { return other.Path == f.Path && other.Doubt == suspect })
}

// ParsePattern checks an absolute path or glob, as an operator has written it.
func ParsePattern(text string) (string, error) {
	glob, err := value.Path(text)
	if err != nil {
		return "", err
	}
	if _, err := filepath.Match(glob, ""); err != nil {
		return "", fmt.Errorf("%q is no valid pattern: close its bracket, or write \\[", glob)
	}
	return glob, nil
}
