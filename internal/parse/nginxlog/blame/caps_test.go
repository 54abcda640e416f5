package blame

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/client"
)

func idOf(i int) (id client.ID) {
	binary.BigEndian.PutUint32(id[:], uint32(i))
	return id
}

func TestNewcomersAndPlantedZonesPastTheCapsHideNoSharedZone(t *testing.T) {
	var n Newcomers
	now := time.Unix(1_800_000_000, 0)
	shared := ZoneOf([]byte("all"))
	n.Name(shared, []byte("all"))
	for i := range 10 * maxNewcomers {
		n.Refused(idOf(i), 429, true, func() []byte { return nil }, now)
		n.RefusedBy(idOf(i), shared)
	}
	for i := range 10 * maxZoneNames {
		planted := fmt.Append(nil, i)
		n.Name(ZoneOf(planted), planted)
	}
	if len(n.refused) > maxNewcomers || len(n.names) > maxZoneNames || fmt.Sprint(n.SuspectZones()) != "[all]" {
		t.Errorf("%d newcomers and %d names are kept, and %q is suspected", len(n.refused), len(n.names), n.SuspectZones())
	}
}

func TestAddressesThatShareSlotsAreNeverTakenForNewcomers(t *testing.T) {
	var seen lastSeen
	now := time.Unix(1_800_000_000, 0)
	const visitors = 10 * addressSlots
	for i := range visitors {
		id := idOf(i)
		seen.note(id[:], now)
	}
	for i := range visitors {
		if id := idOf(i); seen.noteFirst(id[:], now.Add(time.Minute)) {
			t.Fatalf("visitor %d passes for a newcomer", i)
		}
	}
	if id := idOf(visitors); !seen.noteFirst(id[:], now.Add(time.Hour)) {
		t.Error("the slots are not free again after the rush")
	}
}

func BenchmarkPastTheCap(b *testing.B) {
	now := time.Unix(1_800_000_000, 0)
	for b.Loop() {
		var excuses Excuses
		var copies Copies
		for i := range 10 * maxClients {
			excuses.Add(idOf(i), 429, now)
			excuses.Distrust(idOf(i), now)
			copies.Expect(idOf(i), 429, 2, false, now)
		}
		largest := max(len(excuses.waiting), len(excuses.planters), len(copies.expected))
		if largest > maxClients || !excuses.Take(idOf(10*maxClients-1), 429, now) {
			b.Errorf("a table has %d clients, or the last one is not excused", largest)
		}
	}
}
