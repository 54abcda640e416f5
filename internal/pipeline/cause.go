package pipeline

import (
	"bytes"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/parse"
	"github.com/edgeban/edgeban/internal/parse/nginxlog"
	"github.com/edgeban/edgeban/internal/parse/nginxlog/blame"
	"github.com/edgeban/edgeban/internal/source"
)

// A cause is what is known of why the current line was written. The zero value blames its client.
type cause struct {
	// excused is true of an answer by a shared zone or by edgeban's own proxy.
	excused bool
	// onlyWitness is true of a line that is no strike, but may confirm an error line.
	onlyWitness bool
	// doubtful is true while others seem to cause such refusals.
	doubtful bool
	// zone is that of an error line.
	zone blame.Zone
}

// Excuse takes an answer by edgeban's own proxy before it is sent, since nginx may log that where jails read.
// It does not wait for the pipeline.
func (p *Pipeline) Excuse(counted netip.Prefix, status int, now time.Time) {
	p.excuses.Add(client.IDOf(counted), status, now)
}

// readFirst names the logs that must be read to their ends before a batch is. nginx writes an error line before
// the refusal that it explains, and only that line says whether a shared zone refused.
func (p *Pipeline) readFirst(batch source.Batch) (patterns []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	isErrorLog := func(pattern string) bool { return slices.Contains(p.settings.Nginx.ErrorLogs, pattern) }
	if len(p.settings.Nginx.SharedZones) == 0 || slices.ContainsFunc(batch.Patterns, isErrorLog) {
		return nil
	}
	for _, status := range slices.Concat(nginxlog.UsualRefusals, p.settings.Nginx.RefusalStatuses) {
		if bytes.Contains(batch.Data, []byte(strconv.Itoa(status))) {
			return p.settings.Nginx.ErrorLogs
		}
	}
	return nil
}

// causeLocked is worked out once for a line, since that uses up excuses.
func (p *Pipeline) causeLocked(l *Log, now time.Time) cause {
	if l.causeLine == l.lines {
		return l.cause
	}
	l.causeLine = l.lines
	l.cause = cause{}
	switch l.event.Kind {
	case parse.Error:
		l.cause = p.errorCauseLocked(l, now)
	case parse.Access:
		l.cause = p.accessCauseLocked(l, now)
	}
	return l.cause
}

func (p *Pipeline) errorCauseLocked(l *Log, now time.Time) cause {
	name, refused := l.event.Nginx.Limit()
	if len(name) == 0 {
		return cause{}
	}
	c := cause{zone: blame.ZoneOf(name)}
	c.excused = slices.ContainsFunc(p.settings.Nginx.SharedZones, func(shared string) bool { return shared == string(name) })
	if !c.excused {
		p.newcomers.Name(c.zone, name)
	} else if addr, found := l.client(p.rules); found && refused {
		p.excuses.Add(p.keyOf(addr), blame.AnyRefusal, now)
	}
	return c
}

func (p *Pipeline) accessCauseLocked(l *Log, now time.Time) (c cause) {
	addr, found := l.client(p.rules)
	if !found {
		return c
	}
	key := p.keyOf(addr)
	status := l.event.Nginx.Status
	at := l.loggedAt(now)
	if l.mayForgeErrorLines() {
		p.excuses.Distrust(key, now)
	}
	overHTTP10 := l.event.Nginx.OverHTTP10()
	if !p.copies.Empty() {
		if isCopy, excused := p.copies.Take(key, status, overHTTP10, at); isCopy {
			return cause{excused: excused, onlyWitness: true}
		}
	}
	refusal := l.event.Nginx.IsRefusal(p.settings.Nginx.RefusalStatuses)
	c.excused = p.excuses.Take(key, status, at) || refusal && p.excuses.Take(key, blame.AnyRefusal, at)
	if overHTTP10 || l.settings.Copies > 1 {
		p.copies.Expect(key, status, l.settings.Copies, c.excused, at)
	}
	// The proxy's excuses for a backlog went with the process that made them.
	mayBeProxys := p.settings.HasProxy && p.options.Enforced && l.backlog && status == http.StatusTooManyRequests
	c.onlyWitness = mayBeProxys || slices.Contains(l.settings.SharedStatuses, status)
	if refusal && !c.excused && !c.onlyWitness {
		// In a log of refusals alone, every client's first line is one.
		p.newcomers.Refused(key, status, l.firstRequest && l.showsServed, l.event.Nginx.Path, at)
		c.doubtful = p.newcomers.SuspectsStatus(status)
	}
	return c
}

// doubtsLocked takes the zone of an error line that was confirmed.
func (p *Pipeline) doubtsLocked(key client.ID, zone blame.Zone) bool {
	if slices.Contains(p.addressZones, zone) {
		p.newcomers.Forget(key)
		return false
	}
	p.newcomers.RefusedBy(key, zone)
	return p.newcomers.SuspectsZone(zone)
}

func (p *Pipeline) keyOf(addr netip.Addr) client.ID { return client.IDOf(p.rules.Prefix(addr)) }

// noteRequest is called for every access line, so it finds the client only where that is not the logged address.
func (l *Log) noteRequest() {
	served := l.event.Nginx.Status < http.StatusBadRequest
	l.showsServed = l.showsServed || served
	address := l.event.Nginx.AddrText()
	if rules := l.pipeline.rules; len(rules.TrustedProxies) > 0 {
		addr, _ := l.client(rules)
		l.addrBytes = addr.As16()
		address = l.addrBytes[:]
	}
	at := l.event.Nginx.Time
	if at.IsZero() {
		at = l.loaded
	}
	if served {
		l.pipeline.newcomers.SeeServed(address, at)
		return
	}
	l.firstRequest = l.pipeline.newcomers.See(address, at)
}

// mayForgeErrorLines reports whether the request can have put lines of its own into the error log, where that could excuse it.
func (l *Log) mayForgeErrorLines() bool {
	if l.event.Nginx.Status < http.StatusBadRequest || len(l.pipeline.settings.Nginx.SharedZones) == 0 {
		return false
	}
	path, _, _ := bytes.Cut(l.event.Nginx.Target(), []byte("?"))
	return bytes.Contains(path, []byte("%0A")) || bytes.Contains(path, []byte("%0a"))
}

func (l *Log) loggedAt(now time.Time) time.Time {
	if l.event.Nginx.Time.IsZero() || l.event.Nginx.Time.After(now) {
		return now
	}
	return l.event.Nginx.Time
}
