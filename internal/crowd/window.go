package crowd

import (
	"hash/maphash"

	"github.com/edgeban/edgeban/internal/client"
)

const (
	// Step is the seconds in which a cluster counts. Six of them are its minute.
	Step = 10
	// maxClients bounds the window. Further ones are not counted.
	maxClients = 1_000_000
)

var seed = maphash.MakeSeed()

func hashOf(id client.ID) uint64 { return maphash.Bytes(seed, id[:]) }

// A window counts the different clients of the last 60 seconds, exactly.
type window struct {
	// These have the second at which each client was last seen. A map is dropped whole once all in it are too old.
	current, previous map[uint64]int64
	// lastSeen counts the clients by that second.
	lastSeen [60]int
	total    int
	now      int64
}

func (w *window) advance(now int64) {
	if now < w.now-60 || now > w.now+120 { // the clock was set, or nobody came
		*w = window{now: now}
	}
	for w.now < now {
		w.now++
		w.total -= w.lastSeen[w.now%60]
		w.lastSeen[w.now%60] = 0
		if w.now%60 == 0 {
			w.previous, w.current = w.current, nil
		}
	}
}

// see reports whether the client is new to the window, and to the step of that second.
func (w *window) see(hash uint64, second, now int64) (isNew, isNewToStep bool) {
	w.advance(now)
	if second <= w.now-60 {
		return false, false
	}
	last, known := w.current[hash]
	if !known {
		last = w.previous[hash]
	}
	isNew = last <= w.now-60
	if second <= last || !known && len(w.current) >= maxClients {
		return false, false
	}
	if isNew {
		w.total++
	} else {
		w.lastSeen[last%60]--
	}
	w.lastSeen[second%60]++
	if w.current == nil {
		w.current = map[uint64]int64{}
	}
	w.current[hash] = second
	return isNew, second/Step != last/Step
}

// latest counts the clients of the last Step seconds.
func (w *window) latest() (clients int) {
	for age := range int64(Step) {
		clients += w.lastSeen[(w.now-age)%60]
	}
	return clients
}
