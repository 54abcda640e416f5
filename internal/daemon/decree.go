package daemon

import (
	"fmt"

	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/safetext"
	"github.com/edgeban/edgeban/internal/store"
)

// stamp says who decided on an entry, when and why.
func (d *daemon) stamp(e *registry.Entry, user, reason string) registry.Entry {
	e.At = clock.Now().UTC()
	e.Node = d.settings.Load().Node
	e.User = user
	e.Reason = safetext.Excerpt([]byte(reason))
	return *e
}

// decree enters an operator's entries, and returns once they are in force and on disk.
func (d *daemon) decree(entries ...registry.Entry) (outcome control.Outcome) {
	entries = d.registry.Decree(entries)
	if d.cluster != nil {
		d.cluster.ShareEntries(entries)
	}
	d.onEntries(entries)
	d.confirm(&outcome, false)
	return outcome
}

// onEntries takes those that were news, from wherever they came.
func (d *daemon) onEntries(entries []registry.Entry) {
	for _, e := range entries {
		event := eventOfEntry(e)
		d.saver.AddEvents(event)
		if len(entries) <= maxLogged {
			d.Log.Info(event.Action+" changed", "to", event.Subject, "node", e.Node, "user", e.User, "reason", e.Reason)
		}
	}
	d.followMode()
}

func eventOfEntry(e registry.Entry) store.Event {
	event := store.Event{At: e.At, Node: e.Node, User: e.User, Reason: e.Reason}
	switch {
	case e.Mode != nil:
		event.Action = "mode"
		event.Subject = string(e.Mode.Name)
		event.Until = e.Mode.Until
	case e.Key != nil && e.Key.Revoked:
		event.Action = "key"
		event.Subject = e.Key.Name + " revoked"
	case e.Key != nil:
		event.Action = "key"
		event.Subject = e.Key.Name + " in tier " + e.Key.Tier
	case e.Tier.Numbers == nil:
		event.Action = "tier"
		event.Subject = e.Tier.Name + " as configured"
	default:
		t := describeTier(*e.Tier.Numbers)
		event.Action = "tier"
		event.Subject = fmt.Sprintf("%s with rate %s, burst %d, quota %s", e.Tier.Name, t.Rate, t.Burst, t.Quota)
	}
	return event
}

// confirm waits for the kernel and the disk, and says what an order has not reached.
// New bans need not wait for removals that are under way.
func (d *daemon) confirm(o *control.Outcome, onlyBans bool) {
	if d.cluster != nil && !d.cluster.Status().Connected {
		o.Notes = append(o.Notes, "Redis is out of reach, so the other hosts learn of this only once it is back")
	}
	if d.mirror == nil {
		o.Notes = append(o.Notes, "this is a dry run, so nothing is enforced")
	}
	kernelErr, diskErr := d.flush(onlyBans)
	if kernelErr != nil {
		o.Failures = append(o.Failures, "the order is recorded, but has not reached the kernel yet: "+kernelErr.Error())
	}
	if diskErr != nil {
		o.Failures = append(o.Failures, "the order is in force, but would not survive a restart: "+diskErr.Error())
	}
}

func (d *daemon) flush(onlyBans bool) (kernelErr, diskErr error) {
	saved := make(chan error)
	go func() { saved <- d.saver.Sync() }()
	switch {
	case d.mirror == nil:
	case onlyBans:
		kernelErr = d.mirror.SyncBans()
	default:
		kernelErr = d.mirror.Sync()
	}
	return kernelErr, <-saved
}
