package counter

import (
	"math"
	"slices"
)

// This file and algorithms.lua are twins, which a test keeps equal. Times are in microseconds.

// A Kind is a way of counting. The script knows it by its number.
type Kind int

// The kinds.
const (
	TokenBucket Kind = iota + 1
	FixedWindow
	SlidingLog
	SlidingCounter
	Connections
	// Quota counts until the time that Span names, Once passes one request in a Span,
	// and Pace puts a key a Span further into debt without ever refusing.
	Quota
	Once
	Pace
)

func (k Kind) String() string {
	return [...]string{"", "bucket", "window", "log", "counter", "connections", "quota", "once", "pace"}[k]
}

// A Rule allows Size requests in a Span. For a token bucket, Span is the time that one token takes.
type Rule struct {
	Kind       Kind
	Size, Span int64
}

// A Verdict is a rule's answer to one more request.
type Verdict struct {
	// Wait is zero if the request passes, and otherwise how long it is until one could.
	Wait      int64
	Remaining int64
	// Reset is how long it is until nothing counts any more.
	Reset int64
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
func (r Rule) take(c count, now int64) (count, Verdict) {
	switch r.Kind {
	case TokenBucket, Once:
		return r.takeToken(c, now)
	case Pace:
		debt := max(c.at-now, 0) + r.Span
		return count{at: now + debt}, Verdict{Reset: debt}
	case Quota:
		if left := max(r.Span-now, 1); c.n >= r.Size {
			return c, Verdict{Wait: left, Reset: left}
		}
		return count{n: c.n + 1}, Verdict{Remaining: r.Size - c.n - 1, Reset: max(r.Span-now, 1)}
	case SlidingLog:
		return r.takeFromLog(c, now)
	case Connections:
		if c.n >= r.Size {
			return c, Verdict{Wait: connectionsWait}
		}
		return count{n: c.n + 1}, Verdict{Remaining: r.Size - c.n - 1}
	}
	return r.takeFromWindow(c, now)
}

func (r Rule) takeToken(c count, now int64) (count, Verdict) {
	debt := max(c.at-now, 0)
	if c.n != r.Span && debt > 0 { // the rate was changed, and the same tokens are owed
		debt = int64(float64(debt) / float64(c.n) * float64(r.Span))
	}
	debt = min(debt, r.Size*r.Span)
	room := (r.Size-1)*r.Span - debt
	if room < 0 {
		return count{at: now + debt, n: r.Span}, Verdict{Wait: -room, Reset: debt}
	}
	return count{at: now + debt + r.Span, n: r.Span}, Verdict{Remaining: room / r.Span, Reset: debt + r.Span}
}

func (r Rule) takeFromLog(c count, now int64) (count, Verdict) {
	first, _ := slices.BinarySearch(c.log, now-r.Span+1)
	c.log = c.log[first:]
	held := int64(len(c.log))
	if held >= r.Size {
		return c, Verdict{Wait: c.log[held-r.Size] + r.Span - now, Reset: c.log[held-1] + r.Span - now}
	}
	return count{log: append(c.log, now)}, Verdict{Remaining: r.Size - held - 1, Reset: r.Span}
}

// windowAt moves a count on to the window that now lies in.
func (r Rule) windowAt(c count, now int64) count {
	switch start := now - now%r.Span; {
	case c.at == start:
		return c
	case c.at == start-r.Span && r.Kind == SlidingCounter:
		return count{at: start, previous: c.n}
	default:
		return count{at: start}
	}
}

func (r Rule) takeFromWindow(c count, now int64) (count, Verdict) {
	c = r.windowAt(c, now)
	left := c.at + r.Span - now
	span, reset := float64(r.Span), left
	if r.Kind == SlidingCounter {
		reset += r.Span
	}
	switch free := r.Size - c.n - int64(math.Ceil(float64(c.previous)*float64(left)/span)); {
	case free > 0:
		c.n++
		return c, Verdict{Remaining: free - 1, Reset: reset}
	case r.Kind == FixedWindow:
		return c, Verdict{Wait: left, Reset: reset}
	case c.n < r.Size:
		return c, Verdict{Wait: max(left-int64(float64(r.Size-c.n-1)*span/float64(c.previous)), 1), Reset: reset}
	}
	return c, Verdict{Wait: reset - int64(float64(r.Size-1)*span/float64(c.n)), Reset: reset}
}

// giveBack undoes a take.
func (r Rule) giveBack(c count) count {
	switch r.Kind {
	case TokenBucket, Once:
		c.at -= r.Span
	case SlidingLog:
		c.log = c.log[:max(len(c.log)-1, 0)]
	default:
		c.n = max(c.n-1, 0)
	}
	return c
}
