// Package findings counts what the WAF and the schemas have found, by route, rule and field. It keeps that in memory alone.
package findings

import (
	"cmp"
	"math/bits"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/edgeban/edgeban/internal/evict"
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/safetext"
)

const (
	// Past maxRows the rows with the fewest clients, and then matches, are forgotten. Clients can make up fields.
	maxRows = 5000
	// MaxClients is enough to tell a rule that hits everybody from one attacker.
	MaxClients = 10
)

// A Row is all findings of one kind.
type Row struct {
	Route string `json:"route"`
	guard.Finding
	// Of the Matches, so many requests were Refused, and so many would have been.
	Matches  uint64 `json:"matches"`
	Refused  uint64 `json:"refused"`
	Detected uint64 `json:"detected"`
	// Clients counts up to MaxClients.
	Clients    int        `json:"clients"`
	Last       time.Time  `json:"last"`
	LastClient netip.Addr `json:"last_client"`
	// LastPath is safe to print.
	LastPath string `json:"last_path"`

	clients []netip.Prefix
}

type key struct {
	route string
	guard.Finding
}

// A Table is safe for concurrent use. The zero one is empty.
type Table struct {
	mu        sync.Mutex
	rows      map[key]*Row
	forgotten int
}

// Add takes the findings of one request.
func (t *Table) Add(e route.Event, now time.Time) {
	path := safetext.Excerpt([]byte(e.Request.URL.Path))
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range e.Findings {
		row := t.rowLocked(e.Route, f)
		row.Matches++
		switch f.Outcome {
		case guard.Refused:
			row.Refused++
		case guard.Detected:
			row.Detected++
		}
		if len(row.clients) < MaxClients && !slices.Contains(row.clients, e.Client.Prefix) {
			row.clients = append(row.clients, e.Client.Prefix)
			row.Clients++
		}
		row.Last = now
		row.LastClient = e.Client.Addr
		row.LastPath = path
	}
}

func (t *Table) rowLocked(route string, f guard.Finding) *Row {
	f.Outcome = ""
	k := key{route, f}
	if row := t.rows[k]; row != nil {
		return row
	}
	if t.rows == nil {
		t.rows = map[key]*Row{}
	}
	if len(t.rows) >= maxRows {
		t.forgotten += evict.Tenth(t.rows, maxRows, func(r *Row) int { return 64*r.Clients + bits.Len64(r.Matches) })
	}
	t.rows[k] = &Row{Route: route, Finding: f}
	return t.rows[k]
}

// A Report has the rows with the most clients first, since those are the likeliest to be false alarms.
type Report struct {
	Rows []Row `json:"rows"`
	// Forgotten counts the rows for which there was no room.
	Forgotten int `json:"forgotten"`
}

// Report returns all rows.
func (t *Table) Report() Report {
	t.mu.Lock()
	report := Report{Forgotten: t.forgotten}
	for _, row := range t.rows {
		report.Rows = append(report.Rows, *row)
	}
	t.mu.Unlock()
	slices.SortFunc(report.Rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.Clients, a.Clients), cmp.Compare(b.Matches, a.Matches),
			cmp.Compare(a.Route, b.Route), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Message, b.Message))
	})
	return report
}
