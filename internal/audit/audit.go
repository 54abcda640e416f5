// Package audit puts each decision in the history and in the daemon's log, whoever made it.
package audit

import (
	"log/slog"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/clock"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/store"
)

// An Origin is where a record was decided. It is a metric label.
type Origin string

// The origins.
const (
	ByJail     Origin = "local"
	ByOperator Origin = "manual"
	ByCluster  Origin = "cluster"
)

// MaxLogged is the largest batch whose records get a log line each.
const MaxLogged = 100

// A Trail is safe for concurrent use.
type Trail struct {
	Saver  *store.Saver
	Ledger *banner.Ledger
	Log    *slog.Logger
	DryRun bool
	// Count is given each record that is announced.
	Count func(banner.Record, Origin)
}

// AddRecords takes those that were news to the ledger. Only a jail of this host knows a route.
func (t *Trail) AddRecords(from Origin, route string, records ...banner.Record) {
	for _, r := range records {
		t.AddToHistory(r, route)
	}
	t.CountAndLog(from, records)
}

// AddToHistory is the first half of AddRecords: it puts a record in the history.
func (t *Trail) AddToHistory(r banner.Record, route string) {
	e := store.Event{At: r.At, Action: string(r.Kind), Client: client.Name(r.Client), Until: r.Until, Jail: r.Jail, Route: route, Node: r.Node, User: r.User, Reason: r.Reason}
	if r.Enforce == banner.Observe || r.Enforce == banner.Challenge {
		e.Action = string(r.Enforce)
	}
	t.Saver.AddEvents(e)
}

// CountAndLog is the second half: it counts and logs records.
func (t *Trail) CountAndLog(from Origin, records []banner.Record) {
	now := clock.Now()
	for _, r := range records {
		t.Count(r, from)
		if len(records) <= MaxLogged {
			t.Log.Info(t.headline(r, now), slog.GroupAttrs("", attributes(r)...))
		}
	}
	if len(records) > MaxLogged {
		t.Log.Info("took a batch of records, too many to log one by one", "count", len(records), "origin", from)
	}
}

func (t *Trail) headline(r banner.Record, now time.Time) string {
	_, spared := t.Ledger.Spared(r.Client, now)
	switch {
	case r.Kind == banner.Ban && spared:
		return "not enforced, since this host never bans that client"
	case r.Kind == banner.Unban:
		return "unbanned"
	case r.Kind == banner.Exemption:
		return "exempted"
	case !r.InForce(now):
		return "ban already over"
	case r.Enforce == banner.Observe || t.DryRun:
		return "would ban"
	case r.Enforce == banner.Challenge:
		return "challenged"
	}
	return "banned"
}

func attributes(r banner.Record) []slog.Attr {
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
