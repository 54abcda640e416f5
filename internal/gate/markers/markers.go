// Package markers spares nginx most questions to the gate. It keeps a file for each network with a ban in it, and
// the snippet asks only about those. A marker only means "ask", so one too many does no harm. Whenever one may be
// missing, the file quiet is gone, and nginx asks about everyone, as it does if it cannot see the folder.
package markers

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/health"
)

const (
	// quickBatch is how many changes, or markers, are dealt with while nginx stays quiet. More would hold up a new ban.
	quickBatch = 1000
	// checkInterval is how soon a lost folder is noticed, and tidyInterval how soon a marker goes after its bans.
	checkInterval, tidyInterval = time.Second, time.Minute
)

// A Writer keeps a folder in step with a ledger. It is safe for concurrent use.
type Writer struct {
	folder folder
	quiet  quietFile
	ledger *banner.Ledger
	feed   *banner.Feed
	now    func() time.Time

	// mu is also held whenever quiet's gap is set.
	mu          sync.Mutex
	count, room int
	// tidyAt is when the first marker may be spare. It is zero if there is none.
	tidyAt time.Time
}

// New returns a writer that touches nothing before Run.
func New(path string, ledger *banner.Ledger, now func() time.Time) *Writer {
	return &Writer{folder: folder(path), quiet: quietFile{folder: folder(path), gap: pending}, ledger: ledger, feed: ledger.Follow(), now: now}
}

// Run follows the ledger until ctx ends. Then nginx asks about everyone, since a version without markers may take over.
func (w *Writer) Run(ctx context.Context) {
	checks, tidyings := time.Tick(checkInterval), time.Tick(tidyInterval)
	w.rewriteIf(func() bool { return true })
	for {
		select {
		case <-ctx.Done():
			w.mu.Lock()
			defer w.mu.Unlock()
			w.quiet.setGap(pending)
			return
		case <-w.feed.Ready():
			w.Sync()
		case <-checks:
			w.rewriteIf(func() bool { return !w.quiet.hasGap() && w.quiet.isLost() })
		case <-tidyings:
			w.rewriteIf(func() bool { return w.quiet.hasGap() || !w.tidyAt.IsZero() && w.now().After(w.tidyAt) })
		}
	}
}

// AskAboutEveryone is for rules, which any client's request can match.
func (w *Writer) AskAboutEveryone(asks bool) { w.quiet.setRulesInForce(asks) }

// WhyAsking is why nginx asks about everyone, or nil.
func (w *Writer) WhyAsking() error { return w.quiet.whyMissing() }

// Problems is empty unless the folder cannot be written.
func (w *Writer) Problems() []health.Problem {
	err := w.WhyAsking()
	if err == nil || errors.As(err, new(reason)) {
		return nil
	}
	return []health.Problem{{Kind: health.Gate, Subject: "markers", Message: "nginx asks the gate about every request, since its markers cannot be written: " + err.Error()}}
}

// Sync returns once nginx asks about every client who was banned before the call.
func (w *Writer) Sync() {
	w.mu.Lock()
	defer w.mu.Unlock()
	changes := w.feed.Take()
	if w.quiet.hasGap() {
		return
	}
	if len(changes) > quickBatch {
		w.quiet.setGap(pending)
	}
	wanted := names{}
	err := w.gatherLocked(wanted, changes)
	if len(wanted) > quickBatch {
		w.quiet.setGap(pending)
	}
	if err == nil {
		err = w.addLocked(wanted)
	}
	if err != nil || w.quiet.hasGap() {
		w.quiet.setGap(err)
	}
}

// gatherLocked adds the markers that some changes call for.
func (w *Writer) gatherLocked(wanted names, changes []banner.Change) error {
	now := w.now()
	for _, change := range changes {
		end := lastEnd(change.After, now)
		if end.Before(lastEnd(change.Before, now)) {
			w.tidyAt = now
		}
		if end.IsZero() {
			continue
		}
		if w.tidyAt.IsZero() || end.Before(w.tidyAt) {
			w.tidyAt = end
		}
		if !wanted.add(change.Client) {
			return tooWide
		}
		if len(wanted) > w.room {
			return tooMany
		}
	}
	return nil
}

func (w *Writer) addLocked(wanted names) error {
	for name := range wanted {
		if w.count >= w.room {
			return tooMany
		}
		isNew, err := w.folder.add(name)
		if err != nil {
			return err
		}
		if isNew {
			w.count++
		}
	}
	return nil
}

func (w *Writer) rewriteIf(isDue func() bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if isDue() {
		w.quiet.setGap(pending)
		w.quiet.setGap(w.rewriteLocked())
	}
}

// rewriteLocked makes the folder hold just the markers that the ledger calls for, or none if it cannot hold them all.
func (w *Writer) rewriteLocked() error {
	if err := w.folder.prepare(); err != nil {
		return err
	}
	present, err := w.folder.names()
	if err != nil {
		return err
	}
	w.room = w.folder.room(len(present))
	w.tidyAt = time.Time{}
	wanted := names{nat64Name: true}
	cursor := w.ledger.Walk()
	for page := cursor.Next(); len(page) > 0 && err == nil; page = cursor.Next() {
		err = w.gatherLocked(wanted, page)
	}
	if err != nil {
		clear(wanted)
	}
	w.count = 0
	for name := range present {
		if wanted[name] {
			delete(wanted, name)
			w.count++
		} else {
			err = cmp.Or(err, w.folder.remove(name))
		}
	}
	return cmp.Or(err, w.addLocked(wanted))
}
