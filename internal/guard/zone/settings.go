package zone

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
)

// Settings limit the requests of each value of a key. Routes that have a zone of the same name share it.
type Settings struct {
	Name      string
	Key       key.Spec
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
	// Sync has the rate judged on this host, and settled with Redis so often. Zero asks Redis about each request.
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

var algorithmKinds = map[Algorithm]counter.Kind{
	TokenBucket: counter.TokenBucket, FixedWindow: counter.FixedWindow, SlidingLog: counter.SlidingLog, SlidingCounter: counter.SlidingCounter,
}

const (
	maxCount         = 1_000_000_000
	maxLog           = 10_000
	maxPeriod        = 366 * 24 * time.Hour
	minSync, maxSync = 10 * time.Millisecond, 10 * time.Second
)

// Validate reports why the zone cannot be used.
func (z Settings) Validate() error {
	switch {
	case z.Name == "":
		return errors.New("it has no name")
	case z.Connections < 0 || z.Bandwidth < 0 || z.BandwidthAfter < 0:
		return errors.New("connections and bandwidth cannot be negative")
	case z.BandwidthAfter > 0 && z.BandwidthAfter/int64(maxPeriod.Seconds()) >= z.Bandwidth:
		return errors.New("the free part needs a bandwidth that refills it within a year")
	case z.Rate != Rate{}:
		return cmp.Or(z.Key.Validate(), z.Rate.validate(), z.validateAlgorithm(), z.validateSync())
	case z.Connections == 0 && z.Bandwidth == 0 || z.Burst != 0 || z.Delay != nil || z.Sync != 0:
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

func (z Settings) validateAlgorithm() error {
	switch kind, known := algorithmKinds[cmp.Or(z.Algorithm, TokenBucket)]; {
	case !known:
		return fmt.Errorf("the algorithm %q is unknown", z.Algorithm)
	case kind != counter.TokenBucket && (z.Burst != 0 || z.Delay != nil):
		return fmt.Errorf("burst and delay are for the token bucket: %s passes a whole period's requests at once", z.Algorithm)
	case kind == counter.SlidingLog && z.Rate.Requests > maxLog:
		return fmt.Errorf("a sliding log holds at most %d requests: use sliding-counter", maxLog)
	case z.Burst < 0 || z.Burst > maxCount || float64(z.Burst)*float64(z.Rate.Per)/float64(z.Rate.Requests) > float64(maxPeriod):
		return errors.New("the burst must be from zero to what the rate refills in a year")
	case z.Delay != nil && *z.Delay < 0:
		return errors.New("the delay cannot be negative")
	}
	return nil
}

func (z Settings) validateSync() error {
	switch {
	case z.Sync == 0:
	case z.Sync < minSync || z.Sync > maxSync:
		return errors.New("sync must be from 10ms to 10s, such as 100ms")
	case z.Local:
		return errors.New("sync says how often hosts share a count, but this zone is not shared: remove one of the two")
	case z.Algorithm == SlidingLog:
		return errors.New("a sliding log is exact, which a zone with sync cannot be: use sliding-counter, or remove sync")
	}
	return nil
}

// Rule is that of a valid zone's rate. Its size is zero if there is none.
func (z Settings) Rule() counter.Rule {
	rule := counter.Rule{Kind: algorithmKinds[cmp.Or(z.Algorithm, TokenBucket)], Size: int64(z.Rate.Requests), Span: z.Rate.Per.Microseconds()}
	if rule.Kind == counter.TokenBucket && rule.Size > 0 {
		rule.Span /= rule.Size
		rule.Size = int64(z.Burst) + 1
	}
	return rule
}

var ratePattern = regexp.MustCompile(`^(?i)(\d{1,10})\s*r?\s*/\s*(\d*)\s*([a-z]+)$`)

// ParseRate reads 5r/s, 60r/m or 3r/10m.
func ParseRate(text string) (rate Rate, err error) {
	if m := ratePattern.FindStringSubmatch(text); m != nil {
		rate.Requests, _ = strconv.Atoi(m[1]) // the pattern admits only numbers
		rate.Per, _ = duration.Parse(cmp.Or(m[2], "1") + m[3])
	}
	if rate.Requests == 0 || rate.Per == 0 {
		return rate, fmt.Errorf("%q is no rate: write 5r/s, 60r/m, 1000r/h or 3r/10m", text)
	}
	return rate, nil
}

// String is the rate as ParseRate reads it, or none.
func (r Rate) String() string {
	if r.Requests <= 0 {
		return "none"
	}
	per := duration.Format(r.Per)
	if len(per) == len("1s") {
		per = strings.TrimPrefix(per, "1")
	}
	return fmt.Sprintf("%dr/%s", r.Requests, per)
}
