// Package source has what all sources of log lines share. A source hands on whole lines, each once,
// and knows nothing of what they say.
package source

import (
	"context"
	"net/netip"
	"time"

	"github.com/edgeban/edgeban/internal/health"
)

// MaxLine is the longest line that is read. A source may hand on a longer one that happens to fit
// a batch, so its sink must check too.
const MaxLine = 64 << 10

// MaxDelay is how late a line may come, out of nginx's buffer or a backlog, and still find the counts and bans of its own time.
const MaxDelay = 10 * time.Minute

// These begin the entries of logpath that are no files, and the paths of their logs.
const (
	JournalPrefix = "journal:"
	SyslogPrefix  = "syslog:"
)

// A Source hands the lines of some logs to a Sink. Its methods are called from several goroutines.
type Source interface {
	// Run reads until ctx ends. With no patterns it should cost nothing.
	Run(ctx context.Context)
	// Configure is called after a reload.
	Configure(Settings)
	Status() Status
}

// Settings say what is read.
type Settings struct {
	// Patterns has the entries of logpath and witness. A source is given those of its kind.
	Patterns []string
	// Senders may send lines over the network, as loopback always may.
	Senders []netip.Prefix
}

// A Batch is the next lines of one log. Its slices are valid only during the call that passes it.
type Batch struct {
	// Path names the log in status. For a file it is the name under which that was found, even after it was rotated away.
	Path string
	// Patterns lists the entries of logpath and witness that name the log, in order. They choose the jails.
	Patterns []string
	// Head is the beginning of the log, if it has one.
	Head []byte
	// Data is whole lines, parted by line breaks.
	Data []byte
	// Backlog is true for lines that were written before the source began to follow the log.
	Backlog bool
	// AfterLongLine is true if the line before Data is so long that it may be a piece, as a container runtime writes them.
	AfterLongLine bool
	// Dropped counts lines that were too long, or never finished.
	Dropped int
}

// A Sink is the reader of lines. Any goroutine may call it, and most sources need only Consume.
type Sink struct {
	Consume func(Batch)
	// Date is for a source that must find out whether it has handed on a line before.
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
	// Lag is the bytes not read yet. It must have the Path of each log that is followed, or the counts of its lines are dropped.
	Lag      map[string]int64
	Problems []health.Problem
	// LastCheck falls behind if a source that polls is stuck, which systemd's watchdog then notices. Any other leaves it zero.
	LastCheck time.Time
}

// Follows reports whether a log is still read.
func (s Status) Follows(path string) bool {
	_, follows := s.Lag[path]
	return follows
}
