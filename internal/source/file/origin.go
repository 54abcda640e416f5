package file

import (
	"bytes"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/source"
)

// maxSearched bounds the bytes that are searched for one line.
const maxSearched = 64 << 20

// isProvenLocked reports whether a file at f's path has been read, so that the path is that of a real log.
func (t *Tailer) isProvenLocked(f *logFile) bool {
	return t.anyAtLocked(f.Path, func(p *Position) bool { return p.Doubt == "" })
}

// anyAtLocked asks of each file that is or was at a path, whether that is still open or not.
func (t *Tailer) anyAtLocked(path string, such func(*Position) bool) bool {
	open := func(f *logFile) bool { return f.wasAt(path) && such(&f.Position) }
	closed := func(p Position) bool { return p.Path == path && such(&p) }
	return slices.ContainsFunc(t.files, open) || slices.ContainsFunc(t.closed, closed)
}

// standsElsewhereLocked tells a line that comes late out of nginx's buffer from one that was taken out of another log.
func (t *Tailer) standsElsewhereLocked(f *logFile, first datedLine, buffer []byte, now time.Time) bool {
	line, budget := bytes.Clone(first.text), int64(maxSearched)
	for _, other := range t.files {
		mayBeItsCopy := other.Doubt != "" && other.ID > f.ID && other.beginsLike(f) && !t.isProvenLocked(other)
		if other == f || mayBeItsCopy || first.Zoned && other.lastWrite().Before(first.Time) {
			continue
		}
		// The steps overlap, so that each line is whole in one of them.
		for end := other.size; end > 0; end -= chunkSize - source.MaxLine {
			text, _ := other.linesFrom(max(end-chunkSize, 0), buffer)
			if bytes.Contains(text, line) {
				return true
			}
			budget -= int64(len(text))
			if budget < 0 {
				return first.Zoned && now.Sub(first.Time) > source.MaxDelay
			}
			if oldest := t.dateLines(other, text); !oldest.IsZero() && first.Sub(oldest.Time) > source.MaxDelay {
				break
			}
		}
	}
	return false
}
