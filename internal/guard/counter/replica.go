package counter

import (
	"time"

	"github.com/edgeban/edgeban/internal/guard/redislink"
)

// A replica is this host's copy of a count in Redis, by which it judges requests between two settlements.
// It never holds more than all hosts have really passed, so it refuses nobody who keeps to the limit.
type replica struct {
	count
	rule Rule
	id   ID
	sync time.Duration
	// skew is how far Redis's clock is ahead. The counts go by that clock.
	skew int64
	// unsettled is what has passed here since the last settlement began. Of a token bucket only n is used.
	unsettled count
	// waiting is true while its table lists it for the next settlement, and waitingSince is by this host's clock.
	waiting      bool
	waitingSince int64
}

// take is Rule.take, but a token bucket keeps a debt beyond its size: what hosts have passed too many is owed.
func (r *replica) take(now int64) (count, Verdict) {
	now += r.skew
	if debt := r.at - now; r.rule.Kind == TokenBucket && debt > r.rule.Size*r.rule.Span {
		return r.count, Verdict{Wait: debt - (r.rule.Size-1)*r.rule.Span, Reset: debt}
	}
	return r.rule.take(r.count, now)
}

// note adds to what Redis has yet to hear of. A refund is negative.
func (r *replica) note(requests, now int64) {
	if r.rule.Kind != TokenBucket {
		r.unsettled = r.rule.windowAt(r.unsettled, now+r.skew)
	}
	r.unsettled.n += requests
}

// firstRequest dates a batch early enough for its way to Redis. Each counts as a whole sync old, so that
// punctual ones reach Redis in the order of their dates, and add up in full.
func (r *replica) firstRequest(now int64) int64 {
	return min(r.waitingSince, now-r.sync.Microseconds()) - redislink.Timeout.Microseconds()
}

// adopt takes what Redis held at redisNow.
func (r *replica) adopt(settled count, redisNow, skew int64) {
	shift := skew - r.skew
	r.skew = skew
	if r.rule.Kind == TokenBucket {
		// Redis dates each batch early, so for this host's requests its own count is the closer one.
		r.count = count{at: max(r.at+shift, settled.at), n: r.rule.Span}
		return
	}
	since := r.rule.windowAt(r.unsettled, redisNow)
	r.count = count{at: settled.at, n: settled.n + since.n, previous: settled.previous + since.previous}
}
