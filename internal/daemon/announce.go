package daemon

import (
	"log/slog"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/internal/store"
)

// An origin is where a record was decided. It is a metric label.
type origin string

const (
	byJail     origin = "local"
	byOperator origin = "manual"
	byCluster  origin = "cluster"
)

// maxLogged is the largest batch whose records get a log line each.
const maxLogged = 100

func (d *daemon) onBan(ban pipeline.Ban) {
	d.saver.AddEvidence(store.BanKey{Client: ban.Client, Jail: ban.Jail}, ban.Evidence)
	d.share(ban.Record)
	d.timeDrop(ban)
	d.announce(byJail, ban.Route, ban.Record)
}

// announce puts records that were news to the ledger in the history, and reports them. Only a jail of this host knows a route.
func (d *daemon) announce(from origin, route string, records ...banner.Record) {
	for _, r := range records {
		d.saver.AddEvents(eventOfRecord(r, route))
	}
	d.report(from, records)
}

// report counts and logs such records.
func (d *daemon) report(from origin, records []banner.Record) {
	now := clock.Now()
	for _, r := range records {
		d.watch(r, r.InForce(now))
		if r.Kind == banner.Ban && r.InForce(now) {
			d.metrics.countBan(r, from, d.repeats(r))
		}
		if len(records) <= maxLogged {
			d.Log.Info(d.headline(r, now), slog.GroupAttrs("", describe(r)...))
		}
	}
	if len(records) > maxLogged {
		d.Log.Info("took a batch of records, too many to log one by one", "count", len(records), "origin", from)
	}
}

func (d *daemon) headline(r banner.Record, now time.Time) string {
	_, spared := d.ledger.Spared(r.Client, now)
	switch {
	case r.Kind == banner.Ban && spared:
		return "not enforced, since this host never bans that client"
	case r.Kind == banner.Unban:
		return "unbanned"
	case r.Kind == banner.Exemption:
		return "exempted"
	case !r.InForce(now):
		return "ban already over"
	case r.Enforce == banner.Observe || d.DryRun:
		return "would ban"
	}
	return "banned"
}

func describe(r banner.Record) []slog.Attr {
	attrs := []slog.Attr{slog.String("client", client.Name(r.Client))}
	add := func(key, value string) {
		if value != "" {
			attrs = append(attrs, slog.String(key, value))
		}
	}
	add("jail", r.Jail)
	if r.Kind != banner.Unban {
		add("for", duration.Format(r.Until.Sub(r.At)))
	}
	add("node", r.Node)
	add("user", r.User)
	add("reason", r.Reason)
	return attrs
}
