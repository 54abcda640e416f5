package limiter

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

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

var algorithmKinds = map[Algorithm]kind{TokenBucket: tokenBucket, FixedWindow: fixedWindow, SlidingLog: slidingLog, SlidingCounter: slidingCounter}

const (
	maxCount  = 1_000_000_000
	maxLog    = 10_000
	maxPeriod = 366 * 24 * time.Hour
)

// Validate reports why the zone cannot be used.
func (z Zone) Validate() error {
	switch {
	case z.Name == "":
		return errors.New("it has no name")
	case z.Connections < 0 || z.Bandwidth < 0 || z.BandwidthAfter < 0:
		return errors.New("connections and bandwidth cannot be negative")
	case z.BandwidthAfter > 0 && z.BandwidthAfter/int64(maxPeriod.Seconds()) >= z.Bandwidth:
		return errors.New("the free part needs a bandwidth that refills it within a year")
	case z.Rate != Rate{}:
		return cmp.Or(z.Key.Validate(), z.Rate.validate(), z.validateAlgorithm())
	case z.Connections == 0 && z.Bandwidth == 0 || z.Burst != 0 || z.Delay != nil:
		return errors.New("it needs a rate, such as 5r/s")
	}
	return z.Key.Validate()
}

func (r Rate) validate() error {
	if r.Requests < 1 || r.Requests > maxCount || r.Per < time.Millisecond || r.Per > maxPeriod || r.Per/time.Duration(r.Requests) < time.Microsecond {
		return errors.New("a rate must lie between one request a year and a million a second")
	}
	return nil
}

func (z Zone) validateAlgorithm() error {
	switch kind, known := algorithmKinds[cmp.Or(z.Algorithm, TokenBucket)]; {
	case !known:
		return fmt.Errorf("the algorithm %q is unknown", z.Algorithm)
	case kind != tokenBucket && (z.Burst != 0 || z.Delay != nil):
		return fmt.Errorf("burst and delay are for the token bucket: %s passes a whole period's requests at once", z.Algorithm)
	case kind == slidingLog && z.Rate.Requests > maxLog:
		return fmt.Errorf("a sliding log holds at most %d requests: use sliding-counter", maxLog)
	case z.Burst < 0 || z.Burst > maxCount || float64(z.Burst)*float64(z.Rate.Per)/float64(z.Rate.Requests) > float64(maxPeriod):
		return errors.New("the burst must be from zero to what the rate refills in a year")
	case z.Delay != nil && *z.Delay < 0:
		return errors.New("the delay cannot be negative")
	}
	return nil
}

// rule is that of a valid zone's rate. Its size is zero if there is none.
func (z Zone) rule() rule {
	r := rule{algorithmKinds[cmp.Or(z.Algorithm, TokenBucket)], int64(z.Rate.Requests), z.Rate.Per.Microseconds()}
	if r.kind == tokenBucket && r.size > 0 {
		r.size, r.span = int64(z.Burst)+1, r.span/r.size
	}
	return r
}

// A zone holds the claims that it makes on each request, but for their ids.
type zone struct {
	name   string
	key    key
	dry    bool
	claims []claim
	pacer  *pacer
}

func (b builder) zone(settings Zone, owner *route) *zone {
	z := &zone{name: settings.Name, dry: settings.DryRun || owner.DryRun}
	z.key, _ = settings.Key.parse()
	claimBy := func(r rule) claim {
		return claim{rule: r, table: b.table(z.name, r.kind), shared: b.redis != nil && !settings.Local, dry: z.dry, earned: z.key.ipAlone()}
	}
	if r := settings.rule(); r.size > 0 {
		z.claims = []claim{claimBy(r)}
		if settings.Delay != nil {
			z.claims[0].patience = int64(min(*settings.Delay, settings.Burst)+1) * r.span
		}
	}
	if settings.Connections > 0 {
		z.claims = append(z.claims, claimBy(rule{connections, int64(settings.Connections), leaseTime.Microseconds()}))
		owner.outlasts = true
	}
	if settings.Bandwidth > 0 && !z.dry {
		z.pacer = &pacer{claimBy(rule{kind: pace, size: 1}), settings.Bandwidth}
		z.pacer.patience = z.pacer.timeFor(settings.BandwidthAfter) + 1
	}
	return z
}

func (z *zone) claim(x *exchange) *refusal {
	id, _, refused := z.key.of(x)
	if refused != nil && z.dry {
		x.DryRuns = append(x.DryRuns, z.name)
		return nil
	}
	for _, c := range z.claims {
		c.id = id
		if !x.has(func(other *claim) bool { return other.table == c.table }) {
			x.claims = append(x.claims, c)
		}
	}
	if z.pacer != nil {
		x.pacers = append(x.pacers, *z.pacer)
		x.pacers[len(x.pacers)-1].id = id
	}
	return refused
}
