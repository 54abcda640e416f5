// Package witness pairs nginx's error lines with its access lines.
package witness

import (
	"maps"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/evict"
	"github.com/edgeban/edgeban/internal/parse/nginxlog/blame"
	"github.com/edgeban/edgeban/internal/source"
)

const (
	// pairingGap is how far apart the stamps of an error line and its refusal may be.
	pairingGap = time.Minute
	// maxWaitingClients bounds the table. At the cap the clients with the fewest waiting lines go,
	// and those lines never become strikes.
	maxWaitingClients = 250_000
	// maxListed bounds the list. nginx writes an error line before its refusal, so the older half is of no use.
	maxListed = 200_000
)

// A Witness pairs error lines, which anyone can forge, with refusals in the access log,
// which nobody can. It is not safe for concurrent use.
type Witness struct {
	// Depth is the most lines that wait for one client. More than a ban takes are of no use.
	Depth   int
	waiting map[client.ID]unpaired
	// While no error line waits, refusals are only listed, which spares a flood of them the table.
	errorLinesWait bool
	listed         []refusal
}

type refusal struct {
	key client.ID
	at  uint32
}

// unpaired holds lines in order of arrival.
type unpaired struct{ errorLines, refusals []waitingLine }

// A waitingLine has its stamp in Unix seconds. Only an error line has a zone.
type waitingLine struct {
	at   uint32
	zone blame.Zone
}

func (l waitingLine) time() time.Time { return time.Unix(int64(l.at), 0) }

// AddErrorLine takes an error line. If a refusal confirms it, it returns that refusal's time.
func (w *Witness) AddErrorLine(key client.ID, zone blame.Zone, at time.Time) (time.Time, bool) {
	w.indexListed()
	u := w.lookup(key, at)
	refused, paired := w.pair(&u.refusals, &u.errorLines, waitingLine{uint32(at.Unix()), zone})
	w.store(key, u)
	if !paired {
		w.errorLinesWait = true
	}
	return refused.time(), paired
}

// AddRefusal takes a refusal. If an error line was waiting for it, it returns that line's zone.
func (w *Witness) AddRefusal(key client.ID, at time.Time) (blame.Zone, bool) {
	if !w.errorLinesWait {
		if len(w.listed) == maxListed {
			w.listed = slices.Delete(w.listed, 0, maxListed/2)
		}
		w.listed = append(w.listed, refusal{key, uint32(at.Unix())})
		return 0, false
	}
	return w.pairRefusal(key, at)
}

// Waiting counts the error lines about a client that wait for their refusals.
func (w *Witness) Waiting(key client.ID) int { return len(w.waiting[key].errorLines) }

func (w *Witness) indexListed() {
	for _, r := range w.listed {
		w.pairRefusal(r.key, time.Unix(int64(r.at), 0))
	}
	w.listed = w.listed[:0]
}

func (w *Witness) pairRefusal(key client.ID, at time.Time) (blame.Zone, bool) {
	u := w.lookup(key, at)
	errorLine, paired := w.pair(&u.errorLines, &u.refusals, waitingLine{at: uint32(at.Unix())})
	w.store(key, u)
	return errorLine.zone, paired
}

// Forget drops what waits for one client.
func (w *Witness) Forget(key client.ID) {
	w.indexListed()
	delete(w.waiting, key)
}

// ForgetFunc forgets every client for which match is true.
func (w *Witness) ForgetFunc(match func(client.ID) bool) {
	w.indexListed()
	maps.DeleteFunc(w.waiting, func(key client.ID, _ unpaired) bool { return match(key) })
}

// Sweep drops the clients whose lines have waited in vain.
func (w *Witness) Sweep(now time.Time) {
	oldest := now.Add(-source.MaxDelay).Unix()
	stale := func(lines []waitingLine) bool { return len(lines) == 0 || int64(lines[len(lines)-1].at) < oldest }
	w.errorLinesWait = false
	maps.DeleteFunc(w.waiting, func(_ client.ID, u unpaired) bool {
		gone := stale(u.errorLines) && stale(u.refusals)
		w.errorLinesWait = w.errorLinesWait || !gone && len(u.errorLines) > 0
		return gone
	})
}

// pair uses up one of others that is near in time, or else leaves line waiting in own.
func (w *Witness) pair(others, own *[]waitingLine, line waitingLine) (waitingLine, bool) {
	for i, other := range *others {
		if line.time().Sub(other.time()).Abs() <= pairingGap {
			*others = slices.Delete(*others, i, i+1)
			return other, true
		}
	}
	*own = append((*own)[max(len(*own)+1-max(w.Depth, 1), 0):], line)
	return waitingLine{}, false
}

func (w *Witness) lookup(key client.ID, now time.Time) unpaired {
	u, known := w.waiting[key]
	if !known && len(w.waiting) >= maxWaitingClients {
		w.Sweep(now)
		evict.Tenth(w.waiting, maxWaitingClients, func(u unpaired) int { return len(u.errorLines) + len(u.refusals) })
	}
	return u
}

func (w *Witness) store(key client.ID, u unpaired) {
	if len(u.errorLines)+len(u.refusals) == 0 {
		delete(w.waiting, key)
		return
	}
	if w.waiting == nil {
		w.waiting = map[client.ID]unpaired{}
	}
	w.waiting[key] = u
}
