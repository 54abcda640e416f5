// Package blame tells a refusal that a client earned from one that others caused, and a request from
// a second line about it. It knows nothing of jails or bans.
package blame

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/evict"
	"github.com/edgeban/edgeban/internal/source"
)

const (
	// AnyRefusal is the status of an excuse from an error line, which names none.
	AnyRefusal = 0
	// logDelay is how long after a refusal nginx may date its line: it lingers for 30 s over an unread body.
	logDelay = 35 * time.Second
	// maxClients bounds each table of this package. At the cap a tenth goes, at random.
	maxClients = 250_000
)

// An answer is a status that a client got.
type answer struct {
	client client.ID
	status int
}

// Excuses counts the refusals that are known to be no strikes, until their access lines are read.
// It has a lock of its own, so that the proxy never waits for a reader of logs.
type Excuses struct {
	// used spares most hosts the lock.
	used atomic.Bool

	mu       sync.Mutex
	waiting  map[answer]excuse
	planters map[client.ID]time.Time
}

type excuse struct {
	count int
	last  time.Time
}

// Add excuses one line. It must be called before that line is read.
func (e *Excuses) Add(key client.ID, status int, now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.used.Store(true)
	e.waiting = withRoom(e.waiting)
	e.waiting[answer{key, status}] = excuse{e.waiting[answer{key, status}].count + 1, now}
}

// Take uses up an excuse for a line, if there is one.
func (e *Excuses) Take(key client.ID, status int, at time.Time) bool {
	if !e.used.Load() {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	found := e.waiting[answer{key, status}]
	_, plants := e.planters[key]
	if found.count == 0 || at.Sub(found.last) > logDelay || plants && status == AnyRefusal {
		return false
	}
	found.count--
	e.waiting[answer{key, status}] = found
	return true
}

// Knows reports whether a client has lately been refused by a shared zone.
func (e *Excuses) Knows(key client.ID) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	_, known := e.waiting[answer{key, AnyRefusal}]
	return known
}

// Distrust voids what error lines say in favour of a client who can have written them itself.
func (e *Excuses) Distrust(key client.ID, now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.planters = withRoom(e.planters)
	e.planters[key] = now
}

// Sweep drops what has waited in vain.
func (e *Excuses) Sweep(now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.waiting, func(_ answer, found excuse) bool { return now.Sub(found.last) > source.MaxDelay })
	maps.DeleteFunc(e.planters, func(_ client.ID, at time.Time) bool { return now.Sub(at) > source.MaxDelay })
}

func withRoom[K comparable, V any](table map[K]V) map[K]V {
	if table == nil {
		return map[K]V{}
	}
	if len(table) >= maxClients {
		evict.Tenth(table, maxClients, func(V) int { return 0 })
	}
	return table
}
