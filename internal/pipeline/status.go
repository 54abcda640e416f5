package pipeline

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/jail"
	"github.com/edgeban/edgeban/internal/parse"
)

// Status is what a pipeline has seen since it began.
type Status struct {
	Logs     []LogStatus
	Jails    []jail.Status
	Leaks    uint64
	Problems []health.Problem
}

// A LogStatus counts the lines of one path. Lines includes those that were not understood.
type LogStatus struct {
	Path     string     `json:"path"`
	Kind     parse.Kind `json:"kind,omitempty"`
	Lines    uint64     `json:"lines"`
	Unparsed uint64     `json:"unparsed"`
	parse.Refusals
}

// Status reports the problems that there are now.
func (p *Pipeline) Status(now time.Time) Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	status := Status{Leaks: p.leaks.Count}
	report := func(kind health.Kind, subject, message string) {
		status.Problems = append(status.Problems, health.Problem{Kind: kind, Subject: subject, Message: message})
	}
	for _, path := range slices.Sorted(maps.Keys(p.logs)) {
		for l := p.logs[path]; l != nil; l = l.errors {
			status.Logs = append(status.Logs, LogStatus{l.name(), l.Kind(), l.lines, l.unparsed, l.refusals})
			l.reportProblems(report, now)
		}
	}
	for _, j := range p.jails {
		status.Jails = append(status.Jails, j.Status())
		p.reportUnconfirmedLocked(j, report, now)
		reportSlowFilter(j, report, now)
		if j.Evicting.Current(now) {
			report(health.TableFull, j.Name, fmt.Sprintf("[%s] counts its limit of %d clients, and forgets those furthest from a ban", j.Name, jail.MaxClients))
		}
	}
	p.reportHeldLocked(report, now)
	if p.leaks.Current(now) {
		report(health.BanLeak, "", "a ban is leaking: nginx answered a banned client. "+p.leaks.Detail)
	}
	if p.ledgerFull.Current(now) {
		report(health.TableFull, "", p.ledgerFull.Detail+", so new clients are not banned: shorten bantime, or unban some")
	}
	if p.droppedStrikes.Current(now) {
		report(health.TableFull, "requests", "the proxy or the gate refuses requests faster than they can be counted, so some are no strikes")
	}
	return status
}

// Counts says how near an address is to a ban in each jail.
func (p *Pipeline) Counts(addr netip.Addr, now time.Time) []jail.Count {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	key := client.IDOf(p.rules.Prefix(addr))
	p.refreshLocked(key)
	counts := make([]jail.Count, len(p.jails))
	for i, j := range p.jails {
		counts[i] = j.Count(key, addr, now)
	}
	return counts
}

// Failing counts the clients that have strikes in a jail, and no ban by it.
func (p *Pipeline) Failing(jailName string, now time.Time) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	if j := p.jailLocked(jailName); j != nil {
		return j.Failing(now, &p.mu)
	}
	return 0
}
