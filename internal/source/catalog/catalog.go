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
)

// A kind is a way to get lines, which operators choose by how a logpath begins.
type kind struct {
	prefix string
	// parse checks one logpath, and returns it as the source is to be given it.
	parse func(logpath string) (string, error)
	// open must not fail: what goes wrong is a problem in the source's status. A source that can
	// resume starts from its cursor, and returns how that is saved; for any other, save is nil.
	open func(patterns []string, sink source.Sink, from Cursors) (_ source.Source, save func(*Cursors))
}

// kinds is the one place where a source is added. The first whose prefix fits takes a logpath, so files come last.
var kinds = []kind{
	{prefix: "", parse: file.ParsePattern, open: openFiles},
}

// Cursors say where each source that can resume has come to.
type Cursors struct{ Files file.State }

func openFiles(patterns []string, sink source.Sink, from Cursors) (source.Source, func(*Cursors)) {
	tailer := file.New(from.Files, patterns, sink)
	return tailer, func(to *Cursors) { to.Files = tailer.State() }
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

// A Set is a source of each kind. It is safe for concurrent use.
type Set struct {
	// sources is in the order of kinds.
	sources []source.Source
	savers  []func(*Cursors)
}

// Open gives each source its patterns.
func Open(patterns []string, sink source.Sink, from Cursors) *Set {
	s := &Set{}
	for i := range kinds {
		opened, save := kinds[i].open(kinds[i].pick(patterns), sink, from)
		s.sources = append(s.sources, opened)
		if save != nil {
			s.savers = append(s.savers, save)
		}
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

// SetPatterns changes what is read.
func (s *Set) SetPatterns(patterns []string) {
	for i, each := range s.sources {
		each.SetPatterns(kinds[i].pick(patterns))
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

// Cursors cover exactly the batches that have been consumed.
func (s *Set) Cursors() (cursors Cursors) {
	for _, save := range s.savers {
		save(&cursors)
	}
	return cursors
}
