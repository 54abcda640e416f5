package limiter

import (
	"slices"
	"time"
)

// A pacer spreads a response over time, together with all others of its key.
type pacer struct {
	claim
	bytesPerSecond int64
}

// chunk is about a tenth of a second's worth, which bounds both the calls to Redis and the jerkiness.
func (p pacer) chunk() int { return int(min(max(p.bytesPerSecond/10, 1<<10), 256<<10)) }

func (p pacer) timeFor(bytes int64) int64 {
	return int64(float64(bytes) * float64(time.Second.Microseconds()) / float64(p.bytesPerSecond))
}

func (x *exchange) writePaced(text []byte) (written int, err error) {
	size := len(text)
	for _, p := range x.pacers {
		size = min(size, p.chunk())
	}
	for chunk := range slices.Chunk(text, max(size, 1)) {
		// While Redis is away, each host paces by itself.
		turn := exchange{limiter: x.limiter, route: unrouted, Event: Event{Request: x.Request}}
		for _, p := range x.pacers {
			p.span = max(p.timeFor(int64(len(chunk))), 1)
			turn.claims = append(turn.claims, p.claim)
		}
		if turn.settle() != nil {
			return written, x.Request.Context().Err()
		}
		n, err := x.write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
