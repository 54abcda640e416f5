package health

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// noticeTime is how long something that went wrong once is reported.
const noticeTime = 10 * time.Minute

// IsRecent reports whether something that went wrong at a time is still to be reported.
func IsRecent(at, now time.Time) bool { return now.Sub(at) < noticeTime }

// A Notice remembers something that went wrong, so that it can be reported for a while.
// It is not safe for concurrent use.
type Notice struct {
	Count uint64
	// First is when the present spell began, and Last when it last happened.
	First, Last time.Time
	Detail      string
}

// Note counts one occurrence, and reports whether it begins a new spell, which is worth a new Detail.
func (n *Notice) Note(now time.Time) (begins bool) {
	begins = !n.Current(now)
	if begins {
		n.First = now
	}
	n.Count++
	n.Last = now
	return begins
}

// Follow notes what a counter has gained.
func (n *Notice) Follow(total uint64, now time.Time) {
	if total > n.Count {
		n.Note(now)
		n.Count = total
	}
}

// Current reports whether it is still to be reported.
func (n *Notice) Current(now time.Time) bool { return n.Count > 0 && IsRecent(n.Last, now) }

// A LastError holds an error for as long as it is to be reported. It is safe for concurrent use.
type LastError struct {
	mu  sync.Mutex
	err error
	at  time.Time
}

// Note replaces the last one.
func (l *LastError) Note(err error, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = err
	l.at = now
}

// Current is nil if there was none lately.
func (l *LastError) Current(now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !IsRecent(l.at, now) {
		return nil
	}
	return l.err
}

// Notices holds problems that are events and not states. It is safe for concurrent use.
type Notices struct {
	mu   sync.Mutex
	seen map[Problem]Notice // the keys have no message
}

// Note replaces an earlier problem of the same kind and subject.
func (n *Notices) Note(p Problem) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.seen == nil {
		n.seen = map[Problem]Notice{}
	}
	notice := Notice{Detail: p.Message}
	notice.Note(time.Now())
	n.seen[Problem{Kind: p.Kind, Subject: p.Subject}] = notice
}

// Problems returns the current ones.
func (n *Notices) Problems() (problems []Problem) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for p, notice := range n.seen {
		if notice.Current(time.Now()) {
			problems = append(problems, Problem{p.Kind, p.Subject, notice.Detail})
		} else {
			delete(n.seen, p)
		}
	}
	slices.SortFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Message, b.Message) })
	return problems
}
