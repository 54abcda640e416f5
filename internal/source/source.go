// Package source has what all sources of log lines share. A source hands on whole lines, each once,
// and knows nothing of what they say.
package source

import (
	"time"

	"github.com/edgeban/edgeban/internal/health"
)

// MaxLine is the longest line that is read. A source may hand on a longer one that happens to fit
// a batch, so its sink must check too.
const MaxLine = 64 << 10

// MaxDelay is how late a line may come, out of nginx's buffer or a backlog, and still find the counts and bans of its own time.
const MaxDelay = 10 * time.Minute

// A Batch is the next lines of one file. Its slices are valid only during the call that passes it.
type Batch struct {
	// Path is the name under which the file was found, even after it was rotated away.
	Path string
	// Patterns lists those that match Path, in order.
	Patterns []string
	// Head is the beginning of the file.
	Head []byte
	Data []byte
	// Backlog is true for lines that were written before the tailer began to follow the file.
	Backlog bool
	// Dropped counts lines that were too long, or never finished.
	Dropped int
}

// Sink connect a Tailer to the reader of its lines. They are called one at a time.
type Sink struct {
	Consume func(Batch)
	// Date is asked only about files that may hold lines which were read before.
	Date func(path string, patterns []string, line []byte) Stamp
	// ReadFirst may be nil. It names the patterns whose files are to be read to their ends before a batch is passed on.
	ReadFirst func(Batch) (patterns []string)
}

// A Stamp is the date of a line. It is zero if there is none.
type Stamp struct {
	time.Time
	// Zoned is false if the line names no zone, so that the time may be hours off.
	Zoned bool
	// Buffered is how long the log's lines are known to wait before they are written.
	Buffered time.Duration
}

// Status says how reading fares.
type Status struct {
	// Lag is the bytes not read yet, for each path that is followed.
	Lag      map[string]int64
	Problems []health.Problem
	// LastCheck falls behind if the consumer is stuck.
	LastCheck time.Time
}
