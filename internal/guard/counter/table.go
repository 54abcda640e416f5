package counter

import (
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/evict"
	"github.com/edgeban/edgeban/internal/health"
)

const (
	// MaxKeys is the most keys that one table holds in memory. A key that is forgotten for lack
	// of room starts afresh; those that have used the least go first, and those being refused last.
	MaxKeys  = 200_000
	minSweep = 1024
)

// A Table is what this host knows of the keys of one zone.
type Table struct {
	Name        string
	redisPrefix string
	buckets     map[ID]*bucket
	// sweepAt is the size at which expired buckets are next dropped.
	sweepAt int
	full    health.Notice
	// unsettled waits for the next settlement, and settling keeps those in order.
	unsettled []*replica
	settling  sync.Mutex
}

func newTable(name string) *Table {
	return &Table{Name: name, buckets: map[ID]*bucket{}, sweepAt: minSweep}
}

type bucket struct {
	count
	// expires is when the bucket no longer differs from a new one.
	expires int64
	// rank orders it for eviction.
	rank uint8
	// refusal is Redis's last, which need not be asked for again.
	refusal *knownRefusal
	// replica is nil unless the zone has a sync.
	replica *replica
}

// A knownRefusal holds until a time, and only under the rule that gave it.
type knownRefusal struct {
	rule         Rule
	until, reset int64
}

// A rank below these says how much of its allowance a key has used.
const (
	rankRefused = 16
	// These are never evicted: what must not be used twice, and a connection under way, which does not expire either.
	rankUsed      = rankRefused + 1
	rankConnected = rankRefused + 2
)

func (t *Table) redisKey(id ID) string { return t.redisPrefix + id.Hex() }

// bucket makes one if there is none.
func (t *Table) bucket(id ID, now int64) *bucket {
	b := t.buckets[id]
	if b == nil {
		if len(t.buckets) >= t.sweepAt {
			t.makeRoom(now)
		}
		b = &bucket{}
		t.buckets[id] = b
	}
	return b
}

// hasNoRoom is for tables that evict nothing. It walks them at most once a second.
func (t *Table) hasNoRoom(now int64) bool {
	if len(t.buckets) >= MaxKeys && time.UnixMicro(now).Sub(t.full.Last) > time.Second {
		t.makeRoom(now)
	}
	return len(t.buckets) >= MaxKeys
}

func (t *Table) makeRoom(now int64) {
	evicted := evict.Tenth(t.buckets, MaxKeys, func(b *bucket) int {
		switch {
		case b.expires <= now && b.rank != rankConnected:
			return evict.Expired
		case b.rank > rankRefused:
			return evict.Never
		}
		return int(b.rank)
	})
	if evicted > 0 || len(t.buckets) > evict.Target(MaxKeys) {
		t.full.Note(time.UnixMicro(now))
	}
	t.sweepAt = max(min(2*len(t.buckets), MaxKeys), len(t.buckets)+minSweep)
}
