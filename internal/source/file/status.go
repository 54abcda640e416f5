package file

import (
	"maps"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/source"
)

// gapNotice is how long lines that may have been missed are reported.
const gapNotice = time.Hour

// A gap is the last time that lines of a path may have been missed.
type gap struct {
	cause gapCause
	at    time.Time
}

// A gapCause is worded to follow a path.
type gapCause string

const (
	outOfReach  gapCause = "was replaced while edgeban was stopped, and the old file is gone, compressed or far away, so its last lines were not read: rotate with delaycompress, and keep any olddir within the log's folder"
	rotatedAway gapCause = "was begun anew and rotated again while edgeban was stopped, so those lines were not read"
	truncated   gapCause = "was emptied or rewritten, and no copy of it was found, so its last lines may not have been read: rotate by renaming, or with delaycompress"
	skipped     gapCause = "holds lines that may have been counted before, as after an edit or a copy, so those were skipped. " +
		"New lines are read as usual. If you edited it, run nginx -s reopen"
)

// Status is as of the last check.
func (t *Tailer) Status() source.Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := source.Status{Lag: make(map[string]int64, len(t.files)), Problems: slices.Clone(t.problems), LastCheck: t.lastCheck}
	for _, f := range t.files {
		status.Lag[f.Path] += max(f.size-f.Offset, 0)
	}
	maps.DeleteFunc(t.gaps, func(_ string, g gap) bool { return t.lastCheck.Sub(g.at) > gapNotice })
	for _, path := range slices.Sorted(maps.Keys(t.gaps)) {
		status.Problems = append(status.Problems, health.Problem{Kind: health.LogGap, Subject: path, Message: path + " " + string(t.gaps[path].cause)})
	}
	return status
}
