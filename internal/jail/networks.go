package jail

import (
	"net/netip"
	"slices"
	"time"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/client"
	"github.com/edgeban/edgeban/internal/evict"
)

// Networks make a jail count and ban whole ones. The zero value counts each client by itself.
type Networks struct {
	// These are the lengths of their prefixes.
	IPv4, IPv6 int
	// MinAddresses is how many clients of a network must have strikes, so that one cannot get its neighbours banned.
	MinAddresses int
}

// CountsNetworks is true of count_by = network.
func (j *Settings) CountsNetworks() bool { return j.Networks != Networks{} }

// Unit is what the jail bans for the strikes of a client: the client, or its network.
func (j *Settings) Unit(counted netip.Prefix) netip.Prefix {
	if !j.CountsNetworks() {
		return counted
	}
	bits := j.Networks.IPv6
	if counted.Addr().Is4() {
		bits = j.Networks.IPv4
	}
	return netip.PrefixFrom(counted.Addr(), min(bits, counted.Bits())).Masked()
}

// unitOf is Unit for keys.
func (j *Settings) unitOf(key client.ID) client.ID {
	if !j.CountsNetworks() {
		return key
	}
	return client.IDOf(j.Unit(client.Single(key.Addr())))
}

// strikes are some of one client at one moment.
type strikes struct {
	client client.ID
	at     time.Time
	n      int
	// remote is true if another host saw them.
	remote bool
}

func (s strikes) addTo(d *detector.Detector[client.ID], unit client.ID) (_ detector.Verdict, earned bool) {
	if s.remote {
		return d.Hear(unit, s.at, s.n)
	}
	return d.Strike(unit, s.at, s.n)
}

// A network holds its strikes back for as long as they come from too few of its clients.
type network struct {
	// latest has the last strikes of each of the clients who struck last, the newest at the end.
	latest []strikes
	held   []strikes
}

func (n *network) endsBefore(t time.Time) bool {
	return !slices.ContainsFunc(n.latest, func(s strikes) bool { return s.at.After(t) })
}

func (j *Jail) addToNetwork(s strikes) (verdict detector.Verdict, earned bool) {
	unit, expired := j.unitOf(s.client), s.at.Add(-j.Policy.Window)
	n := j.network(unit, expired)
	n.latest = slices.DeleteFunc(n.latest, func(other strikes) bool { return other.client == s.client || !other.at.After(expired) })
	n.latest = append(n.latest[max(len(n.latest)+1-j.Networks.MinAddresses, 0):], s)
	n.held = append(n.held[max(len(n.held)+1-j.topStrikes(), 0):], s)
	if len(n.latest) < j.Networks.MinAddresses {
		return verdict, false
	}
	for _, held := range slices.Backward(n.held) { // the newest first, so that a ban begins now
		if next, crossed := held.addTo(j.counted, unit); crossed {
			verdict, earned = next, true
		}
	}
	n.held = n.held[:0]
	return verdict, earned
}

func (j *Jail) network(unit client.ID, expired time.Time) *network {
	if n := j.networks[unit]; n != nil {
		return n
	}
	if len(j.networks) >= maxNetworks {
		evict.Tenth(j.networks, maxNetworks, func(n *network) int {
			if n.endsBefore(expired) {
				return evict.Expired
			}
			return min(len(n.latest), 3)
		})
	}
	j.networks[unit] = &network{}
	return j.networks[unit]
}

// maxNetworks bounds those whose clients a jail remembers. Those with the fewest go first.
const maxNetworks = 100_000
