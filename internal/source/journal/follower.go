package journal

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/source"
	"github.com/edgeban/edgeban/internal/unprivileged"
)

const (
	// maxEntry has room for the longest line as an array of bytes.
	maxEntry     = 5 * source.MaxLine
	maxBatch     = 128 << 10
	restartPause = time.Second
	// longestPause keeps a journalctl that fails at once from costing much.
	longestPause = 10 * time.Second
)

// A follower runs journalctl for one pattern, and again whenever that ends. The goroutine of run reads.
type follower struct {
	pattern string
	query   Query
	sink    source.Sink
	stop    func()
	// Entries from before began are a backlog.
	began time.Time

	mu     sync.Mutex
	cursor Cursor
	// complaint is what journalctl has said since the last entry.
	complaint   string
	disbelieved health.Notice
}

func newFollower(pattern string, sink source.Sink) *follower {
	query, _ := ParseQuery(pattern) // the configuration has
	now := time.Now().UTC()
	return &follower{pattern: pattern, query: query, sink: sink, stop: func() {}, began: now, cursor: Cursor{At: now}}
}

func (f *follower) run(ctx context.Context) {
	for pause := restartPause; ; pause = min(2*pause, longestPause) {
		before := f.position()
		err := f.follow(ctx, before)
		if ctx.Err() != nil {
			return
		}
		f.mu.Lock()
		f.complaint = cmp.Or(f.complaint, fmt.Sprint("journalctl: ", cmp.Or(err, errEnded)))
		if strings.Contains(f.complaint, "seek to cursor") {
			f.cursor = Cursor{At: f.cursor.At.Add(time.Microsecond)}
		}
		f.mu.Unlock()
		if f.position() != before {
			pause = restartPause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (f *follower) follow(ctx context.Context, from Cursor) error {
	if err := f.probe(ctx); err != nil {
		return err
	}
	// --after-cursor would skip a new entry if the cursor's own is gone.
	start := "--cursor=" + from.Entry
	if from.Entry == "" {
		start = fmt.Sprintf("--since=@%d.%06d", from.At.Unix(), from.At.Nanosecond()/1000)
	}
	command := exec.CommandContext(ctx, "journalctl", append([]string{"--follow", "--no-tail", "--all", "--output=json", start}, f.query.arguments()...)...)
	command.Stderr = f
	output, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	f.setComplaint("")
	if err := unprivileged.Start(command); err != nil {
		return err
	}
	f.read(bufio.NewReaderSize(output, maxEntry), from)
	return command.Wait()
}

var (
	errEnded = errors.New("it has ended")
	// seesNothing is what journalctl says before it waits in vain. It keeps that to itself when it prints JSON.
	seesNothing = regexp.MustCompile(`No journal files were [^.]*|not seeing messages from [^.]*`)
)

func (f *follower) probe(ctx context.Context) error {
	var said strings.Builder
	command := exec.CommandContext(ctx, "journalctl", append(f.query.journalArguments(), "--lines=0")...)
	command.Stderr = &said
	if err := unprivileged.Start(command); err != nil {
		return err
	}
	_ = command.Wait() // following will meet any other failure again
	if complaint := seesNothing.FindString(said.String()); complaint != "" {
		return errors.New(complaint)
	}
	return nil
}

// read hands on what has come whenever no more is there.
func (f *follower) read(output *bufio.Reader, from Cursor) {
	batch := source.Batch{Path: f.pattern, Patterns: []string{f.pattern}}
	reached := from
	for {
		e, err := readEntry(output)
		cursor := Cursor{string(e["__CURSOR"]), e.time()}
		switch {
		case errors.Is(err, errUnreadable):
			batch.Dropped++
		case err != nil:
			f.handOn(&batch, reached)
			return
		case cursor.Entry != from.Entry:
			if backlog := cursor.At.Before(f.began); backlog != batch.Backlog {
				f.handOn(&batch, reached)
				batch.Backlog = backlog
			}
			batch.Data = f.appendIfBelieved(batch.Data, e)
			reached = cursor
		}
		if output.Buffered() == 0 || len(batch.Data) > maxBatch {
			f.handOn(&batch, reached)
		}
	}
}

var errUnreadable = errors.New("the entry is too long")

func readEntry(output *bufio.Reader) (e entry, _ error) {
	raw, err := output.ReadSlice('\n')
	whole := err == nil
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = output.ReadSlice('\n')
	}
	switch {
	case err != nil:
		return nil, io.EOF
	case !whole || json.Unmarshal(raw, &e) != nil:
		return nil, errUnreadable
	}
	return e, nil
}

func (f *follower) appendIfBelieved(lines []byte, e entry) []byte {
	if f.query.believes(e) {
		return e.appendLine(lines)
	}
	if f.query.isWorthTelling(e) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.disbelieved.Note(time.Now())
		f.disbelieved.Detail = safetext.Excerpt([]byte("_UID=" + e["_UID"]))
	}
	return lines
}

func (f *follower) handOn(batch *source.Batch, reached Cursor) {
	if len(batch.Data) > 0 || batch.Dropped > 0 {
		f.sink.Consume(*batch)
		f.setComplaint("")
	}
	batch.Data = batch.Data[:0]
	batch.Dropped = 0
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cursor = reached
}

// Write takes journalctl's standard error.
func (f *follower) Write(said []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.complaint) < safetext.ExcerptLength {
		f.complaint += safetext.Excerpt([]byte(strings.Join(strings.Fields(string(said)), " "))) + " "
	}
	return len(said), nil
}

func (f *follower) setComplaint(complaint string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.complaint = complaint
}

func (f *follower) position() Cursor {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cursor
}

func (f *follower) problems() (problems []health.Problem) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.complaint != "" {
		problems = append(problems, health.Problem{Kind: health.LogUnreadable, Subject: f.pattern, Message: fmt.Sprintf(
			"%s may not be read (%s): that takes journalctl, a running journald and the group systemd-journal. On a host without them, give the jail a logpath",
			f.pattern, strings.TrimSpace(f.complaint))})
	}
	if f.disbelieved.Current(time.Now()) {
		problems = append(problems, health.Problem{Kind: health.LogRefused, Subject: f.pattern, Message: fmt.Sprintf(
			"%d entries of %s are no strikes, since any user could have written them. If they are the service's, add its _SYSTEMD_UNIT, or %s, to journalmatch",
			f.disbelieved.Count, f.pattern, f.disbelieved.Detail)})
	}
	return problems
}
