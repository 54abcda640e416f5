package limiter

import "time"

// A Zone limits the requests of each value of a key. Routes that have a zone of the same name share it.
type Zone struct {
	Name      string
	Key       Key
	Rate      Rate
	Algorithm Algorithm
	// Burst is how many requests beyond the first a token bucket passes at once.
	Burst int
	// Delay is how many of the burst pass without waiting for their turn. Nil means all.
	Delay *int
	// Connections caps the requests that are under way at one time.
	Connections int
	// Bandwidth is the bytes a second of all of a key's responses together. BandwidthAfter is how many
	// pass without waiting, an allowance that refills at that rate.
	Bandwidth, BandwidthAfter int64
	// DryRun counts and reports, but refuses nothing.
	DryRun bool
	// Local counts on this host alone, even with Redis.
	Local bool
	// Sync has the rate judged on this host, and settled with Redis so often. That is cheaper, and lets hosts
	// together pass a little too much. Zero asks Redis about each request. A route with a Lockout refuses such a zone.
	Sync time.Duration
}

// A Rate is so many requests in so long.
type Rate struct {
	Requests int           `json:"requests"`
	Per      time.Duration `json:"per"`
}

// An Algorithm is how a rate is kept.
type Algorithm string

// The algorithms. The zero value is TokenBucket.
const (
	// TokenBucket spaces requests evenly, and allows a burst. It counts as nginx's limit_req does.
	TokenBucket Algorithm = "token-bucket"
	// FixedWindow starts afresh with each period of the clock.
	FixedWindow Algorithm = "fixed-window"
	// SlidingLog is exact over any period, at the cost of a stamp for each request.
	SlidingLog Algorithm = "sliding-log"
	// SlidingCounter estimates that from the counts of this period and the last.
	SlidingCounter Algorithm = "sliding-counter"
)

// Validate reports why the zone cannot be used.
func (z Zone) Validate() error { return z.internal().Validate() }

// A Key says whose requests count together: "ip", "global", "header:NAME", "cookie:NAME", "query:NAME",
// "field:NAME" or "jwt:CLAIM", or several joined by "+". A further ":digits" reduces a phone number to its digits.
// All requests that lack a value count together.
type Key string

// Validate reports why the key cannot be used.
func (k Key) Validate() error { return k.internal().Validate() }

// NeedsToken reports whether the key counts by a claim.
func (k Key) NeedsToken() bool { return k.internal().NeedsToken() }
