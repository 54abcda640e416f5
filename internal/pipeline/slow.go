package pipeline

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/serial"
)

const (
	// maxSlowBytes bounds the lines that wait for one jail's filter. Further ones do not count.
	maxSlowBytes = 64 << 20
	// slowLineCost is what a waiting line takes besides its text.
	slowLineCost = 300
)

// A slowLine waits for a filter that a client could keep busy. Each such jail has a goroutine
// that matches under no lock, so it holds up neither the source nor any other jail.
type slowLine struct {
	reader
	log     *Log
	parser  *parse.Parser
	raw     []byte
	wrapped *wrapper.Line
	why     cause
	backlog bool
	read    time.Time
}

func (p *Pipeline) putOffLocked(l *Log, r reader, why cause, now time.Time) {
	line := &slowLine{reader: r, log: l, parser: l.parser.Fork(), raw: bytes.Clone(l.event.Raw), why: why, backlog: l.backlog, read: now}
	if l.event.Wrapped != nil {
		line.wrapped = l.event.Wrapped.Clone()
	}
	queue := p.slow[r.Name]
	if queue == nil {
		queue = &serial.Queue{Limit: maxSlowBytes}
		p.slow[r.Name] = queue
	}
	if !queue.Add(2*len(line.raw)+slowLineCost, func() { p.matchSlowly(line) }) {
		r.Overrun.Note(now)
	}
}

func (p *Pipeline) matchSlowly(line *slowLine) {
	var event parse.Event
	var found filter.Match
	_ = line.parser.Parse(line.raw, &event) // as it went the first time
	event.Wrapped = line.wrapped
	matched := line.matcher.Match(&event, &found)
	if !matched && !found.OutOfTime {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	now := p.options.Now()
	switch {
	case p.jailLocked(line.Name) != line.Jail:
	case found.OutOfTime:
		line.NoteOutOfTime(event.Raw, now)
	case line.CountsLine(&event):
		// Between two batches the log has no current line, so this one takes that place.
		l := line.log
		l.event = event
		l.who.line = 0
		l.backlog = line.backlog
		l.loaded = line.read
		p.countMatchLocked(l, match{line.Jail, found}, line.why, now)
	}
}

// Finish counts the lines that still wait for a slow filter, until ctx ends. No line may be read afterwards.
func (p *Pipeline) Finish(ctx context.Context) {
	p.mu.Lock()
	queues := slices.Collect(maps.Values(p.slow))
	p.mu.Unlock()
	for _, queue := range queues {
		queue.Close(ctx)
	}
}
