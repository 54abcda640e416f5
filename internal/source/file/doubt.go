package file

import (
	"bytes"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/source"
)

// A Doubt says what is feared of a file whose beginning has not been read. It may be a log's successor,
// but also a copy or an edit, whose lines have been counted already.
type Doubt string

const (
	// fresh is a file that a rotation or a new site accounts for. It is read unless its lines are old.
	fresh Doubt = "fresh"
	// suspect is any other. It is read only from lines that are new.
	suspect Doubt = "suspect"
)

const (
	// slack covers stamps in whole seconds, and workers that reopen their logs one by one.
	slack = 2 * time.Second
	// A rewrite is taken to be over after rewritePause if its lines have no date, and after rewriteTime in any case.
	rewritePause, rewriteTime = 2 * time.Second, time.Minute
	// kernelTick is how far a file's time can lag behind the clock by which its lines were stamped.
	kernelTick = 10 * time.Millisecond
	// linesToDate is how many lines may lack a date before the file counts as undated.
	linesToDate = 20
	// zoneStep is what the offsets of all time zones are multiples of.
	zoneStep = 15 * time.Minute
)

type datedLine struct {
	source.Stamp
	text []byte
}

// secondAfter takes the time of a write, and is later than the stamps of its lines.
func secondAfter(t time.Time) time.Time {
	return t.Add(kernelTick).Truncate(time.Second).Add(time.Second).UTC()
}

// doubtLocked judges a file that was not at path when it was last looked at.
func (t *Tailer) doubtLocked(path string, lastLook time.Time) (_ Doubt, newFrom time.Time) {
	if log, found := t.rotatedFromLocked(path); found {
		return suspect, secondAfter(t.lastWriteAtLocked(log))
	}
	predecessor, known := t.predecessorLocked(path)
	if !known {
		return fresh, earlier(lastLook.Truncate(time.Second), secondAfter(t.lastWriteLocked(nil)))
	}
	written := t.lastWriteAtLocked(path)
	if predecessor == nil || !predecessor.wasRotated() {
		return suspect, secondAfter(written)
	}
	if t.lastScan.IsZero() { // it happened while nobody looked
		lastLook = time.Time{}
	}
	return fresh, earlier(clock.Later(lastLook, written.Add(-slack)).Truncate(time.Second), secondAfter(written))
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a.UTC()
	}
	return b.UTC()
}

// resolveDoubtLocked finds where the new lines of a file in doubt begin, and reports whether it has.
func (t *Tailer) resolveDoubtLocked(f *logFile, buffer []byte, now time.Time) bool {
	f.stat(now)
	if !f.intact(now) {
		t.startOverLocked(f, now)
		return false
	}
	if t.reopenLocked(f) && f.Doubt == "" {
		return true
	}
	text, _ := f.linesFrom(f.Offset, buffer)
	if len(text) == 0 && f.size-f.Offset <= source.MaxLine {
		return false
	}
	first := t.dateLines(f, text)
	if t.resolveAsCopyLocked(f, first.Stamp, now) {
		return f.Doubt == ""
	}
	// A file that has never been a log may have been filled from any other since it was first doubted.
	mayBeFilled := !first.IsZero() && now.Sub(first.Time).Abs() > slack+first.Buffered && !t.isProvenLocked(f)
	if mayBeFilled && f.Doubt == suspect {
		f.NewFrom = clock.Later(f.NewFrom, secondAfter(t.lastWriteLocked(f)))
	} else if f.Doubt == suspect { // its predecessor may still be written to, and copied from
		f.NewFrom = clock.Later(f.NewFrom, secondAfter(t.lastWriteBesideLocked(f)))
	}
	if !f.hasNewLines(first.Stamp, now) || mayBeFilled && t.standsElsewhereLocked(f, first, buffer, now) {
		t.skipOldLinesLocked(f, buffer, now)
		return f.Doubt == ""
	}
	// The file was out of sight or unreadable, or was moved here.
	if !f.foundEmpty && (first.Zoned || f.Doubt == suspect) && f.isNew(first.Stamp, now) && now.Sub(first.Time) > maxCheckPause {
		f.backlogEnd = f.size
	}
	f.Doubt = ""
	return true
}

// resolveAsCopyLocked deals with a file that begins like another, and reports whether nothing more is to be done.
func (t *Tailer) resolveAsCopyLocked(f *logFile, first source.Stamp, now time.Time) bool {
	alike := slices.ContainsFunc(t.closed, func(p Position) bool { return p.sharesHead(f) })
	for _, other := range t.files {
		if other == f || !f.beginsLike(other) || f.mayRepeat(other, first, now) {
			continue
		}
		alike = true
		other.stat(now)
		if f.isPrefixOf(other) && (other.Doubt == "" || other.ID < f.ID) {
			f.Doubt = suspect
			f.NewFrom = clock.Later(f.NewFrom, secondAfter(other.modified))
			f.seek(f.size)
			f.firstSkip, f.lastSkip = now, now
			return true
		}
		if other.Doubt == "" && other.Rotated && other.Path == f.Path && other.isPrefixOf(f) && !t.isSupersededLocked(other.Position, f) {
			f.Doubt = ""
			f.seek(max(f.Offset, other.size))
			return true
		}
	}
	if alike && f.Doubt == fresh {
		f.Doubt = suspect
		f.NewFrom = secondAfter(t.lastWriteLocked(f))
	}
	return false
}

// mayRepeat reports whether nginx itself can have begun f with the lines of another file: in a flood
// of equal requests across a rotation, or by writing each request to both.
func (f *logFile) mayRepeat(other *logFile, first source.Stamp, now time.Time) bool {
	if f.Doubt != fresh {
		return false
	}
	begunTogether := !f.Found.After(other.headSince)
	current := !first.Before(f.NewFrom) && now.Sub(first.Time) < slack
	return begunTogether && f.foundEmpty || current && (begunTogether || other.wasAt(f.Path))
}

// hasNewLines takes the stamp of the first line that has not been skipped.
func (f *logFile) hasNewLines(first source.Stamp, now time.Time) bool {
	paused := !f.lastSkip.IsZero() && now.Sub(f.lastSkip) > rewritePause
	overdue := f.lastSkip.Sub(f.firstSkip) > rewriteTime
	if first.IsZero() {
		return f.Doubt == fresh || paused || overdue
	}
	if f.Doubt == fresh && !first.Add(first.Buffered).Before(f.NewFrom) {
		return true
	}
	return f.isNew(first, now) || f.isNewInAnotherZone(first) || overdue
}

func (f *logFile) isNew(stamp source.Stamp, now time.Time) bool {
	return !stamp.Before(f.NewFrom) && stamp.Sub(now) < slack
}

// isNewInAnotherZone reports whether a stamp is the moment of the last write, as the clocks show it somewhere.
func (f *logFile) isNewInAnotherZone(stamp source.Stamp) bool {
	offset := f.modified.Sub(stamp.Time)
	zone := offset.Round(zoneStep)
	return !stamp.Zoned && zone != 0 && zone.Abs() <= 26*time.Hour && (offset-zone).Abs() < slack && !stamp.Add(zone).Before(f.NewFrom)
}

// dateLines finds the first line of a file's text that has a date.
func (t *Tailer) dateLines(f *logFile, text []byte) datedLine {
	tried := 0
	for line := range bytes.Lines(text) {
		if stamp := t.sink.Date(f.Path, f.Patterns, line); !stamp.IsZero() {
			return datedLine{stamp, line}
		}
		tried++
		if tried == linesToDate {
			break
		}
	}
	return datedLine{}
}

// skipOldLinesLocked goes to the end of the file, or to the new lines that it ends with.
func (t *Tailer) skipOldLinesLocked(f *logFile, buffer []byte, now time.Time) {
	if now.Sub(f.lastSkip) > rewriteTime {
		f.firstSkip = now
	}
	if f.Doubt == fresh || f.firstSkip.Equal(now) && !t.isProvenLocked(f) { // its lines may come from any log
		f.Doubt = suspect
		f.NewFrom = clock.Later(f.NewFrom, secondAfter(t.lastWriteLocked(f)))
	}
	text, start := f.linesFrom(max(f.Offset, f.size-chunkSize/2), buffer)
	for len(text) > 0 {
		rest := wholeLines(text[:len(text)-1])
		if stamp := t.sink.Date(f.Path, f.Patterns, text[len(rest):]); !stamp.Zoned || !f.isNew(stamp, now) {
			break
		}
		text, f.Doubt = rest, ""
	}
	f.seek(start + int64(len(text)))
	f.lastSkip = now
	t.gaps[f.Path] = gap{skipped, now}
}

// linesFrom returns some whole lines that begin at an offset or after it, and where they do.
func (f *logFile) linesFrom(offset int64, buffer []byte) (text []byte, start int64) {
	start = max(offset-1, 0)
	n, _ := f.handle.ReadAt(buffer, start) // then there are none
	text = buffer[:n]
	if offset > 0 {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return wholeLines(text), start + int64(n-len(text))
}
