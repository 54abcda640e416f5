package counter

import (
	_ "embed"
	"slices"

	"github.com/redis/go-redis/v9"
)

// keysPerSettlement keeps a call short, since exact ones wait behind it.
const keysPerSettlement = 250

var (
	//go:embed settle.lua
	settleSource string
	settleScript = redis.NewScript(preludeSource + settleSource)
)

// hasNoRoomToSettle reports whether MaxKeys others already wait for Redis to hear of them.
func (t *Table) hasNoRoomToSettle(id ID) bool {
	if len(t.unsettled) < MaxKeys {
		return false
	}
	b := t.buckets[id]
	return b == nil || b.replica == nil || !b.replica.waiting
}

// replicaLocked makes one if the charge's bucket has none under its rule.
func (s *Store) replicaLocked(c *Charge, b *bucket) *replica {
	if b.replica == nil || b.replica.rule != c.Rule {
		b.replica = &replica{rule: c.Rule, id: c.ID, skew: s.skew}
	}
	b.replica.sync = c.Sync
	return b.replica
}

// noteLocked has so many requests on a key told to Redis in time. A table with nothing to tell has no timer.
func (s *Store) noteLocked(t *Table, r *replica, requests, now int64) {
	r.note(requests, now)
	if r.waiting {
		return
	}
	r.waiting = true
	r.waitingSince = now
	t.unsettled = append(t.unsettled, r)
	if len(t.unsettled) == 1 {
		s.after(r.sync, func() { s.settle(t) })
	}
}

// Settle tells Redis at once of all that it has yet to hear of, as before a stop.
func (s *Store) Settle() {
	for _, t := range s.tables.Values() {
		s.settle(t)
	}
}

func (s *Store) settle(t *Table) {
	t.settling.Lock()
	defer t.settling.Unlock()
	s.mu.Lock()
	replicas := t.unsettled
	t.unsettled = nil
	s.mu.Unlock()
	for batch := range slices.Chunk(replicas, keysPerSettlement) {
		s.settleBatch(t, batch)
	}
}

// settleBatch drops what Redis does not take, as all is that a host counts while Redis is away. The link's Err shows the failure.
func (s *Store) settleBatch(t *Table, batch []*replica) {
	keys := make([]string, len(batch))
	var args []any
	s.mu.Lock()
	began := s.now()
	for i, r := range batch {
		keys[i] = t.redisKey(r.id)
		first := r.firstRequest(began)
		args = append(args, int(r.rule.Kind), r.rule.Size, r.rule.Span, r.sync.Microseconds(), began-first, first+s.skew)
		args = append(args, r.unsettled.at, r.unsettled.n, r.unsettled.previous)
		r.unsettled = count{}
		r.waiting = false
	}
	s.mu.Unlock()
	reply, err := s.redis.Run(settleScript, keys, args...).Int64Slice()
	if err != nil || len(reply) != 1+3*len(batch) {
		return
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	redisNow := reply[0]
	s.followClockLocked(redisNow, began)
	for i, r := range batch {
		numbers := reply[1+3*i:]
		r.adopt(count{at: numbers[0], n: numbers[1], previous: numbers[2]}, redisNow, s.skew)
		if b := t.buckets[r.id]; b != nil && r.rule.Kind == TokenBucket {
			b.expires = max(b.expires, r.at-r.skew) // or a sweep would forget what the other hosts have passed
		}
	}
}

// followClockLocked takes the time that Redis gave during a call. A slow call tells it only roughly, so a skew
// that fits stays. A new one errs forward, or the time that the reply took would count as debt.
func (s *Store) followClockLocked(redisNow, callBegan int64) {
	least, most := redisNow-s.now(), redisNow-callBegan
	if s.skew < least || s.skew > most {
		s.skew = most
	}
}
