package limiter

import (
	"cmp"
	"net/http"
	"slices"
)

// A guard is one step on the way to the handler. It refuses, or returns nil.
type guard func(*exchange) *refusal

// A route is a Route that is ready to run. It has a guard only for what was asked for.
type route struct {
	Route
	// In this order, every client passes credentials, and all but the exempt the other two.
	addressZones, credentials, limits []guard
	// zones is those of them that are plain zones.
	zones    []guard
	lockouts []*lockout
	// outlasts is true if a client must not end its request early by hanging up.
	outlasts bool
	// size is that of the smallest zone, for answers that are given before any was asked.
	size int64
}

// unrouted stands for no route.
var unrouted = &route{}

func (r *route) handler(wrapped http.Handler) http.Handler {
	if r.Handler != nil {
		return r.Handler
	}
	return wrapped
}

// state is what outlives Configure, by name.
type state struct {
	tables    map[string]*table
	lockouts  map[string]*lockoutState
	keySets   map[string]*keySet
	governors map[string]*governor
}

// A builder readies routes, and gathers the state that they go on using.
type builder struct {
	*Limiter
	state
}

func newBuilder(l *Limiter) builder {
	return builder{l, state{map[string]*table{}, map[string]*lockoutState{}, map[string]*keySet{}, map[string]*governor{}}}
}

func (b builder) route(settings Route) *route {
	r := &route{Route: settings}
	if r.APIKey != "" {
		keys := b.apiKeys(r)
		r.credentials = append(r.credentials, keys.identify, keys.claim) // a tier goes with its key, even to an exempt address
	}
	if r.Signed > 0 {
		r.credentials = append(r.credentials, signatures{r.Signed, b.table(signaturesTable, once)}.verify)
	}
	if r.Token != nil {
		r.credentials = append(r.credentials, b.tokens(r.Token).verify)
	}
	b.addZones(r)
	if r.Lockout != nil {
		r.lockouts = b.lockoutsOf(r)
		r.limits = append(r.limits, checkLockouts)
		r.outlasts = true
	}
	if !r.DryRun && (r.Lockout != nil && r.Lockout.ChallengeAfter+r.Lockout.ChallengeAllAfter > 0 || r.Bots != nil && r.Bots.Challenged) {
		r.limits = append(r.limits, challenges{r.Challenge, b.table("(answers)", once)}.check)
	}
	if !r.DryRun && r.LatencyTarget > 0 {
		r.limits = append(r.limits, b.governor(r).admit)
		r.outlasts = true
	}
	return r
}

func (b builder) addZones(r *route) {
	only := func(applies func(*exchange) bool, z *zone) guard {
		return func(x *exchange) *refusal {
			if !applies(x) {
				return nil
			}
			return z.claim(x)
		}
	}
	for _, settings := range r.Zones {
		switch z := b.zone(settings, r); {
		case z.key.ipAlone():
			r.addressZones = append(r.addressZones, z.claim)
		case z.key.has(fromToken) && len(r.AnonymousZones) > 0:
			r.limits = append(r.limits, only(func(x *exchange) bool { return x.token != nil }, z))
		default:
			r.limits = append(r.limits, z.claim)
			r.zones = append(r.zones, z.claim)
		}
		if size := settings.rule().size; size > 0 && !settings.DryRun && !r.DryRun {
			r.size = min(size, cmp.Or(r.size, size))
		}
	}
	r.zones = slices.Concat(r.addressZones, r.zones)
	for _, settings := range r.AnonymousZones {
		claim := only(func(x *exchange) bool { return x.token == nil }, b.zone(settings, r))
		r.limits = append(r.limits, func(x *exchange) *refusal {
			before, refused := len(x.claims), claim(x)
			for i := before; x.unverified && i < len(x.claims); i++ {
				x.claims[i].earned = false
			}
			return refused
		})
	}
	if r.Bots != nil {
		for _, settings := range r.Bots.Zones {
			r.limits = append(r.limits, only(func(x *exchange) bool { return r.Bots.suspects(x.Request) }, b.zone(settings, r)))
		}
	}
}

func (b builder) table(name string, kind kind) *table {
	key := name + ":" + kind.String()
	b.tables[key] = cmp.Or(b.tables[key], b.Limiter.tables[key], newTable(name, b.options.Prefix+"limit:"+key+":"))
	return b.tables[key]
}
