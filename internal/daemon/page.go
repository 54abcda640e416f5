package daemon

import (
	"net/http"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/statuspage"
	"github.com/edgeban/edgeban/internal/store"
)

// maxCharted bounds the events that the page reads.
const maxCharted = 100_000

func (d *daemon) statusPage() http.Handler {
	return statuspage.New(statuspage.Sources{
		Now:      clock.Now,
		Settings: func() statuspage.Settings { return d.settings.Load().Page },
		Status:   func() control.Status { return d.status(clock.Now()) },
		Explain:  d.explain,
		Bans: func(since time.Time) ([]store.Event, bool, error) {
			bans, err := d.saver.History(since, maxCharted, func(e store.Event) bool { return e.Action == string(banner.Ban) || e.Action == string(banner.Observe) })
			return bans, len(bans) < maxCharted, err
		},
	})
}
