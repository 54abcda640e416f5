package daemon

import (
	"runtime/debug"
	"runtime/metrics"

	"github.com/edgeban/edgeban/internal/store"
)

// largeRemoval is the fewest clients whose memory is worth a collection of its own.
const largeRemoval = 50_000

const startGCPercent = 50

// A shrinker gives memory back after a large removal. The runtime would take many minutes, since a quiet daemon makes no garbage.
type shrinker struct {
	// mostClients is the ledger's largest size since memory was last given back.
	mostClients int
}

// shrink is called every few seconds. It goes on while that frees much, since followers take a removal a part at a time.
func (s *shrinker) shrink(clients int, saver *store.Saver) {
	s.mostClients = max(s.mostClients, clients)
	if s.mostClients-clients < max(largeRemoval, clients) || saver.IsBehind() {
		return
	}
	before := liveHeap()
	debug.FreeOSMemory()
	saver.ReleasePages()
	if liveHeap() > before-before/20 {
		s.mostClients = clients
	}
}

// liveHeap is what the last collection has found in use.
func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// collectSooner keeps the garbage of a start from doubling the memory of a large ledger.
func collectSooner() (restore func()) {
	usual := debug.SetGCPercent(startGCPercent)
	return func() { debug.SetGCPercent(usual) }
}
