package limiter

import (
	"math"
	"slices"
)

// This file and algorithms.lua are twins, which a test keeps equal. Times are in microseconds.

// A kind is a way of counting. The script knows it by its number.
type kind int

const (
	tokenBucket kind = iota + 1
	fixedWindow
	slidingLog
	slidingCounter
	connections
	// quota counts until the time that span names, once passes one request in a span,
	// and pace puts a key a span further into debt without ever refusing.
	quota
	once
	pace
)

func (k kind) String() string {
	return [...]string{"", "bucket", "window", "log", "counter", "connections", "quota", "once", "pace"}[k]
}

// A rule allows size requests in a span. For a token bucket, span is the time that one token takes.
type rule struct {
	kind       kind
	size, span int64
}

// A verdict is a rule's answer to one more request.
type verdict struct {
	// wait is zero if the request passes, and otherwise how long it is until one could.
	wait      int64
	remaining int64
	// reset is how long it is until nothing counts any more.
	reset int64
}

// A count is what a rule remembers of one key.
type count struct {
	// A token bucket is full again at, and keeps in n the span that this was reckoned with.
	// A window began at.
	at, n, previous int64
	log             []int64
}

// connectionsWait is a guess: nobody knows when a request will end.
const connectionsWait = 1_000_000

// take returns the count as it is once the request is charged. It leaves c valid.
func (r rule) take(c count, now int64) (count, verdict) {
	switch r.kind {
	case tokenBucket, once:
		return r.takeToken(c, now)
	case pace:
		debt := max(c.at-now, 0) + r.span
		return count{at: now + debt}, verdict{reset: debt}
	case quota:
		if left := max(r.span-now, 1); c.n >= r.size {
			return c, verdict{wait: left, reset: left}
		}
		return count{n: c.n + 1}, verdict{remaining: r.size - c.n - 1, reset: max(r.span-now, 1)}
	case slidingLog:
		return r.takeFromLog(c, now)
	case connections:
		if c.n >= r.size {
			return c, verdict{wait: connectionsWait}
		}
		return count{n: c.n + 1}, verdict{remaining: r.size - c.n - 1}
	}
	return r.takeFromWindow(c, now)
}

func (r rule) takeToken(c count, now int64) (count, verdict) {
	debt := max(c.at-now, 0)
	if c.n != r.span && debt > 0 { // the rate was changed, and the same tokens are owed
		debt = int64(float64(debt) / float64(c.n) * float64(r.span))
	}
	debt = min(debt, r.size*r.span)
	room := (r.size-1)*r.span - debt
	if room < 0 {
		return count{at: now + debt, n: r.span}, verdict{wait: -room, reset: debt}
	}
	return count{at: now + debt + r.span, n: r.span}, verdict{remaining: room / r.span, reset: debt + r.span}
}

func (r rule) takeFromLog(c count, now int64) (count, verdict) {
	first, _ := slices.BinarySearch(c.log, now-r.span+1)
	c.log = c.log[first:]
	held := int64(len(c.log))
	if held >= r.size {
		return c, verdict{wait: c.log[held-r.size] + r.span - now, reset: c.log[held-1] + r.span - now}
	}
	return count{log: append(c.log, now)}, verdict{remaining: r.size - held - 1, reset: r.span}
}

func (r rule) takeFromWindow(c count, now int64) (count, verdict) {
	start := now - now%r.span
	left := start + r.span - now
	if c.at == start-r.span && r.kind == slidingCounter {
		c = count{at: start, previous: c.n}
	} else if c.at != start {
		c = count{at: start}
	}
	span, reset := float64(r.span), left
	if r.kind == slidingCounter {
		reset += r.span
	}
	switch free := r.size - c.n - int64(math.Ceil(float64(c.previous)*float64(left)/span)); {
	case free > 0:
		c.n++
		return c, verdict{remaining: free - 1, reset: reset}
	case r.kind == fixedWindow:
		return c, verdict{wait: left, reset: reset}
	case c.n < r.size:
		return c, verdict{wait: max(left-int64(float64(r.size-c.n-1)*span/float64(c.previous)), 1), reset: reset}
	}
	return c, verdict{wait: reset - int64(float64(r.size-1)*span/float64(c.n)), reset: reset}
}

// giveBack undoes a take.
func (r rule) giveBack(c count) count {
	switch r.kind {
	case tokenBucket, once:
		c.at -= r.span
	case slidingLog:
		c.log = c.log[:max(len(c.log)-1, 0)]
	default:
		c.n = max(c.n-1, 0)
	}
	return c
}
