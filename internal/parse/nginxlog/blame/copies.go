package blame

import (
	"maps"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/source"
)

// copyGap is how much later the outer server may log a request than the inner one.
const copyGap = time.Minute

// Copies recognises the further lines of a request that nginx logs more than once, as when it proxies to itself.
// It goes by client and status alone, since a server may rewrite the rest. It is not safe for concurrent use.
type Copies struct {
	expected map[answer]expectation
}

type expectation struct {
	// lines are due whatever their protocol, and outerLines only in a newer one than HTTP/1.0.
	lines, outerLines int
	last              time.Time
	excused           bool
}

// Empty reports whether no copy is due.
func (c *Copies) Empty() bool { return len(c.expected) == 0 }

// Take reports whether a line is a copy, and if so whether the first line was excused.
func (c *Copies) Take(key client.ID, status int, overHTTP10 bool, at time.Time) (isCopy, excused bool) {
	e, found := c.expected[answer{key, status}]
	switch {
	case !found:
		return false, false
	case at.Sub(e.last).Abs() > copyGap:
		e = expectation{}
	case e.lines > 0:
		e.lines--
		isCopy = true
	case !overHTTP10:
		e.outerLines--
		isCopy = true
	}
	if e.lines+e.outerLines == 0 {
		delete(c.expected, answer{key, status})
	} else {
		c.expected[answer{key, status}] = e
	}
	return isCopy, e.excused
}

// Expect takes the first of the lines of a request. Where no copies are declared, one in HTTP/1.0 may still be
// nginx's request to itself. A client who changes protocols can so halve its strikes, but no more.
func (c *Copies) Expect(key client.ID, status, copies int, excused bool, at time.Time) {
	c.expected = withRoom(c.expected)
	e := c.expected[answer{key, status}]
	if copies > 1 {
		e.lines += copies - 1
	} else {
		e.outerLines++
	}
	e.last, e.excused = at, excused
	c.expected[answer{key, status}] = e
}

// Sweep drops the copies that never came.
func (c *Copies) Sweep(now time.Time) {
	maps.DeleteFunc(c.expected, func(_ answer, e expectation) bool { return now.Sub(e.last) > source.MaxDelay })
}
