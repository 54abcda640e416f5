package banner

import (
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"
)

// A Standing is what the ledger says of one address at one moment.
type Standing struct {
	// Exempt is true under an exemption.
	Exempt bool
	// UnbannedAt is the latest unban that covers the address, or zero.
	UnbannedAt time.Time
	// BannedFrom and BannedUntil span the enforced bans in force on the ports that were asked about, or are zero.
	BannedFrom, BannedUntil time.Time
	// KnownSince is when this host learned of the first of those bans.
	KnownSince time.Time
	// Challenged is true under a ban that is enforced by Challenge. The times above leave those out.
	Challenged bool
}

// Banned reports whether the address must be refused on any of the ports that were asked about.
func (s Standing) Banned() bool { return !s.BannedUntil.IsZero() }

// Standing looks an address up for the web ports. It is cheap enough to call for every request.
func (l *Ledger) Standing(addr netip.Addr, at time.Time) Standing {
	return l.StandingOn(addr, WebPorts, at)
}

// StandingOn is Standing for the bans that cover at least one of ports. With AllPorts, every enforced ban counts.
func (l *Ledger) StandingOn(addr netip.Addr, ports Ports, at time.Time) Standing {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var s Standing
	if !tableOf(l).Contains(addr) {
		return s
	}
	host := netip.PrefixFrom(addr, addr.BitLen())
	for client, entries := range tableOf(l).Supernets(host) {
		for r := range entries.all(client) {
			s.add(&r, ports, at)
		}
	}
	if s.Banned() || s.Challenged {
		if _, protected := l.guard.Protects(host); protected || s.Exempt {
			return Standing{Exempt: s.Exempt, UnbannedAt: s.UnbannedAt}
		}
	}
	return s
}

func (s *Standing) add(r *Record, ports Ports, at time.Time) {
	switch {
	case r.Kind == Unban:
		if r.At.After(s.UnbannedAt) {
			s.UnbannedAt = r.At
		}
	case !at.Before(r.Until):
	case r.Kind == Exemption:
		s.Exempt = true
	case r.Enforce == Observe || !r.Ports.overlaps(ports):
	case r.Enforce == Challenge:
		s.Challenged = true
	default:
		if !s.Banned() || r.At.Before(s.BannedFrom) {
			s.BannedFrom = r.At
		}
		receivedAt := time.Unix(0, r.receivedAt)
		if !s.Banned() || receivedAt.Before(s.KnownSince) {
			s.KnownSince = receivedAt
		}
		if r.Until.After(s.BannedUntil) {
			s.BannedUntil = r.Until
		}
	}
}

// Spared reports whether all of client is safe from bans, by the guard or by an exemption, and why.
func (l *Ledger) Spared(client netip.Prefix, now time.Time) (reason string, spared bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if reason, protected := l.guard.Protects(client); protected {
		return reason, true
	}
	for around, entries := range tableOf(l).Supernets(client) {
		for r := range entries.all(around) {
			if r.Kind == Exemption && r.InForce(now) {
				return "exempt until " + r.Until.Format(time.RFC3339), true
			}
		}
	}
	return "", false
}

// Overlapping returns the records on client, on prefixes around it and on prefixes within it.
func (l *Ledger) Overlapping(client netip.Prefix) []Record {
	found := slices.DeleteFunc(l.Covering(client), func(r Record) bool { return r.Client == client })
	for _, records := range l.WalkWithin(client).borrowed() {
		found = append(found, records...)
	}
	return found
}

// Covering returns the records on client and on prefixes around it.
func (l *Ledger) Covering(client netip.Prefix) []Record {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.coveringLocked(client)
}

func (l *Ledger) coveringLocked(client netip.Prefix) (found []Record) {
	if !tableOf(l).Contains(client.Addr()) { // which is far quicker, and settles it for most
		return nil
	}
	for around, entries := range tableOf(l).Supernets(client) {
		found = entries.appendTo(found, around)
	}
	return found
}

// Size is the number of clients on whom the ledger holds a record.
func (l *Ledger) Size() int {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.clients.Size()
}

// Exemptions returns all that the ledger holds, ended ones too, without a walk over the bans.
func (l *Ledger) Exemptions() (found []Record) {
	l.mu.RLock()
	clients := slices.Collect(maps.Keys(l.exempted))
	l.mu.RUnlock()
	slices.SortFunc(clients, netip.Prefix.Compare)
	for _, client := range clients {
		l.mu.RLock()
		records := l.recordsLocked(client)
		l.mu.RUnlock()
		for _, r := range records {
			if r.Kind == Exemption {
				found = append(found, r)
			}
		}
	}
	return found
}

// Records yields every record, ordered by client. A change made meanwhile may or may not show.
func (l *Ledger) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for _, records := range l.Walk().borrowed() {
			for _, r := range records {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// Bans yields the bans in force on clients that are not spared, observed ones too, ordered by
// client. Of the rungs of one jail it yields the one that ends last.
func (l *Ledger) Bans(now time.Time) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for _, records := range l.Walk().borrowed() {
			for _, r := range records {
				if r.Kind != Ban || !r.InForce(now) || r.OutlastedBy(records) {
					continue
				}
				if _, spared := l.Spared(r.Client, now); !spared && !yield(r) {
					return
				}
			}
		}
	}
}
