package pipeline

import (
	"bytes"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/filter"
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
	p.excuses.Add(client.KeyOf(counted), status, now)
}

// ReadFirst names the logs that must be read to their ends before a batch is. nginx writes an error line before
// the refusal that it explains, and only that line says whether a shared zone refused.
func (p *Pipeline) ReadFirst(batch source.Batch) (patterns []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.nginx.SharedZones) == 0 || slices.ContainsFunc(batch.Patterns, func(pattern string) bool { return slices.Contains(p.nginx.ErrorLogs, pattern) }) {
		return nil
	}
	for _, status := range slices.Concat(filter.UsualRefusals, p.nginx.RefusalStatuses) {
		if bytes.Contains(batch.Data, []byte(strconv.Itoa(status))) {
			return p.nginx.ErrorLogs
		}
	}
	return nil
}

// causeLocked is worked out once for a line, since that uses up excuses.
func (p *Pipeline) causeLocked(s *Source, now time.Time) cause {
	if s.causeLine == s.lines {
		return s.cause
	}
	s.causeLine = s.lines
	s.cause = cause{}
	switch {
	case !s.parsed:
	case s.kind == nginxlog.Error:
		s.cause = p.errorCauseLocked(s, now)
	default:
		s.cause = p.accessCauseLocked(s, now)
	}
	return s.cause
}

func (p *Pipeline) errorCauseLocked(s *Source, now time.Time) cause {
	name, refused := s.line.Limit()
	if len(name) == 0 {
		return cause{}
	}
	c := cause{zone: blame.ZoneOf(name)}
	c.excused = slices.ContainsFunc(p.nginx.SharedZones, func(shared string) bool { return shared == string(name) })
	if !c.excused {
		p.newcomers.Name(c.zone, name)
	} else if addr, found := s.client(p.rules); found && refused {
		p.excuses.Add(p.keyOf(addr), blame.AnyRefusal, now)
	}
	return c
}

func (p *Pipeline) accessCauseLocked(s *Source, now time.Time) (c cause) {
	addr, found := s.client(p.rules)
	if !found {
		return c
	}
	key := p.keyOf(addr)
	status := s.line.Status
	at := s.loggedAt(now)
	if s.mayPlant() {
		p.excuses.Distrust(key, now)
	}
	overHTTP10 := s.line.OverHTTP10()
	if !p.copies.Empty() {
		if isCopy, excused := p.copies.Take(key, status, overHTTP10, at); isCopy {
			return cause{excused: excused, onlyWitness: true}
		}
	}
	refusal := filter.IsRefusal(&s.line, p.nginx.RefusalStatuses)
	c.excused = p.excuses.Take(key, status, at) || refusal && p.excuses.Take(key, blame.AnyRefusal, at)
	if overHTTP10 || s.settings.Copies > 1 {
		p.copies.Expect(key, status, s.settings.Copies, c.excused, at)
	}
	// The proxy's excuses for a backlog went with the process that made them.
	mayBeProxys := p.hasProxy && p.options.Enforced && s.backlog && status == http.StatusTooManyRequests
	c.onlyWitness = mayBeProxys || slices.Contains(s.settings.SharedStatuses, status)
	if refusal && !c.excused && !c.onlyWitness {
		// In a log of refusals alone, every client's first line is one.
		p.newcomers.Refused(key, status, s.firstRequest && s.showsServed, s.line.Path, at)
		c.doubtful = p.newcomers.SuspectsStatus(status)
	}
	return c
}

// doubtsLocked takes the zone of an error line that was confirmed.
func (p *Pipeline) doubtsLocked(key client.Key, zone blame.Zone) bool {
	if slices.Contains(p.addressZones, zone) {
		p.newcomers.Forget(key)
		return false
	}
	p.newcomers.RefusedBy(key, zone)
	return p.newcomers.SuspectsZone(zone)
}

func (p *Pipeline) keyOf(addr netip.Addr) client.Key { return client.KeyOf(p.rules.Prefix(addr)) }

// noteRequest is called for every access line, so it finds the client only where that is not the logged address.
func (s *Source) noteRequest() {
	s.showsServed = s.showsServed || s.line.Status < http.StatusBadRequest
	address := s.line.AddrText()
	if rules := s.pipeline.rules; len(rules.TrustedProxies) > 0 {
		addr, _ := s.client(rules)
		s.addrBytes = addr.As16()
		address = s.addrBytes[:]
	}
	at := s.line.Time
	if at.IsZero() {
		at = s.loaded
	}
	s.firstRequest = s.pipeline.newcomers.See(address, at)
}

// mayPlant reports whether the request can have put lines of its own into the error log, where that could excuse it.
func (s *Source) mayPlant() bool {
	if s.line.Status < http.StatusBadRequest || len(s.pipeline.nginx.SharedZones) == 0 {
		return false
	}
	path, _, _ := bytes.Cut(s.line.Target(), []byte("?"))
	return bytes.Contains(path, []byte("%0A")) || bytes.Contains(path, []byte("%0a"))
}

func (s *Source) loggedAt(now time.Time) time.Time {
	if s.line.Time.IsZero() || s.line.Time.After(now) {
		return now
	}
	return s.line.Time
}
