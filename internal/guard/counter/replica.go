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
	// skew is how far Redis's clock is ahead, at most. The counts go by that clock.
	skew int64
	// unsettled is what has passed here since the last settlement began. Of a token bucket only n is used.
	unsettled count
	// waiting is true while its table lists it for the next settlement, and waitingSince is by this host's clock.
	waiting      bool
	waitingSince int64
}

// minSlack has room for a call to Redis, and for a timer that is a little late.
const minSlack = redislink.Timeout + 10*time.Millisecond

// batchAge is how old Redis takes every host's batch to be. With its true age, a batch that came first could put
// older requests of another host behind it, and so make a debt that was never owed.
func (r *replica) batchAge() int64 { return (r.sync + max(r.sync, minSlack)).Microseconds() }

// lateness is how much older than that the batch may be when Redis gets it.
func (r *replica) lateness(now int64) int64 {
	return max(now-r.waitingSince+redislink.Timeout.Microseconds()-r.batchAge(), 0)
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

// adopt takes what Redis held at redisNow, and adds what has passed here since the settlement began.
func (r *replica) adopt(settled count, redisNow, began int64) {
	shift := redisNow - began - r.skew
	r.skew += shift
	if r.rule.Kind == TokenBucket {
		// Redis dates each batch early, so for this host's requests its own count is the closer one.
		r.count = count{at: max(r.at+shift, settled.at+r.unsettled.n*r.rule.Span), n: r.rule.Span}
		return
	}
	since := r.rule.windowAt(r.unsettled, redisNow)
	r.count = count{at: settled.at, n: settled.n + since.n, previous: settled.previous + since.previous}
}
