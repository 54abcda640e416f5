package admin

import (
	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/registry"
	"github.com/edgeban/edgeban/internal/safetext"
)

// stamp says who decided on an entry, when and why.
func (a *Admin) stamp(e registry.Entry, user, reason string) registry.Entry {
	e.At = clock.Now().UTC()
	e.Node = a.Config().Node
	e.User = user
	e.Reason = safetext.Excerpt([]byte(reason))
	return e
}

// changeRegistry enters an operator's entries, and returns once they are in force and on disk.
func (a *Admin) changeRegistry(entries ...registry.Entry) (outcome control.Outcome) {
	entries = a.Registry.Overrule(entries)
	if a.Cluster != nil {
		a.Cluster.ShareEntries(entries)
	}
	a.OnEntries(entries)
	a.confirm(&outcome, false)
	return outcome
}

func (a *Admin) share(records ...banner.Record) {
	if a.Cluster != nil && len(records) > 0 {
		a.Cluster.Share(records...)
	}
}

// confirm waits for the kernel and the disk, and says what a change has not reached.
// New bans need not wait for removals that are under way.
func (a *Admin) confirm(c *control.Outcome, onlyBans bool) {
	if a.Cluster != nil && !a.Cluster.Status().Connected {
		c.Notes = append(c.Notes, "Redis is out of reach, so the other hosts learn of this only once it is back")
	}
	if a.Mirror == nil {
		c.Notes = append(c.Notes, "this is a dry run, so nothing is enforced")
	}
	kernelErr, diskErr := a.flush(onlyBans)
	if kernelErr != nil {
		c.Failures = append(c.Failures, "the change is recorded, but has not reached the kernel yet: "+kernelErr.Error())
	}
	if diskErr != nil {
		c.Failures = append(c.Failures, "the change is in force, but would not survive a restart: "+diskErr.Error())
	}
}

func (a *Admin) flush(onlyBans bool) (kernelErr, diskErr error) {
	saved := make(chan error)
	go func() { saved <- a.Saver.Sync() }()
	if a.Markers != nil {
		a.Markers.Sync()
	}
	switch {
	case a.Mirror == nil:
	case onlyBans:
		kernelErr = a.Mirror.SyncBans()
	default:
		kernelErr = a.Mirror.Sync()
	}
	return kernelErr, <-saved
}
