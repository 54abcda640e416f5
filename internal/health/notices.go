package health

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// noticeTime is how long something that went wrong once is reported.
const noticeTime = 10 * time.Minute

// Notices remembers problems that are events and not states. It is safe for concurrent use.
type Notices struct {
	mu   sync.Mutex
	seen map[Problem]notice // without their messages
}

type notice struct {
	message string
	at      time.Time
}

// Note replaces an earlier problem of the same kind and subject.
func (n *Notices) Note(p Problem) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.seen == nil {
		n.seen = map[Problem]notice{}
	}
	n.seen[Problem{Kind: p.Kind, Subject: p.Subject}] = notice{p.Message, time.Now()}
}

// Problems returns the recent ones.
func (n *Notices) Problems() (problems []Problem) {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.seen, func(_ Problem, seen notice) bool { return time.Since(seen.at) > noticeTime })
	for p, seen := range n.seen {
		problems = append(problems, Problem{p.Kind, p.Subject, seen.message})
	}
	slices.SortFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Message, b.Message) })
	return problems
}
