// Package zone limits the rate, the connections and the bandwidth of each value of a key.
package zone

import (
	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
)

// A Zone holds the charges that it makes on each request, but for their IDs.
type Zone struct {
	Key     key.Key
	name    string
	dryRun  bool
	charges []counter.Charge
	pacer   *counter.Pacer
}

// New takes valid settings.
func New(env *guard.Env, settings Settings) *Zone {
	z := &Zone{Key: settings.Key.MustParse(), name: settings.Name, dryRun: settings.DryRun}
	chargeBy := func(rule counter.Rule) counter.Charge {
		shared := env.Redis != nil && !settings.Local
		return counter.Charge{Rule: rule, Table: env.Counts.Table(z.name, rule.Kind), Shared: shared, DryRun: z.dryRun}
	}
	if rule := settings.Rule(); rule.Size > 0 {
		rate := chargeBy(rule)
		if settings.Delay != nil {
			rate.DelayAfter = int64(min(*settings.Delay, settings.Burst)+1) * rule.Span
		}
		if rate.Shared {
			rate.Sync = settings.Sync
		}
		z.charges = append(z.charges, rate)
	}
	if settings.Connections > 0 {
		rule := counter.Rule{Kind: counter.Connections, Size: int64(settings.Connections), Span: counter.LeaseTime.Microseconds()}
		z.charges = append(z.charges, chargeBy(rule))
	}
	if settings.Bandwidth > 0 && !z.dryRun {
		z.pacer = &counter.Pacer{Charge: chargeBy(counter.Rule{Kind: counter.Pace, Size: 1}), BytesPerSecond: settings.Bandwidth}
		z.pacer.DelayAfter = z.pacer.TimeFor(settings.BandwidthAfter) + 1
	}
	return z
}

// Check is the zone's guard.
func (z *Zone) Check(r *guard.Request) *guard.Refusal { return z.charge(r, z.Key.IsAddress()) }

// CheckAnonymous applies the zone to requests without a valid token. A client is not to blame for a JWKS that is out of reach.
func (z *Zone) CheckAnonymous(r *guard.Request) *guard.Refusal {
	if r.TokenClaim != nil {
		return nil
	}
	return z.charge(r, z.Key.IsAddress() && !r.TokenUnverified)
}

func (z *Zone) charge(r *guard.Request, clientsOwn bool) *guard.Refusal {
	id, _, refused := z.Key.Of(r)
	if refused != nil && z.dryRun {
		r.DryRuns = append(r.DryRuns, z.name)
		return nil
	}
	for _, c := range z.charges {
		c.ID = id
		c.ClientsOwn = clientsOwn
		if !r.Bill.Has(func(other *counter.Charge) bool { return other.Table == c.Table }) {
			r.Bill.Add(c)
		}
	}
	if z.pacer != nil {
		pacer := *z.pacer
		pacer.ID = id
		r.Pacers = append(r.Pacers, pacer)
	}
	return refused
}
