package blame_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/parse/nginxlog/blame"
)

var start = time.Unix(1_800_000_000, 0)

func keyOf(i int) client.ID {
	return client.IDOf(netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}), 32))
}

func want(t *testing.T, what string, got, want bool) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v", what, got)
	}
}

func TestAnExcuseCoversOneLineOfItsClientAndStatus(t *testing.T) {
	var e blame.Excuses
	e.Add(keyOf(1), 429, start)
	want(t, "another client", e.Take(keyOf(2), 429, start), false)
	want(t, "another status", e.Take(keyOf(1), 403, start), false)
	want(t, "a line of a minute later", e.Take(keyOf(1), 429, start.Add(time.Minute)), false)
	want(t, "the line", e.Take(keyOf(1), 429, start), true)
	want(t, "a second line", e.Take(keyOf(1), 429, start), false)
}

func TestAClientWhoPlantsErrorLinesKeepsOnlyTheProxysExcuses(t *testing.T) {
	var e blame.Excuses
	e.Add(keyOf(1), blame.AnyRefusal, start)
	e.Add(keyOf(1), 429, start)
	e.Distrust(keyOf(1), start)
	want(t, "that of an error line", e.Take(keyOf(1), blame.AnyRefusal, start), false)
	want(t, "that of the proxy", e.Take(keyOf(1), 429, start), true)
	later := start.Add(11 * time.Minute)
	e.Sweep(later)
	e.Add(keyOf(1), blame.AnyRefusal, later)
	want(t, "that of an error line, much later", e.Take(keyOf(1), blame.AnyRefusal, later), true)
}

func TestOnlyTheLinesThatAreDueAreCopies(t *testing.T) {
	var c blame.Copies
	isCopy := func(overHTTP10 bool, after time.Duration) bool {
		taken, _ := c.Take(keyOf(1), 429, overHTTP10, start.Add(after))
		return taken
	}
	c.Expect(keyOf(1), 429, 3, false, start)
	want(t, "the second and third line", isCopy(false, 0) && isCopy(true, 0), true)
	want(t, "a fourth", isCopy(false, 0), false)

	c.Expect(keyOf(1), 429, 1, false, start)
	want(t, "another request in HTTP/1.0", isCopy(true, 0), false)
	want(t, "the outer server's line", isCopy(false, 0), true)
	c.Expect(keyOf(1), 429, 2, false, start)
	want(t, "a line of two minutes later", isCopy(false, 2*time.Minute), false)
	want(t, "nothing is kept", c.Empty(), true)
}

func TestNewcomersAreASignOnlyIfTheyAreManyAndActLikePeople(t *testing.T) {
	zone := blame.ZoneOf([]byte("all"))
	for _, c := range []struct {
		name                     string
		clients, requests, paths int
		first, confirmed, sign   bool
	}{
		{"many who ask once", blame.Many, 1, 1, true, false, true},
		{"too few", blame.Many - 1, 1, 1, true, false, false},
		{"clients who were served before", 100, 1, 1, false, false, false},
		{"flooders whose refusals are logged first", 100, 20, 1, true, true, false},
		{"browsers that load a page", blame.Many, 40, 40, true, true, true},
		{"scanners that no limit refused", 100, 40, 40, true, false, false},
	} {
		var n blame.Newcomers
		for i := range c.clients {
			for request := range c.requests {
				n.Refused(keyOf(i), 429, c.first && request == 0, func() []byte { return fmt.Append(nil, request%c.paths) }, start)
				if c.confirmed {
					n.RefusedBy(keyOf(i), zone)
				}
			}
		}
		want(t, c.name, n.SuspectsStatus(429), c.sign)
		want(t, c.name+", for the zone", n.SuspectsZone(zone), c.sign && c.confirmed)
		want(t, c.name+", for another status", n.SuspectsStatus(503), false)
		n.Sweep(start.Add(11 * time.Minute))
		want(t, c.name+", later", n.SuspectsAny(), false)
	}
}

func TestAnAddressIsNewAfterAnyAbsenceOfOverTenMinutes(t *testing.T) {
	for away := range 1000 {
		var n blame.Newcomers
		began := start.Add(time.Duration(away*37) * time.Minute)
		n.SeeServed([]byte("203.0.113.9"), began)
		for minute := 0; minute < away; minute += 30 {
			n.Sweep(began.Add(time.Duration(minute) * time.Minute))
		}
		if first := n.See([]byte("203.0.113.9"), began.Add(time.Duration(away)*time.Minute)); first != (away > 10) {
			t.Fatalf("after %d minutes it is new: %v", away, first)
		}
	}
}
