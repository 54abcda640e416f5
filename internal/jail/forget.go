package jail

import (
	"maps"
	"sync"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/fairlock"
	"github.com/edgeban/edgeban/internal/filter"
	"github.com/edgeban/edgeban/internal/health"
	"github.com/edgeban/edgeban/internal/parse/nginxlog/witness"
	"github.com/edgeban/edgeban/internal/source"
)

// ForgetAll drops all that is held against any client.
func (j *Jail) ForgetAll() {
	j.counted = detector.New[client.ID](j.Policy, MaxClients)
	j.doubtful = detector.New[client.ID](j.Policy, MaxClients)
	j.Witness = &witness.Witness{}
	j.distinct = &filter.Distinct{}
	j.networks = map[client.ID]*network{}
	j.Evicting = health.Notice{}
	j.applySettings()
}

// Forget drops all that is held against one client, and so against its network too.
func (j *Jail) Forget(key client.ID) {
	j.counted.Forget(j.unitOf(key))
	delete(j.networks, j.unitOf(key))
	j.doubtful.Forget(key)
	j.Witness.Forget(key)
	j.distinct.Forget(key)
}

// ForgetFunc forgets every client for which match is true.
func (j *Jail) ForgetFunc(match func(client.ID) bool) {
	j.counted.ForgetFunc(match)
	maps.DeleteFunc(j.networks, func(unit client.ID, _ *network) bool { return match(unit) })
	j.doubtful.ForgetFunc(match)
	j.Witness.ForgetFunc(match)
	j.distinct.ForgetFunc(match)
}

// Sweep frees what not even a late line can need. Now and then it lets go of mu, which the caller holds.
func (j *Jail) Sweep(now time.Time, mu *sync.Mutex) {
	pause := fairlock.Pauser(mu)
	oldestLine := now.Add(-source.MaxDelay)
	j.counted.SweepPausing(oldestLine, pause)
	j.doubtful.SweepPausing(oldestLine, pause)
	j.distinct.Sweep(oldestLine, pause)
	maps.DeleteFunc(j.networks, func(_ client.ID, n *network) bool {
		pause()
		return n.endsBefore(oldestLine.Add(-j.Policy.Window))
	})
	fairlock.Yield(mu)
	j.Witness.Sweep(now)
}
