package pipeline

import "time"

// A notice remembers something that went wrong, so that it can be reported for a while.
type notice struct {
	count       uint64
	first, last time.Time
	detail      string
}

const noticeTime = 10 * time.Minute

// note counts one occurrence, and reports whether it is worth describing afresh.
func (n *notice) note(now time.Time) bool {
	fresh := !n.current(now)
	if fresh {
		n.first = now
	}
	n.count += 1
	n.last = now
	return fresh
}

func (n *notice) current(now time.Time) bool { return n.count > 0 && now.Sub(n.last) < noticeTime }
