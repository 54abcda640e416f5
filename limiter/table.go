package limiter

import (
	"encoding/hex"
	"maps"
	"time"
)

const (
	// maxKeys is the most keys that one zone or lockout holds in memory. A key that is forgotten for lack
	// of room starts afresh; those that have used the least go first, and those being refused last.
	maxKeys  = 200_000
	minSweep = 1024
	// noticeTime is how long something that went wrong once is reported.
	noticeTime = 10 * time.Minute
)

// A table is what this host knows of one zone's keys. The Limiter's mutex guards it.
type table struct {
	name, redisPrefix string
	buckets           map[id]*bucket
	// sweepAt is the size at which spent buckets are next dropped.
	sweepAt   int
	crowdedAt int64
}

type bucket struct {
	count
	// expires is when the bucket no longer differs from a new one.
	expires int64
	// worth ranks it for eviction.
	worth uint8
	// refusal is Redis's last, which need not be asked for again.
	refusal *knownRefusal
}

// A knownRefusal holds until a time, and only under the rule that gave it.
type knownRefusal struct {
	rule         rule
	until, reset int64
}

// Worth below these says how much of its allowance a key has used.
const (
	worthRefused = 16
	// These are never evicted: what must not be used twice, and a connection under way, which does not expire either.
	worthUsed = worthRefused + 1
	worthKept = worthRefused + 2
)

func newTable(name, redisPrefix string) *table {
	return &table{name: name, redisPrefix: redisPrefix, buckets: map[id]*bucket{}, sweepAt: minSweep}
}

func (t *table) redisKey(id id) string { return t.redisPrefix + hex.EncodeToString(id[:]) }

func (t *table) crowded(now int64) bool { return now-t.crowdedAt < noticeTime.Microseconds() }

// bucket makes one if there is none.
func (t *table) bucket(id id, now int64) *bucket {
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

// full is for tables that evict nothing. It walks them at most once a second.
func (t *table) full(now int64) bool {
	if len(t.buckets) >= maxKeys && now-t.crowdedAt > time.Second.Microseconds() {
		t.makeRoom(now)
	}
	return len(t.buckets) >= maxKeys
}

// makeRoom leaves at least a tenth free, which spreads the cost of the walk over many keys.
func (t *table) makeRoom(now int64) {
	var keysAt [worthKept + 1]int
	maps.DeleteFunc(t.buckets, func(_ id, b *bucket) bool {
		spent := b.expires <= now && b.worth != worthKept
		if !spent {
			keysAt[b.worth]++
		}
		return spent
	})
	if excess := len(t.buckets) - maxKeys*9/10; excess > 0 {
		t.crowdedAt = now
		cutoff := uint8(0)
		for ; cutoff < worthRefused && keysAt[cutoff] < excess; cutoff++ {
			excess -= keysAt[cutoff]
		}
		maps.DeleteFunc(t.buckets, func(_ id, b *bucket) bool {
			if b.worth == cutoff {
				excess--
			}
			return b.worth < cutoff || b.worth == cutoff && excess >= 0
		})
	}
	t.sweepAt = max(min(2*len(t.buckets), maxKeys), len(t.buckets)+minSweep)
}
