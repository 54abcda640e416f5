package pipeline

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
)

// Status is what a pipeline has seen since it began.
type Status struct {
	Logs     []LogStatus
	Jails    []JailStatus
	Leaks    uint64
	Problems []health.Problem
}

// A LogStatus counts the lines of one path. Lines includes those that were not understood.
type LogStatus struct {
	Path     string        `json:"path"`
	Kind     nginxlog.Kind `json:"kind,omitempty"`
	Lines    uint64        `json:"lines"`
	Unparsed uint64        `json:"unparsed"`
	Refusals
}

// Refusals counts answers by their status.
type Refusals struct {
	Unauthorized uint64 `json:"status_401"`
	Forbidden    uint64 `json:"status_403"`
	TooMany      uint64 `json:"status_429"`
}

func (r *Refusals) count(status int) {
	switch status {
	case http.StatusUnauthorized:
		r.Unauthorized++
	case http.StatusForbidden:
		r.Forbidden++
	case http.StatusTooManyRequests:
		r.TooMany++
	}
}

// A JailStatus counts the strikes of one jail, and the clients that it holds something against.
type JailStatus struct {
	Name    string             `json:"name"`
	Enforce banner.Enforcement `json:"enforce"`
	Strikes uint64             `json:"strikes"`
	Clients int                `json:"clients"`
}

// Status reports the problems that there are now.
func (p *Pipeline) Status(now time.Time) Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	status := Status{Leaks: p.leaks.count}
	report := func(kind health.Kind, subject, message string) {
		status.Problems = append(status.Problems, health.Problem{Kind: kind, Subject: subject, Message: message})
	}
	for _, path := range slices.Sorted(maps.Keys(p.sources)) {
		s := p.sources[path]
		status.Logs = append(status.Logs, LogStatus{path, s.kind, s.lines, s.unparsed, s.refusals})
		s.reportProblems(report, now)
	}
	for _, j := range p.jails {
		status.Jails = append(status.Jails, JailStatus{j.Name, j.Enforce, j.strikes, j.detector.Len()})
		p.reportUnconfirmedLocked(j, report, now)
		if j.evicting.current(now) {
			report(health.TableFull, j.Name, fmt.Sprintf("[%s] counts its limit of %d clients, and forgets those furthest from a ban", j.Name, maxClients))
		}
	}
	p.reportHeldLocked(report, now)
	if p.leaks.current(now) {
		report(health.BanLeak, "", "a ban is leaking: nginx answered a banned client. "+p.leaks.detail)
	}
	if p.full.current(now) {
		report(health.TableFull, "", p.full.detail+", so new clients are not banned: shorten bantime, or unban some")
	}
	if p.overrun.current(now) {
		report(health.TableFull, "requests", "the proxy refuses requests faster than they can be counted, so some are no strikes")
	}
	return status
}

// A Count is what one jail holds against a client.
type Count struct {
	Jail    string `json:"jail"`
	Strikes int    `json:"strikes"`
	// Needed is the strikes of the next rung, within Window.
	Needed   int    `json:"needed"`
	Window   string `json:"window"`
	Offences int    `json:"offences"`
	// Ignored is true if the jail's ignoreip names the address.
	Ignored bool     `json:"ignored,omitempty"`
	Lines   []string `json:"lines,omitempty"`
}

// Counts says how near an address is to a ban in each jail.
func (p *Pipeline) Counts(addr netip.Addr, now time.Time) []Count {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.catchUpLocked()
	key := client.KeyOf(p.rules.Prefix(addr))
	p.refreshLocked(key)
	counts := make([]Count, len(p.jails))
	for i, j := range p.jails {
		standing := j.detector.Standing(key, now)
		c := Count{Jail: j.Name, Strikes: standing.Strikes, Window: duration.Format(j.Policy.Window), Offences: standing.Offences, Ignored: j.ignores(addr)}
		for _, rung := range j.Policy.Ladder {
			c.Needed = rung.Strikes
			if c.Needed > c.Strikes {
				break
			}
		}
		if lines := j.evidence.of(key, now.Add(-j.Policy.Window)); c.Strikes > 0 {
			c.Lines = lines[max(len(lines)-c.Strikes, 0):]
		}
		counts[i] = c
	}
	return counts
}
