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
	"github.com/edgeban/edgeban/internal/config"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/nginxlog"
	"github.com/edgeban/edgeban/internal/safetext"
)

// Error lines are missed by their witness only once there are this many, for longer than a log buffer holds.
const (
	unconfirmedAlarm = 10
	unconfirmedWait  = 10 * time.Second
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
		if u := j.unconfirmed; u.current(now) && u.count >= unconfirmedAlarm && now.Sub(u.first) > unconfirmedWait {
			report(health.NoWitness, j.Name, fmt.Sprintf("[%s] has %d error lines that no access line confirms, so they are no strikes: "+
				"unless a client planted them, set witness to the access logs of those requests", j.Name, u.count))
		}
		if j.evicting.current(now) {
			report(health.TableFull, j.Name, fmt.Sprintf("[%s] counts its limit of %d clients, and forgets those furthest from a ban", j.Name, maxClients))
		}
	}
	if p.leaks.current(now) {
		report(health.BanLeak, "", "a ban is leaking: a banned client was served. Behind a CDN or load balancer a packet filter cannot stop it, "+
			"so use the gate; otherwise add the site's port to the jail. Without $request_time in the log, a download that the ban cut off looks the same. "+p.leaks.detail)
	}
	if p.full.current(now) {
		report(health.TableFull, "", p.full.detail+", so new clients are not banned: shorten bantime, or unban some")
	}
	return status
}

func (s *Source) reportProblems(report func(kind health.Kind, subject, message string), now time.Time) {
	switch {
	case s.unread:
		return
	case s.kind == nginxlog.Error && len(s.errorJails) == 0:
		report(health.LogMismatch, s.path, s.path+" is an error log, but only jails for access logs read it: leave it out of their logpath and witness, or give a jail with a failregex a witness")
	case s.kind == nginxlog.Access && len(s.accessJails)+len(s.witnessed) == 0:
		report(health.LogMismatch, s.path, s.path+" is an access log, but only jails for the error log read it: correct their logpath")
	// An error log also holds the lines of an application's stack traces, and no logformat would help.
	case s.kind != nginxlog.Error && (s.misfit >= misfitAlarm || s.kind == "" && s.misfit > 0):
		report(health.LogUnparsed, s.path, fmt.Sprintf("most lines of %s are not understood: %s. One of them: %s",
			s.path, nginxlog.Suggest(s.sample), safetext.Excerpt(s.sample)))
	}
	if s.noClient.current(now) {
		report(health.NoClient, s.path, fmt.Sprintf("%s shows %s where a client should be, so those lines are no strikes: "+
			"if it is a proxy, set up nginx's realip module (set_real_ip_from). For an access log it also does to log its header, "+
			"name it in logformat, and list the proxy in trusted_proxies. If it is a client of your own, add it to allow", s.path, s.noClient.detail))
	}
	if s.framing.current(now) {
		report(health.NoClient, s.path+" (pattern)", fmt.Sprintf("in %d lines of %s the failregex of [%s] found an address that is not the peer's, so they are no strikes: "+
			"tie the pattern to the start of the line, or list the peer in trusted_proxies if it is a proxy", s.framing.count, s.path, s.framing.detail))
	}
	if s.evasive.last.IsZero() {
		s.evasive.last = now
	}
	if s.evasive.current(now) {
		report(health.LogUnparsed, s.path+" (client text)", fmt.Sprintf("%d lines of %s were skipped, and so are no strikes, since client text made them %s", s.evasive.count, s.path, s.evasive.detail))
	}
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
	counts := make([]Count, len(p.jails))
	for i, j := range p.jails {
		standing := j.detector.Standing(key, now)
		c := Count{Jail: j.Name, Strikes: standing.Strikes, Window: config.FormatDuration(j.Policy.Window), Offences: standing.Offences, Ignored: j.ignores(addr)}
		for _, rung := range j.Policy.Ladder {
			if c.Needed = rung.Strikes; c.Needed > c.Strikes {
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
