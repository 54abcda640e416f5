package blame

import (
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/client"
)

const (
	// Many is how many newcomers make a limit suspect.
	Many = 10
	// newcomerTime is how long an address must have been away to be new, and then counts as such.
	newcomerTime = 10 * time.Minute
	// fewTries is how often a person asks again.
	fewTries = 5
	// maxNewcomers need only be well above Many. At the cap one goes at random.
	maxNewcomers = 1024
	maxZoneNames = 256
)

var seed = maphash.MakeSeed()

// A Zone stands for the name of one of nginx's zones. Zero is none.
type Zone uint32

// ZoneOf returns the zone of a name.
func ZoneOf(name []byte) Zone {
	if len(name) == 0 {
		return 0
	}
	return Zone(maphash.Bytes(seed, name)) | 1
}

// Newcomers watches for clients who are refused at their first request. A limit on the address never does
// that, so many of them are the sign of a limit that others can use up. It is not safe for concurrent use.
type Newcomers struct {
	seen    lastSeen
	refused map[client.ID]*newcomer
	// These count the newcomers who look like people.
	byStatus map[int]int
	byZone   map[Zone]int
	names    map[Zone]string
	swept    time.Time
}

type newcomer struct {
	at     time.Time
	status int
	zone   Zone
	// repeats counts the refusals of the path that it first asked for.
	path              uint64
	refusals, repeats int
}

// looksHuman is false of one that keeps at it: a flooder's refusals can be logged before its first, slow request is.
// A browser may ask for many different files, but only an error line shows that a limit refused them.
func (c *newcomer) looksHuman() bool {
	return c.refusals <= fewTries || c.zone != 0 && c.repeats <= fewTries
}

// See takes a request that may have been refused, and reports whether it is the first from that address in ten minutes.
func (n *Newcomers) See(address []byte, at time.Time) (first bool) {
	return n.seen.noteFirst(address, at)
}

// SeeServed takes every other request.
func (n *Newcomers) SeeServed(address []byte, at time.Time) { n.seen.note(address, at) }

// Refused takes every refusal. It calls path only for a newcomer.
func (n *Newcomers) Refused(key client.ID, status int, first bool, path func() []byte, at time.Time) {
	if at.Sub(n.swept).Abs() > time.Second {
		n.Sweep(at)
	}
	c := n.refused[key]
	switch {
	case c != nil:
		n.recount(c, -1)
	case first:
		c = &newcomer{at: at, status: status, path: maphash.Bytes(seed, path())}
		n.admit(key, c)
	default:
		return
	}
	c.refusals++
	if c.path == maphash.Bytes(seed, path()) {
		c.repeats++
	}
	n.recount(c, 1)
	if c.repeats > fewTries {
		n.Forget(key)
	}
}

func (n *Newcomers) admit(key client.ID, c *newcomer) {
	if n.refused == nil {
		n.refused = map[client.ID]*newcomer{}
		n.byStatus = map[int]int{}
		n.byZone = map[Zone]int{}
	}
	for other := range n.refused {
		if len(n.refused) < maxNewcomers {
			break
		}
		n.Forget(other)
	}
	n.refused[key] = c
}

func (n *Newcomers) recount(c *newcomer, by int) {
	if !c.looksHuman() {
		return
	}
	add(n.byStatus, c.status, by)
	if c.zone != 0 {
		add(n.byZone, c.zone, by)
	}
}

func add[K comparable](counts map[K]int, key K, by int) {
	counts[key] += by
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// RefusedBy takes the zone of an error line that the access log has confirmed.
func (n *Newcomers) RefusedBy(key client.ID, zone Zone) {
	if c := n.refused[key]; c != nil && c.zone == 0 {
		n.recount(c, -1)
		c.zone = zone
		n.recount(c, 1)
	}
}

// Forget drops a client whose refusal is no sign.
func (n *Newcomers) Forget(key client.ID) {
	if c := n.refused[key]; c != nil {
		n.recount(c, -1)
		delete(n.refused, key)
	}
}

// Name remembers what a zone is called, for SuspectZones.
func (n *Newcomers) Name(zone Zone, name []byte) {
	if _, known := n.names[zone]; known {
		return
	}
	if n.names == nil {
		n.names = map[Zone]string{}
	}
	if len(n.names) >= maxZoneNames { // which takes planted lines
		maps.DeleteFunc(n.names, func(other Zone, _ string) bool { return n.byZone[other] < Many })
	}
	n.names[zone] = string(name)
}

// SuspectsStatus reports whether others seem to cause refusals with a status.
func (n *Newcomers) SuspectsStatus(status int) bool { return n.byStatus[status] >= Many }

// SuspectsZone reports whether others seem to use up a zone.
func (n *Newcomers) SuspectsZone(zone Zone) bool { return n.byZone[zone] >= Many }

// SuspectsAny reports whether there are enough newcomers for anything to be suspect.
func (n *Newcomers) SuspectsAny() bool {
	total := 0
	for _, count := range n.byStatus {
		total += count
	}
	return total >= Many
}

// SuspectZones lists names, which may be a client's text.
func (n *Newcomers) SuspectZones() (names []string) {
	for zone, name := range n.names {
		if n.SuspectsZone(zone) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Sweep drops the newcomers of more than ten minutes ago.
func (n *Newcomers) Sweep(now time.Time) {
	n.swept = now
	n.seen.sweep(now)
	for key, c := range n.refused {
		if now.Sub(c.at) > newcomerTime {
			n.Forget(key)
		}
	}
}
