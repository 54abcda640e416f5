package jail

import (
	"net/netip"
	"sync"
	"time"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/duration"
	"github.com/edgeban/edgeban/internal/fairlock"
)

// Status counts the strikes of one jail, and the clients in its table.
type Status struct {
	Name    string             `json:"name"`
	Enforce banner.Enforcement `json:"enforce"`
	Strikes uint64             `json:"strikes"`
	Clients int                `json:"clients"`
	// Timeouts counts the lines that its filter gave up on.
	Timeouts uint64 `json:"timeouts,omitempty"`
}

// Status is as of now.
func (j *Jail) Status() Status {
	return Status{Name: j.Name, Enforce: j.Enforce, Strikes: j.Strikes, Clients: j.counted.Len(), Timeouts: j.OutOfTime.Count}
}

// A Count is what one jail holds against a client.
type Count struct {
	Jail    string `json:"jail"`
	Strikes int    `json:"strikes"`
	// Needed is the strikes of the next rung, within Window.
	Needed   int    `json:"needed"`
	Window   string `json:"window"`
	Offences int    `json:"offences"`
	// Network is set if the strikes are those of the address's whole network.
	Network string `json:"network,omitempty"`
	// Ignored is true if the jail's ignoreip names the address.
	Ignored bool     `json:"ignored,omitempty"`
	Lines   []string `json:"lines,omitempty"`
}

// Count says how near an address, which is counted by key, is to a ban.
func (j *Jail) Count(key client.ID, addr netip.Addr, now time.Time) Count {
	standing := j.counted.Standing(j.unitOf(key), now)
	c := Count{Jail: j.Name, Strikes: standing.Strikes, Window: duration.Format(j.Policy.Window), Offences: standing.Offences, Ignored: j.Ignores(addr)}
	if j.CountsNetworks() {
		c.Network = j.Unit(client.Single(addr)).String()
	}
	for _, rung := range j.Policy.Ladder {
		c.Needed = rung.Strikes
		if c.Needed > c.Strikes {
			break
		}
	}
	if c.Strikes > 0 {
		lines := j.Evidence(key, now.Add(-j.Policy.Window))
		c.Lines = lines[max(len(lines)-c.Strikes, 0):]
	}
	return c
}

// Failing counts the clients that have strikes and no ban. Now and then it lets go of mu, which the caller holds.
func (j *Jail) Failing(now time.Time, mu *sync.Mutex) (clients int) {
	pause, counted := fairlock.Pauser(mu), j.counted
	counted.ForgetFunc(func(key client.ID) bool {
		pause()
		if standing := counted.Standing(key, now); standing.Strikes > 0 && standing.Until.IsZero() {
			clients++
		}
		return false
	})
	return clients
}
