package tailer

import (
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/health"
)

// gapNotice is how long lines that may have been missed are reported.
const gapNotice = time.Hour

// Status says how reading fares.
type Status struct {
	// Lag is the bytes not read yet, for each path that is followed.
	Lag      map[string]int64
	Problems []health.Problem
	// LastScan falls behind if the consumer is stuck.
	LastScan time.Time
}

// Status is as of the last scan.
func (t *Tailer) Status() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := Status{Lag: map[string]int64{}, Problems: slices.Clone(t.problems), LastScan: t.lastScan}
	for _, f := range t.files {
		status.Lag[f.path] += max(f.size-f.offset, 0)
	}
	for path, noticed := range t.gaps {
		if t.lastScan.Sub(noticed) < gapNotice {
			status.Problems = append(status.Problems, health.Problem{Kind: health.LogGap, Subject: path,
				Message: path + " was replaced while edgeban was stopped, and the old file is gone or compressed, so its last lines were not read: rotate with delaycompress"})
		}
	}
	return status
}
