package jail

import (
	"net/netip"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/safetext"
)

const (
	// evidenceLines is how many strikes a jail remembers, over all its clients. During a
	// distributed flood a ban may therefore show only its last few lines.
	evidenceLines = 4096
	// linesPerBan bounds what is stored with each ban.
	linesPerBan = 10
)

// AddEvidence keeps a copy of a client's line.
func (j *Jail) AddEvidence(key client.ID, addr netip.Addr, at time.Time, line []byte) {
	j.evidence.add(j.unitOf(key), addr, at, line)
}

// LastAddr is the address within a client's Unit that was seen here last, which another host's strike does not name.
func (j *Jail) LastAddr(key client.ID) netip.Addr { return j.evidence.lastAddr(j.unitOf(key)) }

// Evidence returns the last lines of a client's Unit after a time, oldest first and escaped.
func (j *Jail) Evidence(key client.ID, after time.Time) []string {
	return j.evidence.linesOf(j.unitOf(key), after)
}

// evidence is a ring of a jail's latest strikes.
type evidence struct {
	keys   []client.ID
	addrs  []netip.Addr
	stamps []int64
	lines  [][]byte
	next   int
}

func (e *evidence) add(key client.ID, addr netip.Addr, at time.Time, line []byte) {
	if e.next == len(e.keys) {
		e.keys = append(e.keys, key)
		e.addrs = append(e.addrs, addr)
		e.stamps = append(e.stamps, 0)
		e.lines = append(e.lines, nil)
	}
	e.keys[e.next] = key
	e.addrs[e.next] = addr
	e.stamps[e.next] = at.UnixNano()
	e.lines[e.next] = append(e.lines[e.next][:0], line[:min(len(line), safetext.ExcerptLength+1)]...)
	e.next = (e.next + 1) % evidenceLines
}

func (e *evidence) lastAddr(key client.ID) netip.Addr {
	for age := 1; age <= len(e.keys); age++ {
		if i := (e.next - age + len(e.keys)) % len(e.keys); e.keys[i] == key {
			return e.addrs[i]
		}
	}
	return netip.Addr{}
}

func (e *evidence) linesOf(key client.ID, after time.Time) []string {
	var found []string
	for age := 1; age <= len(e.keys) && len(found) < linesPerBan; age++ {
		i := e.next - age
		if i < 0 {
			i += len(e.keys)
		}
		if e.keys[i] == key && e.stamps[i] > after.UnixNano() {
			found = append(found, safetext.Excerpt(e.lines[i]))
		}
	}
	slices.Reverse(found)
	return found
}
