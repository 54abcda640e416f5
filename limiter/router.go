package limiter

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/limiter/pathmatch"
)

type router struct {
	routes   []*route
	entries  []entry // the narrowest first
	fallback *route
}

type entry struct {
	pattern
	route *route
}

func (b builder) router(routes []Route) *router {
	built := &router{}
	for _, settings := range routes {
		r := b.route(settings)
		if built.routes = append(built.routes, r); len(r.Match) == 0 {
			built.fallback = r
			continue
		}
		for _, p := range r.patterns() {
			built.entries = append(built.entries, entry{p, r})
		}
	}
	slices.SortStableFunc(built.entries, func(a, b entry) int { return cmp.Compare(b.rank, a.rank) })
	return built
}

var methodOverrides = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// find tries each way in which an application might read the request, and takes the most guarded
// route. If two readings lead to different guards, neither can be trusted to be the right one.
func (t *router) find(r *http.Request) (found *route, certain bool) {
	var buffer [256]byte
	target := []byte(cmp.Or(r.RequestURI, r.URL.RequestURI()))
	paths := append(make([][]byte, 0, 2), pathmatch.AppendNormal(buffer[:0], target))
	if strings.Contains(r.URL.Path, "..") {
		paths = append(paths, pathmatch.AppendUnresolved(nil, target))
	}
	methods := append(make([]string, 0, 2), r.Method)
	for _, header := range methodOverrides {
		methods = append(methods, r.Header[header]...)
	}
	if strings.Contains(r.URL.RawQuery, "_method=") || strings.Contains(r.URL.RawQuery, "%") {
		methods = append(methods, r.URL.Query()["_method"]...)
	}
	if len(methods) > len(methodOverrides)+2 {
		return unrouted, false
	}

	host := normalHost(r.Host)
	for _, method := range methods {
		for _, path := range paths {
			switch other := t.lookup(strings.TrimSpace(method), host, path); {
			case found == nil || other.weight() > found.weight():
				found = other
			case other != found && other.weight() == guarded:
				return found, false
			}
		}
	}
	return found, true
}

func (t *router) lookup(method, host string, path []byte) *route {
	for i := range t.entries {
		if e := &t.entries[i]; e.fits(method, host, path) {
			return e.route
		}
	}
	return cmp.Or(t.fallback, unrouted)
}

const (
	unknown = iota
	unguarded
	limitedByDefault
	guarded
)

func (r *route) weight() int {
	switch {
	case r == unrouted:
		return unknown
	case len(r.guards)+len(r.limits) == 0:
		return unguarded
	case len(r.guards)+len(r.Match) == 0:
		return limitedByDefault
	}
	return guarded
}
