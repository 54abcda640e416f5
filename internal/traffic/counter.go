// Package traffic counts who sends most, for top and the status page. Its memory is bounded whatever clients send,
// and nothing that bans depends on it.
package traffic

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/parse"
)

// Memory is how far back the daemon's counter reaches.
const Memory = 15 * time.Minute

const (
	// slotsPerMemory makes a window at most a sixtieth of the memory longer than it was asked for.
	slotsPerMemory = 60
	// During a flood one request stands for many, which keeps the cost of a line down: for one more
	// with each sampleStep requests of its slot, and for at most maxWeight.
	sampleStep, maxWeight = 1000, 128
)

// A layout says how much a counter holds.
type layout struct {
	slotSeconds int64
	// room is the keys of one dimension in the two latest slots, and restingRoom in the others.
	room, restingRoom int
	// exact is how many requests of a slot are counted one by one, unless the slot before had more.
	exact uint64
}

// A slot is the requests of a few seconds.
type slot struct {
	number      int64
	first, last int64
	total       Count
	tables      []table
	resting     bool
	// sampleAfter is how many of its requests are counted one by one.
	sampleAfter uint64
}

func (s *slot) isSampled() bool { return s.total.Requests > s.sampleAfter }

// A Counter is safe for concurrent use.
type Counter struct {
	layout
	dimensions []Dimension

	mu       sync.Mutex
	settings Settings
	slots    map[int64]*slot
	// newest is the number of the latest slot, and current the slot that the last request went to.
	newest  int64
	current *slot
	key     []byte
}

// NewLive returns the daemon's counter, which must be configured before use.
func NewLive(now time.Time) *Counter {
	c := newCounter(layout{slotSeconds: int64(Memory.Seconds()) / slotsPerMemory, room: 4096, restingRoom: 200, exact: 30_000}, Dimensions)
	c.Sweep(now)
	return c
}

// NewForFiles counts one dimension of finished logs: all of them, or with a window only their end.
func NewForFiles(settings Settings, by Dimension, window time.Duration) *Counter {
	l := layout{slotSeconds: math.MaxUint32 + 1, room: 200_000, exact: math.MaxUint64}
	if window > 0 {
		l.slotSeconds = int64(math.Ceil(window.Seconds() / slotsPerMemory))
		l.room = 20_000
		l.restingRoom = 4000
	}
	c := newCounter(l, []Dimension{by})
	c.Configure(settings)
	return c
}

func newCounter(l layout, dimensions []Dimension) *Counter {
	return &Counter{layout: l, dimensions: dimensions, slots: map[int64]*slot{}}
}

// Configure keeps what has been counted.
func (c *Counter) Configure(settings Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settings = settings
}

// Add counts a request at its own time, so that a backlog does not look like a flood.
func (c *Counter) Add(r *parse.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	second := r.At.Unix()
	s := c.current
	if s == nil || second < s.first || second > s.last {
		s = c.slotLocked(second)
	}
	if s == nil {
		return
	}
	count := Count{Requests: 1}
	if r.Refused {
		count.Refused = 1
	}
	s.total.add(count)
	if s.isSampled() {
		weight := min(s.total.Requests/sampleStep, maxWeight)
		if rand.Uint64N(weight) != 0 {
			return
		}
		count = Count{count.Requests * weight, count.Refused * weight}
	}
	for i, by := range c.dimensions {
		if c.settings.supplies(by) {
			c.key = c.settings.appendKey(c.key[:0], by, r)
			s.tables[i].add(c.key, count)
		}
	}
}

// slotLocked returns nil for a second that is too long ago.
func (c *Counter) slotLocked(second int64) *slot {
	number := second / c.slotSeconds
	if number > c.newest {
		c.moveOnLocked(number)
	}
	if number < c.newest-slotsPerMemory {
		return nil
	}
	s := c.slots[number]
	if s == nil {
		s = &slot{number: number, first: second, last: second, tables: slices.Repeat([]table{{room: c.room}}, len(c.dimensions))}
		s.sampleAfter = max(c.exact, sampleStep)
		if before := c.slots[number-1]; before != nil && before.total.Requests > c.exact {
			s.sampleAfter = sampleStep
		}
		c.slots[number] = s
		c.restIfOld(s)
	}
	s.first = min(s.first, second)
	s.last = max(s.last, second)
	c.current = s
	return s
}

// Sweep frees what is too old, and what lies in the future after the clock was set back.
func (c *Counter) Sweep(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.moveOnLocked(now.Unix() / c.slotSeconds)
}

func (c *Counter) moveOnLocked(newest int64) {
	c.newest = newest
	c.current = nil
	for number, s := range c.slots {
		if number > newest || number < newest-slotsPerMemory {
			delete(c.slots, number)
		} else {
			c.restIfOld(s)
		}
	}
}

func (c *Counter) restIfOld(s *slot) {
	if s.resting || s.number >= c.newest-1 {
		return
	}
	s.resting = true
	for i := range s.tables {
		s.tables[i].rest(c.restingRoom)
	}
}
