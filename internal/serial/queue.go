// Package serial does slow work in order, on a goroutine that exists only while there is work.
package serial

import (
	"context"
	"sync"
)

// A Queue never makes its caller wait. It is safe for concurrent use.
type Queue struct {
	// Limit is the most weight that may wait.
	Limit int

	mu      sync.Mutex
	waiting []task
	weight  int
	closed  bool
	// idle is closed when the goroutine ends, and is nil while there is none.
	idle chan struct{}
}

type task struct {
	weight int
	do     func()
}

// Add reports false, and drops the work, if the queue is full or closed.
func (q *Queue) Add(weight int, do func()) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || q.weight+weight > q.Limit {
		return false
	}
	q.waiting = append(q.waiting, task{weight, do})
	q.weight += weight
	if q.idle == nil {
		q.idle = make(chan struct{})
		go q.run()
	}
	return true
}

// Weight is that of the work which has not begun.
func (q *Queue) Weight() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.weight
}

func (q *Queue) run() {
	for do := q.next(); do != nil; do = q.next() {
		do()
	}
}

func (q *Queue) next() func() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		close(q.idle)
		q.idle = nil
		q.waiting = nil
		return nil
	}
	t := q.waiting[0]
	q.waiting[0] = task{}
	q.waiting = q.waiting[1:]
	q.weight -= t.weight
	return t.do
}

// Close lets the work go on until ctx ends, and then drops what has not begun. It returns once nothing runs.
func (q *Queue) Close(ctx context.Context) {
	q.mu.Lock()
	q.closed = true
	idle := q.idle
	q.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
		return
	case <-ctx.Done():
	}
	q.mu.Lock()
	q.waiting = nil
	q.weight = 0
	q.mu.Unlock()
	<-idle
}
