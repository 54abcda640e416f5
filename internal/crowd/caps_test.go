package crowd

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/edgeban/edgeban/internal/client"
)

func visitedBy(visitors int) (*Meter, time.Time) {
	now := time.Unix(1_800_000_000, 0)
	m := New(Saved{}, now)
	m.Configure(Settings{Floor: 500, Factor: 5, For: time.Minute, Shared: true})
	var id client.ID
	for i := range visitors {
		binary.BigEndian.PutUint32(id[:], uint32(i))
		m.See(id, now, now)
	}
	return m, now
}

func TestVisitorsWhoFindNoRoomToWaitForRedisStillCountHere(t *testing.T) {
	m, now := visitedBy(10 * maxUnshared)
	if len(m.unshared) != maxUnshared || m.window.total != 10*maxUnshared || !m.Judge(now) {
		t.Errorf("%d wait, and %d are counted", len(m.unshared), m.window.total)
	}
}

func BenchmarkPastTheCap(b *testing.B) {
	for b.Loop() {
		if m, now := visitedBy(10 * maxClients); m.window.total != maxClients || !m.Judge(now) {
			b.Errorf("%d are counted", m.window.total)
		}
	}
}
