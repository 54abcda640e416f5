package replay

import (
	"container/heap"
	"context"
	"time"

	"github.com/edgeban/edgeban/internal/parse/wrapper"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/source"
)

// sweepInterval is in the logs' time.
const sweepInterval = time.Hour

// A cursor is an input at its next line that a jail cares about.
type cursor struct {
	input   *Input
	first   source.Batch
	wrapper wrapper.Kind
	log     *pipeline.Log
	time    time.Time
	err     error
}

// load reports whether there was more to load.
func (c *cursor) load(ctx context.Context) bool {
	if c.err != nil || ctx.Err() != nil {
		return false
	}
	var batch source.Batch
	batch, c.err = c.input.Next()
	c.log.Load(batch, time.Now())
	return true
}

func (c *cursor) advance(ctx context.Context) bool {
	for !c.log.Next() {
		if !c.load(ctx) {
			return false
		}
	}
	if stamp := c.log.Time(); !stamp.IsZero() {
		c.time = stamp
	} else if c.time.IsZero() {
		c.time = time.Now()
	}
	return true
}

// A queue has the cursor with the earliest line first.
type queue []*cursor

// Less puts an error line before the refusal that it explains.
func (q queue) Less(i, j int) bool {
	if q[i].time.Equal(q[j].time) {
		return q[i].log.AtErrorLine() && !q[j].log.AtErrorLine()
	}
	return q[i].time.Before(q[j].time)
}

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(any)     { panic("cursors are only taken") }
func (q *queue) Pop() any     { *q = (*q)[:len(*q)-1]; return nil }

// drain judges every line, and returns the time of the last.
func (q *queue) drain(ctx context.Context, p *pipeline.Pipeline) (now time.Time) {
	var swept time.Time
	heap.Init(q)
	for q.Len() > 0 {
		c := (*q)[0]
		// Sweeping only as far as two lines agree keeps one wild stamp from wiping the counts.
		if agreed := now; now.Sub(swept) > sweepInterval && !c.time.Before(agreed) {
			p.Sweep(agreed)
			swept = agreed
		}
		now = c.time
		p.Judge(c.log, now)
		if c.advance(ctx) {
			heap.Fix(q, 0)
		} else {
			heap.Pop(q)
		}
	}
	return now
}
