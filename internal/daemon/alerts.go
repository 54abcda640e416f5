package daemon

import (
	"errors"
	"slices"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/flood"
	"github.com/edgeban/edgeban/internal/jail"
)

func (d *daemon) newWatcher(book alert.Book) *alert.Watcher {
	options := alert.Options{Node: d.settings.Load().Node, Sample: d.sample, Now: clock.Now, Book: book, Settings: func() alert.Settings {
		settings := d.settings.Load().Alerts
		if d.DryRun {
			settings.Receivers = nil // it may run beside the real daemon
		}
		return settings
	}}
	if d.cluster != nil {
		options.Board = d.cluster.Board()
	}
	return alert.New(options)
}

// recallBans gives the watcher its baseline back after a restart.
func (d *daemon) recallBans(records []banner.Record) {
	since := d.started.Add(-alert.Memory(d.settings.Load().Alerts))
	for _, r := range records {
		if r.At.After(since) {
			d.watch(r, false)
		}
	}
}

// watch counts a flood once, and leaves out bans by hand, since an imported list is no spike.
func (d *daemon) watch(r banner.Record, fresh bool) {
	if r.Kind != banner.Ban || r.Enforce == banner.Observe || r.Jail == jail.Manual {
		return
	}
	ban := flood.Ban{Client: r.Client, Jail: r.Jail, Reason: r.Reason, At: r.At, Until: r.Until}
	age := clock.Now().Sub(r.At)
	if d.floods.IsNew(ban) {
		d.watcher.CountBan(age)
		if fresh {
			d.metrics.bannedClients.Inc()
		}
	}
	if d.repeats(r) && d.repeatedFloods.IsNew(ban) {
		d.watcher.CountRepeater(r.Client, age)
	}
}

func (d *daemon) repeats(r banner.Record) bool {
	return r.Top && r.Offences >= d.settings.Load().Alerts.RepeatOffences
}

func (d *daemon) sample() alert.Sample {
	found := d.inspect(clock.Now())
	sample := alert.Sample{Problems: found.problems, Routes: map[string]alert.RouteSample{}}
	for _, r := range d.traffic.routes() {
		sample.Routes[r.Name] = alert.RouteSample{Requests: r.Allowed + r.Refused + r.Denied + r.Failed, Refused: r.Refused}
		sample.FailedLogins += r.FailedLogins
	}
	for _, j := range found.pipeline.Jails {
		if slices.Contains(d.settings.Load().Alerts.LoginJails, j.Name) {
			sample.FailedLogins += j.Strikes
		}
	}
	return sample
}

func (d *daemon) testAlert(user string, _ control.None) (outcome control.Outcome, _ error) {
	current := d.settings.Load()
	if len(current.Alerts.Receivers) == 0 {
		return outcome, errors.New("nobody receives alerts: set webhook_url, slack_url or alertmanager_url in [alerts], and reload")
	}
	outcome.Notes, outcome.Failures = alert.Test(current.Alerts, current.Node, user, clock.Now().UTC())
	return outcome, nil
}
