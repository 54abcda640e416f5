package daemon

import (
	"context"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/pipeline"
)

// maxTimed bounds the bans that wait to be timed. Further ones go untimed.
const maxTimed = 4096

// timeDrop starts the watch when the ban's last line was read. A stamp shows only whole seconds,
// so the time that a line waited in its file counts only beyond the first.
func (d *daemon) timeDrop(ban pipeline.Ban) {
	written := ban.At.Add(time.Second)
	if ban.Read.Before(written) {
		written = ban.Read
	}
	if ban.Enforce == banner.Drop && ban.InForce(ban.Read) {
		select {
		case d.untimed <- written:
		default:
		}
	}
}

// timeDrops stops each watch once the kernel has the ban.
func (d *daemon) timeDrops(ctx context.Context) {
	for {
		var began []time.Time
		select {
		case <-ctx.Done():
			return
		case first := <-d.untimed:
			began = append(began, first)
		}
		for range len(d.untimed) {
			began = append(began, <-d.untimed)
		}
		if d.mirror.Status().Err != nil || d.mirror.SyncBans() != nil {
			continue // which is a problem of its own
		}
		for _, at := range began {
			d.metrics.latency.Observe(max(clock.Now().Sub(at), 0).Seconds())
		}
	}
}
