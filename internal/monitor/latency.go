package monitor

import (
	"context"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/pipeline"
)

// maxTimed bounds the bans that wait to be timed. Further ones go untimed.
const maxTimed = 4096

// TimeDrop starts a stopwatch when the ban's last line was read. A stamp shows only whole seconds,
// so the time that a line waited in its file counts only beyond the first.
func (m *Monitor) TimeDrop(ban pipeline.Ban) {
	written := ban.At.Add(time.Second)
	if ban.Read.Before(written) {
		written = ban.Read
	}
	if ban.Enforce == banner.Drop && ban.InForce(ban.Read) {
		select {
		case m.untimed <- written:
		default:
		}
	}
}

// TimeDrops stops each stopwatch once the kernel has the ban.
func (m *Monitor) TimeDrops(ctx context.Context) {
	for {
		var began []time.Time
		select {
		case <-ctx.Done():
			return
		case first := <-m.untimed:
			began = append(began, first)
		}
		for range len(m.untimed) {
			began = append(began, <-m.untimed)
		}
		if m.Mirror.Status().Err != nil || m.Mirror.SyncBans() != nil {
			continue // which is a problem of its own
		}
		for _, at := range began {
			m.latency.Observe(max(clock.Now().Sub(at), 0).Seconds())
		}
	}
}
