package counter

import "time"

// A Pacer spreads a response over time, together with all others of its key.
type Pacer struct {
	Charge
	BytesPerSecond int64
}

// Chunk is about a tenth of a second's worth, which bounds both the calls to Redis and the jerkiness.
func (p Pacer) Chunk() int { return int(min(max(p.BytesPerSecond/10, 1<<10), 256<<10)) }

// TimeFor is the microseconds that so many bytes take.
func (p Pacer) TimeFor(bytes int64) int64 {
	return int64(float64(bytes) * float64(time.Second.Microseconds()) / float64(p.BytesPerSecond))
}

// Pace charges so many bytes to each pacer, and returns how long they must wait.
func (s *Store) Pace(pacers []Pacer, bytes int) time.Duration {
	var bill Bill
	bill.Open(s)
	for _, p := range pacers {
		p.Span = max(p.TimeFor(int64(bytes)), 1)
		bill.Add(p.Charge)
	}
	_ = bill.Pay(Local) // which cannot fail: while Redis is away, each host paces by itself
	return bill.Delay()
}
