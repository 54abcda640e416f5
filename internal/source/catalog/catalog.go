// Package catalog lists the kinds of source, and runs one of each as if they were one.
package catalog

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/source"
	"github.com/edgeban/edgeban/internal/source/file"
	"github.com/edgeban/edgeban/internal/source/journal"
	"github.com/edgeban/edgeban/internal/source/syslog"
)

// A kind is a way to get lines, which operators choose by how a logpath begins.
type kind struct {
	prefix string
	// parse checks one logpath, and returns it as the source is to be given it.
	parse func(logpath string) (string, error)
	// open must not fail: what goes wrong is a problem in the source's status. A source that can
	// resume starts from its cursor, and leaves itself in the set, which is asked for the next one.
	open func(s *Set, settings source.Settings, sink source.Sink, from Cursors) source.Source
}

// kinds is the one place where a source is added. The first whose prefix fits takes a logpath, so files come last.
var kinds = []kind{
	{prefix: source.JournalPrefix, parse: journal.ParsePattern, open: openJournal},
	{prefix: source.SyslogPrefix, parse: syslog.ParsePattern, open: openSyslog},
	{prefix: "", parse: file.ParsePattern, open: openFiles},
}

// Cursors say where each source that can resume has come to.
type Cursors struct {
	Files   file.State
	Journal journal.Cursors
}

func openJournal(s *Set, settings source.Settings, sink source.Sink, from Cursors) source.Source {
	s.journal = journal.New(from.Journal, settings, s.afterFiles(sink))
	return s.journal
}

func openSyslog(s *Set, settings source.Settings, sink source.Sink, _ Cursors) source.Source {
	return syslog.New(settings, s.afterFiles(sink))
}

func openFiles(s *Set, settings source.Settings, sink source.Sink, from Cursors) source.Source {
	s.files = file.New(from.Files, settings.Patterns, sink)
	return s.files
}

// afterFiles honours ReadFirst for a source of other logs. The tailer does so itself.
func (s *Set) afterFiles(sink source.Sink) source.Sink {
	ordered := sink
	ordered.Consume = func(batch source.Batch) {
		if sink.ReadFirst != nil {
			s.files.CatchUp(sink.ReadFirst(batch))
		}
		sink.Consume(batch)
	}
	return ordered
}

func kindOf(logpath string) *kind {
	return &kinds[slices.IndexFunc(kinds, func(k kind) bool { return strings.HasPrefix(logpath, k.prefix) })]
}

// Parse checks one entry of a logpath.
func Parse(logpath string) (string, error) { return kindOf(logpath).parse(logpath) }

// Files picks the patterns that name files.
func Files(patterns []string) []string { return kinds[len(kinds)-1].pick(patterns) }

func (k *kind) pick(patterns []string) []string {
	return slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool { return kindOf(pattern) != k })
}

func (k *kind) share(all source.Settings) source.Settings {
	all.Patterns = k.pick(all.Patterns)
	return all
}

// A Set is a source of each kind. It is safe for concurrent use.
type Set struct {
	// sources is in the order of kinds.
	sources []source.Source
	files   *file.Tailer
	journal *journal.Source
}

// Open gives each source its patterns.
func Open(settings source.Settings, sink source.Sink, from Cursors) *Set {
	s := &Set{}
	for i := range kinds {
		s.sources = append(s.sources, kinds[i].open(s, kinds[i].share(settings), sink, from))
	}
	return s
}

// Run reads until ctx ends.
func (s *Set) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, each := range s.sources {
		running.Go(func() { each.Run(ctx) })
	}
	running.Wait()
}

// Configure changes what is read.
func (s *Set) Configure(settings source.Settings) {
	for i, each := range s.sources {
		each.Configure(kinds[i].share(settings))
	}
}

// Status has the LastCheck of the source that is furthest behind.
func (s *Set) Status() source.Status {
	all := source.Status{Lag: map[string]int64{}, LastCheck: time.Now()}
	for _, each := range s.sources {
		status := each.Status()
		maps.Copy(all.Lag, status.Lag)
		all.Problems = append(all.Problems, status.Problems...)
		if !status.LastCheck.IsZero() && status.LastCheck.Before(all.LastCheck) {
			all.LastCheck = status.LastCheck
		}
	}
	return all
}

// FilePositions cover exactly the batches that have been consumed.
func (s *Set) FilePositions() file.State { return s.files.State() }

// JournalCursors cover no batch that has not been consumed.
func (s *Set) JournalCursors() journal.Cursors { return s.journal.Cursors() }
