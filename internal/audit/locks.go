package audit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/store"
)

// These name no values, which are accounts and phone numbers. The history finds them by their tags.

// AddLock takes one that a login on this host has earned.
func (t *Trail) AddLock(lock lockout.Lock, node string) {
	t.Saver.AddEvents(store.Event{
		At: lock.At, Action: "lock", Subject: string(lock.Key) + " on " + lock.Route, Until: lock.Until,
		Node: node, Reason: "failed logins", Route: lock.Route, Tags: lock.Tags,
	})
	t.Log.Info("locked", "route", lock.Route, "key", lock.Key, "for", duration.Format(lock.Until.Sub(lock.At)))
}

// AddUnlock takes the routes on which a lock was lifted.
func (t *Trail) AddUnlock(routes []string, tags []key.Tag, node, user string) {
	names := strings.Join(routes, " ")
	t.Saver.AddEvents(store.Event{
		At: clock.Now().UTC(), Action: "unlock", Subject: "a key on " + cmp.Or(names, "no route"),
		Node: node, User: user, Tags: slices.Compact(slices.Sorted(slices.Values(tags))),
	})
	t.Log.Info("unlocked", "routes", names, "user", user)
}
