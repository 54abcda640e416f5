package admin

import (
	"slices"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/store"
)

// HistoryStart is the time at which the history begins.
func (a *Admin) HistoryStart() time.Time { return clock.Now().Add(-a.Config().History) }

func (a *Admin) history(_ string, request control.HistoryRequest) ([]store.Event, error) {
	wanted := func(store.Event) bool { return true }
	if request.Client != "" {
		wanted = a.concerning(request.Client)
	}
	if oldest := a.HistoryStart(); request.Since.Before(oldest) {
		request.Since = oldest
	}
	events, err := a.Saver.History(request.Since, request.Most, wanted)
	for i := range events {
		events[i].Tags = nil // anyone could test guesses against them
	}
	return events, err
}

// concerning picks the events of an address, a prefix or an account.
func (a *Admin) concerning(typed string) func(store.Event) bool {
	part, _ := a.readLockPart(typed) // a wide prefix has bans, but no locks
	asked, askedErr := client.ParsePrefix(typed)
	return func(e store.Event) bool {
		if askedErr != nil || e.Client == "" {
			return key.ShareAny(e.Tags, part.tags)
		}
		concerned, err := client.ParsePrefix(e.Client)
		return err == nil && concerned.Overlaps(asked)
	}
}

// maxCharted bounds the events that the status page reads.
const maxCharted = 100_000

// BansSince returns the latest bans of any kind and the unbans, and whether those are all since then.
func (a *Admin) BansSince(since time.Time) (_ []store.Event, all bool, _ error) {
	actions := []string{string(banner.Ban), string(banner.Observe), string(banner.Challenge), string(banner.Unban)}
	events, err := a.Saver.History(since, maxCharted, func(e store.Event) bool { return slices.Contains(actions, e.Action) })
	return events, len(events) < maxCharted, err
}
