package daemon

import (
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/store"
)

func eventOfRecord(r banner.Record, route string) store.Event {
	e := store.Event{At: r.At, Action: string(r.Kind), Client: client.Name(r.Client), Until: r.Until, Jail: r.Jail, Node: r.Node, User: r.User, Reason: r.Reason}
	e.Route = route
	if r.Enforce == banner.Observe {
		e.Action = string(banner.Observe)
	}
	return e
}

// forgetBefore is the time at which the history begins.
func (d *daemon) forgetBefore() time.Time { return clock.Now().Add(-d.settings.Load().History) }

func (d *daemon) history(_ string, request control.HistoryRequest) ([]store.Event, error) {
	wanted := func(store.Event) bool { return true }
	if request.Client != "" {
		asked, err := client.ParsePrefix(request.Client)
		if err != nil {
			return nil, err
		}
		wanted = func(e store.Event) bool {
			concerned, err := client.ParsePrefix(e.Client)
			return err == nil && concerned.Overlaps(asked)
		}
	}
	if oldest := d.forgetBefore(); request.Since.Before(oldest) {
		request.Since = oldest
	}
	return d.saver.History(request.Since, request.Most, wanted)
}
