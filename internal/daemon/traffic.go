package daemon

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/edgeban/edgeban/internal/control"
	"github.com/edgeban/edgeban/internal/pipeline"
	"github.com/edgeban/edgeban/limiter"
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

func routeOf(e limiter.Event) string { return cmp.Or(e.Route, "(none)") }

func refusedByProxy(e limiter.Event) bool {
	return e.Code != "" && e.Status == http.StatusTooManyRequests
}

func (t *traffic) count(e limiter.Event) {
	c := t.of(routeOf(e))
	switch {
	case e.Code == "":
		c.allowed.Add(1)
	case refusedByProxy(e):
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

func (t *traffic) routes() []control.RouteStatus {
	routes := []control.RouteStatus{}
	for name, counts := range t.byRoute.Range {
		c := counts.(*routeCounts)
		routes = append(routes, control.RouteStatus{
			Name: name.(string), Allowed: c.allowed.Load(), Refused: c.refused.Load(), Denied: c.denied.Load(), Failed: c.failed.Load(), FailedLogins: c.failedLogins.Load(),
			Refusals: pipeline.Refusals{Unauthorized: c.unauthorized.Load(), Forbidden: c.forbidden.Load(), TooMany: c.tooMany.Load()},
		})
	}
	slices.SortFunc(routes, func(a, b control.RouteStatus) int { return cmp.Compare(a.Name, b.Name) })
	return routes
}
