package limiter

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
)

// A Route is the limits on some requests.
type Route struct {
	Name string
	// Match is empty for the one route that takes what no other does.
	Match []Match
	// Zones all apply. A request that one refuses costs nothing in the others.
	Zones   []Zone
	Lockout *Lockout
	OnError OnError
	// Docs is an address that refusals name.
	Docs string
	// Handler serves the route in place of the wrapped handler, if it is set.
	Handler http.Handler
}

// OnError is what a route does while Redis is out of reach.
type OnError string

// The choices. The zero value is Local.
const (
	// Local counts on this host alone.
	Local OnError = "local"
	// Open lets requests through.
	Open OnError = "open"
	// Closed answers 503.
	Closed OnError = "closed"
)

// AsDryRun returns a copy that counts and reports, but limits nobody.
func (r Route) AsDryRun() Route {
	r.Zones = slices.Clone(r.Zones)
	for i := range r.Zones {
		r.Zones[i].DryRun = true
	}
	if r.Lockout != nil {
		r.Lockout = new(*r.Lockout)
		r.Lockout.DryRun = true
	}
	return r
}

// Validate reports why Configure would refuse the routes.
func Validate(routes []Route) error {
	var names []string
	owners := map[string]string{}
	for _, r := range routes {
		if r.Name == "" || slices.Contains(names, r.Name) {
			return fmt.Errorf("each route needs a name of its own, which %q is not", r.Name)
		}
		if err := r.validate(); err != nil {
			return fmt.Errorf("route %s: %w", r.Name, err)
		}
		for _, p := range r.patterns() {
			if other, taken := owners[p.text]; taken && other != r.Name {
				return fmt.Errorf("the routes %s and %s match the same requests: make one route with the zones of both", other, r.Name)
			}
			owners[p.text] = r.Name
		}
		names = append(names, r.Name)
	}
	return nil
}

func (r Route) validate() error {
	var errs []error
	for _, m := range r.Match {
		errs = append(errs, m.Validate())
	}
	for i, z := range r.Zones {
		if err := z.Validate(); err != nil {
			errs = append(errs, fmt.Errorf("zone %s: %w", z.Name, err))
		}
		if slices.ContainsFunc(r.Zones[:i], func(other Zone) bool { return other.Name == z.Name }) {
			errs = append(errs, fmt.Errorf("it has the zone %s twice", z.Name))
		}
	}
	if r.Lockout != nil {
		errs = append(errs, r.Lockout.validate())
	}
	if !slices.Contains([]OnError{"", Local, Open, Closed}, r.OnError) {
		errs = append(errs, fmt.Errorf("OnError %q is unknown", r.OnError))
	}
	return errors.Join(errs...)
}

// A guard is one step on the way to the handler. It refuses, or returns nil.
type guard func(*exchange) *refusal

// A route is a Route that is ready to run.
type route struct {
	Route
	// guards are passed by every client, and limits by all but the exempt.
	guards, limits []guard
	// zones is the part of limits that makes claims. Those on the address come first.
	zones []guard
	// outlasts is true if a client must not end its request early by hanging up.
	outlasts bool
	lockouts []*lockout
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

// A builder readies routes, and gathers the counts that they go on using.
type builder struct {
	*Limiter
	tables   map[string]*table
	lockouts map[string]*lockoutState
}

func (b builder) route(settings Route) *route {
	r := &route{Route: settings}
	for _, z := range r.Zones {
		if built := b.zone(z); built.key.ipAlone() {
			r.zones = slices.Insert(r.zones, 0, built.claim)
		} else {
			r.zones = append(r.zones, built.claim)
		}
		r.outlasts = r.outlasts || z.Connections > 0
		if size := z.rule().size; size > 0 && !z.DryRun && (r.size == 0 || size < r.size) {
			r.size = size
		}
	}
	if r.limits = slices.Clone(r.zones); r.Lockout != nil {
		r.outlasts = true
		for _, key := range r.Lockout.Keys {
			r.lockouts = append(r.lockouts, b.lockout(r, key))
		}
		r.limits = append(r.limits, checkLockouts)
	}
	return r
}

func (b builder) table(name string, kind kind) *table {
	key := name + ":" + kind.String()
	if b.tables[key] == nil {
		b.tables[key] = b.Limiter.tables[key]
	}
	if b.tables[key] == nil {
		b.tables[key] = newTable(name, b.options.Prefix+"limit:"+key+":")
	}
	return b.tables[key]
}
