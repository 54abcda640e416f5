package daemon

import (
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/action"
	"github.com/edgeban/edgeban/internal/audit"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/store"
)

// This file has what comes before and after a ban by a jail of this host.

// screen asks the jail's ignorecommand, and then whether the client is a search engine.
func (d *daemon) screen(ban pipeline.Ban, decided func(spared bool)) (pending bool) {
	// The proxy's refusals are a client's own doing, whoever it is.
	checkCrawler := func() bool { return ban.FromLog && ban.Addr.IsValid() && d.crawlers.Check(ban.Addr, decided) }
	asked := d.actions.Ask(forActions(ban), func(spared bool) {
		if spared || !checkCrawler() {
			decided(spared)
		}
	})
	return asked || checkCrawler()
}

func (d *daemon) onBan(ban pipeline.Ban) {
	d.saver.AddEvidence(store.BanKey{Client: ban.Client, Jail: ban.Jail}, ban.Evidence)
	if d.cluster != nil {
		d.cluster.Share(ban.Record)
	}
	d.monitor.TimeDrop(ban)
	d.trail.AddRecords(audit.ByJail, ban.Route, ban.Record)
	if ban.InForce(clock.Now()) {
		d.act(forActions(ban))
	}
}

func (d *daemon) act(ban action.Ban) {
	if !d.DryRun {
		d.actions.OnBan(ban)
	}
}

func forActions(ban pipeline.Ban) action.Ban {
	return action.Ban{
		Client: ban.Client, Addr: ban.Addr, Jail: ban.Jail, At: ban.At, Until: ban.Until,
		Strikes: ban.Strikes, Offences: ban.Offences, Reason: ban.Reason, Lines: ban.Evidence, Captures: ban.Captures,
	}
}

// recallBans lets the jails for repeaters count on after a restart.
func (d *daemon) recallBans(now time.Time) {
	for _, j := range d.config().Enabled() {
		if !j.CountsBans {
			continue
		}
		events, _, _ := d.admin.BansSince(now.Add(-j.Policy.Window)) // a store that fails shows in status
		var bans []pipeline.PastBan
		for _, e := range events {
			if banned, err := client.ParsePrefix(e.Client); err == nil && e.Action == string(banner.Ban) && e.User == "" {
				bans = append(bans, pipeline.PastBan{Client: banned, Jail: e.Jail, At: e.At, Until: e.Until})
			}
		}
		d.pipeline.RecallBans(j.Name, bans, now)
	}
}
