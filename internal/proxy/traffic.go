package proxy

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/edgeban/edgeban/internal/guard/route"
	"github.com/edgeban/edgeban/internal/parse"
)

// traffic counts the proxy's requests, for status, metrics and alerts alike.
type traffic struct {
	byRoute sync.Map // of names to *routeCounts
}

type routeCounts struct {
	allowed, refused, denied, failed, failedLogins atomic.Uint64
	unauthorized, forbidden, tooMany               atomic.Uint64
}

func (t *traffic) of(route string) *routeCounts {
	counts, known := t.byRoute.Load(route)
	if !known {
		counts, _ = t.byRoute.LoadOrStore(route, &routeCounts{})
	}
	return counts.(*routeCounts)
}

// RouteName is that under which a request is counted.
func RouteName(e route.Event) string { return cmp.Or(e.Route, "(none)") }

// IsLimited reports whether a request got a 429 of the proxy's own.
func IsLimited(e route.Event) bool {
	return e.Code != "" && e.Status == http.StatusTooManyRequests
}

func (t *traffic) count(e route.Event) {
	c := t.of(RouteName(e))
	switch {
	case e.Code == "":
		c.allowed.Add(1)
	case IsLimited(e):
		c.refused.Add(1)
	case e.Status < http.StatusInternalServerError:
		c.denied.Add(1)
	default:
		c.failed.Add(1)
	}
	switch e.Status {
	case http.StatusUnauthorized:
		c.unauthorized.Add(1)
	case http.StatusForbidden:
		c.forbidden.Add(1)
	case http.StatusTooManyRequests:
		c.tooMany.Add(1)
	}
	if e.FailedLogin {
		c.failedLogins.Add(1)
	}
}

// A RouteStatus counts a route's requests since the start. Refused ones got a 429 of the proxy's own,
// denied ones any other 4xx of its own, and failed ones such a 5xx.
type RouteStatus struct {
	Name         string `json:"name"`
	Allowed      uint64 `json:"allowed"`
	Refused      uint64 `json:"refused"`
	Denied       uint64 `json:"denied"`
	Failed       uint64 `json:"failed"`
	FailedLogins uint64 `json:"failed_logins"`
	parse.Refusals
}

// Routes is in the order of their names.
func (p *Proxy) Routes() []RouteStatus {
	routes := []RouteStatus{}
	for name, counts := range p.traffic.byRoute.Range {
		c := counts.(*routeCounts)
		routes = append(routes, RouteStatus{
			Name: name.(string), Allowed: c.allowed.Load(), Refused: c.refused.Load(), Denied: c.denied.Load(), Failed: c.failed.Load(), FailedLogins: c.failedLogins.Load(),
			Refusals: parse.Refusals{Unauthorized: c.unauthorized.Load(), Forbidden: c.forbidden.Load(), TooMany: c.tooMany.Load()},
		})
	}
	slices.SortFunc(routes, func(a, b RouteStatus) int { return cmp.Compare(a.Name, b.Name) })
	return routes
}
