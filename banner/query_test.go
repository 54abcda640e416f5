package banner_test

import (
	"testing"
	"time"

	"github.com/edgeban/edgeban/banner"
)

func banOn(ports banner.Ports, enforce banner.Enforcement, length time.Duration) banner.Record {
	ban := record(banner.Ban, clients[0], start, length)
	ban.Ports, ban.Enforce = ports, enforce
	return ban
}

func TestStandingOnCountsTheBansThatShareAPort(t *testing.T) {
	addr := clients[0].Addr()
	ledger := ledgerOf(t, []banner.Record{
		banOn(banner.WebPorts, banner.HTTP, time.Hour),
		banOn("22", banner.Drop, 2*time.Hour),
		banOn("8000-8100", banner.Drop, 3*time.Hour),
		banOn("25", banner.Observe, 4*time.Hour),
	})
	for ports, length := range map[banner.Ports]time.Duration{
		banner.WebPorts: time.Hour, "443": time.Hour, "22": 2 * time.Hour, "1-1024": 2 * time.Hour,
		"7000-8000": 3 * time.Hour, "21,8100": 3 * time.Hour, banner.AllPorts: 3 * time.Hour,
		"25": 0, "7999,8101": 0, "": 0,
	} {
		var want time.Time
		if length > 0 {
			want = start.Add(length)
		}
		if got := ledger.StandingOn(addr, ports, start).BannedUntil; !got.Equal(want) {
			t.Errorf("on %q: banned until %v, want %v", ports, got, want)
		}
	}

	later := start.Add(90 * time.Minute)
	if ledger.Standing(addr, later).Banned() || !ledger.StandingOn(addr, banner.AllPorts, later).Banned() {
		t.Error("once the ban on the web ports has ended, only the others should count")
	}
	merge(t, ledger, record(banner.Exemption, clients[2], start, 5*time.Hour))
	if got := ledger.StandingOn(addr, banner.AllPorts, later); got != (banner.Standing{Exempt: true}) {
		t.Errorf("under an exemption: %+v", got)
	}
}

func BenchmarkStanding(b *testing.B) {
	ledger := banner.New(noGuard{})
	ledger.Restore(record(banner.Ban, clients[0], start, time.Hour), start)
	for name, client := range map[string]int{"banned": 0, "unknown": 1} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				ledger.Standing(clients[client].Addr(), start)
			}
		})
	}
}
