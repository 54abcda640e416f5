package banner_test

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/edgeban/edgeban/banner"
)

var (
	start   = time.Unix(1_800_000_000, 0).UTC()
	clients = []netip.Prefix{
		netip.MustParsePrefix("203.0.113.1/32"), netip.MustParsePrefix("203.0.113.2/32"), netip.MustParsePrefix("203.0.113.0/24"),
		netip.MustParsePrefix("2001:db8::/64"), netip.MustParsePrefix("0.0.0.0/0"),
	}
)

type noGuard struct{}

func (noGuard) Protects(netip.Prefix) (string, bool) { return "", false }
func (noGuard) Prefixes() []netip.Prefix             { return nil }

func record(kind banner.Kind, client netip.Prefix, at time.Time, length time.Duration) banner.Record {
	r := banner.Record{Kind: kind, Client: client, At: at, Keep: at.Add(24 * time.Hour)}
	if kind != banner.Unban {
		r.Until = at.Add(length)
	}
	if kind == banner.Ban {
		r.Jail, r.Ports, r.Enforce = "a", banner.WebPorts, banner.Drop
	}
	return r
}

// randomRecords draws from few values, so that ties are common.
func randomRecords(random *rand.Rand) []banner.Record {
	records := make([]banner.Record, 1+random.IntN(25))
	for i := range records {
		kind := []banner.Kind{banner.Ban, banner.Ban, banner.Ban, banner.Unban, banner.Exemption}[random.IntN(5)]
		r := record(kind, clients[random.IntN(len(clients))], start.Add(time.Duration(random.IntN(6))*time.Second), time.Duration(1+random.IntN(3))*time.Hour)
		r.Node = string(rune('a' + random.IntN(3)))
		if kind == banner.Ban {
			r.Jail = string(rune('a' + random.IntN(2)))
			r.Rung = random.IntN(2)
			r.Offences = random.IntN(2)
		}
		records[i] = r
	}
	return records
}

func ledgerOf(t *testing.T, records []banner.Record) *banner.Ledger {
	t.Helper()
	ledger := banner.New(noGuard{})
	for _, r := range records {
		if _, err := ledger.Merge(r, start); err != nil || r.Validate() != nil {
			t.Fatal(err, r.Validate())
		}
	}
	return ledger
}

func TestLedgersGivenTheSameRecordsInAnyOrderEndEqual(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	asSet := cmpopts.SortSlices(func(a, b banner.Record) bool {
		name := func(r banner.Record) string {
			return r.Client.String() + string(r.Kind) + r.Jail + string(rune('0'+r.Rung))
		}
		return name(a) < name(b)
	})
	for round := range 1000 {
		records := randomRecords(random)
		want := slices.Collect(ledgerOf(t, records).Records())
		records = append(records, records[random.IntN(len(records)):]...)
		random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		if diff := cmp.Diff(want, slices.Collect(ledgerOf(t, records).Records()), asSet, cmpopts.EquateComparable(banner.Record{})); diff != "" {
			t.Fatalf("round %d:\n%s", round, diff)
		}
	}
}

// naiveBanned asks the whole history of records, each of which lasts beyond now.
func naiveBanned(history []banner.Record, addr netip.Addr) bool {
	banned := false
	for _, r := range history {
		voids := func(u banner.Record) bool {
			return u.Kind == banner.Unban && u.Client.Bits() <= r.Client.Bits() && u.Client.Overlaps(r.Client) && !u.At.Before(r.At)
		}
		if r.Client.Contains(addr) && r.Kind == banner.Exemption {
			return false
		}
		banned = banned || r.Client.Contains(addr) && r.Kind == banner.Ban && !slices.ContainsFunc(history, voids)
	}
	return banned
}

func TestStandingAgreesWithANaiveTwin(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for round := range 1000 {
		records := randomRecords(random)
		ledger := ledgerOf(t, records)
		for _, client := range clients {
			if got := ledger.Standing(client.Addr(), start.Add(time.Minute)).Banned(); got != naiveBanned(records, client.Addr()) {
				t.Fatalf("round %d: %s banned: %v, given %+v", round, client, got, records)
			}
		}
	}
}

func TestADecreeOverrulesAClockThatRunsAhead(t *testing.T) {
	early := record(banner.Ban, clients[0], start.Add(time.Hour), 100*time.Hour)
	early.Keep = early.Until
	ledger := ledgerOf(t, []banner.Record{early})
	unban, err := ledger.Decree(record(banner.Unban, clients[2], start, 0), start)
	if err != nil || ledger.Standing(clients[0].Addr(), start).Banned() || unban.Keep.Before(early.Keep) {
		t.Fatalf("the unban %+v (%v) does not outdo the ban", unban, err)
	}
	if _, err := ledger.Decree(record(banner.Ban, clients[0], start, time.Minute), start); err != nil || !ledger.Standing(clients[0].Addr(), start).Banned() {
		t.Fatal("a new ban does not outdo the unban", err)
	}
}

func TestAFeedFoldsChangesToOneClient(t *testing.T) {
	ledger := ledgerOf(t, nil)
	feed := ledger.Follow()
	for _, length := range []time.Duration{time.Minute, time.Hour} {
		if _, err := ledger.Decree(record(banner.Ban, clients[0], start, length), start); err != nil {
			t.Fatal(err)
		}
	}
	if changes := feed.Take(); len(changes) != 1 || changes[0].Before != nil || changes[0].After[0].Until.Sub(changes[0].After[0].At) != time.Hour {
		t.Fatalf("changes: %+v", changes)
	}
	ledger.Prune(start.Add(48 * time.Hour))
	if changes := feed.Take(); len(changes) != 1 || len(changes[0].After) != 0 {
		t.Fatalf("changes after pruning: %+v", changes)
	}
}

func TestParsePorts(t *testing.T) {
	for text, want := range map[string]banner.Ports{
		"http,https": banner.WebPorts, " HTTPS  80,": banner.WebPorts, "8000:8100 8050-8200 8201": "8000-8201", "All": banner.AllPorts, "0:65535": banner.AllPorts,
		"": "", "0": "", "65536": "", "90-80": "", "nosuch": "",
	} {
		if got, err := banner.ParsePorts(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestARestoredUnbanVoidsTheBansThatWereStoredBesideIt(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	ledger := banner.New(nil)
	for _, at := range []time.Time{now.Add(-time.Second), now.Add(time.Second)} {
		ledger.Restore(banner.Record{Kind: banner.Ban, Client: netip.MustParsePrefix("203.0.113.9/32"), At: at, Jail: at.String()}, now)
	}
	ledger.Restore(banner.Record{Kind: banner.Unban, Client: netip.MustParsePrefix("0.0.0.0/0"), At: now}, now)
	if left := slices.Collect(ledger.Records()); len(left) != 2 || !left[1].At.After(now) {
		t.Fatal(left)
	}
}
