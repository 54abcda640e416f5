package file

import (
	"bytes"
	"time"

	"github.com/edgeban/edgeban/internal/source"
)

// A log is read back in steps of readBackStep bytes, and all of them together up to maxReadBack.
const readBackStep, maxReadBack = 2 * source.MaxLine, 64 << 20

// ReadBack hands on each file that was written within maxAge from its end, until consume has enough of it.
// It passes over what is missing or unreadable, which a Tailer reports.
func ReadBack(patterns []string, maxAge time.Duration, consume func(source.Batch) (wantsEarlier bool)) (complete bool) {
	budget := int64(maxReadBack)
	for _, pattern := range patterns {
		paths, _ := Expand(pattern)
		for _, path := range paths {
			budget -= readBack(source.Batch{Path: path, Patterns: []string{pattern}, Backlog: true}, maxAge, budget, consume)
		}
	}
	return budget > 0
}

func readBack(batch source.Batch, maxAge time.Duration, budget int64, consume func(source.Batch) bool) (read int64) {
	log, info, err := Open(batch.Path)
	if err != nil {
		return 0
	}
	defer log.Close()
	if time.Since(info.ModTime()) > maxAge {
		return 0
	}
	buffer := make([]byte, min(info.Size(), readBackStep))
	for end := info.Size(); end > 0 && read < budget; {
		start := max(end-readBackStep, 0)
		n, _ := log.ReadAt(buffer[:end-start], start) // one that was truncated meanwhile gives less
		batch.Data = buffer[:n]
		if start > 0 {
			_, batch.Data, _ = bytes.Cut(batch.Data, []byte("\n"))
		}
		read += int64(len(batch.Data))
		end -= int64(len(batch.Data))
		if !consume(batch) {
			break
		}
	}
	return read
}
