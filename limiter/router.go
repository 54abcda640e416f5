package limiter

import (
	"cmp"
	"net/http"
	"net/url"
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
		built.routes = append(built.routes, r)
		if len(r.Match) == 0 {
			built.fallback = r
			continue
		}
		for _, p := range r.patterns() {
			built.entries = append(built.entries, entry{p, r})
		}
	}
	slices.SortStableFunc(built.entries, func(a, b entry) int { return narrowerFirst(a.pattern, b.pattern) })
	return built
}

// narrowerFirst puts *.blog.example before *.example, as nginx does.
func narrowerFirst(a, b pattern) int {
	return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(len(b.host), len(a.host)))
}

var (
	methodOverrides = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}
	// tunnelled are the methods that frameworks let a form ask for.
	tunnelled = []string{http.MethodPut, http.MethodPatch, http.MethodDelete}
)

const maxMethods = 8

// choose tries each way in which an application might read the request, and takes the most guarded route.
// It reports false if two readings lead to different guards, so that neither can be trusted to be the right one.
func (t *router) choose(x *exchange) (certain bool) {
	var buffer [256]byte
	r, host := x.Request, normalHost(x.Request.Host)
	target := r.RequestURI
	if target == "" {
		target = r.URL.RequestURI()
	}
	paths := append(make([][]byte, 0, 3), pathmatch.AppendNormal(buffer[:0], []byte(target)))
	if strings.Contains(r.URL.Path, "..") {
		asBrowsersDo := new(url.URL).ResolveReference(r.URL).EscapedPath() // to which %2f and // part nothing
		paths = append(paths, pathmatch.AppendUnresolved(nil, []byte(target)), pathmatch.AppendNormal(nil, []byte(asBrowsersDo)))
	}
	methods := t.appendOverrides(append(make([]string, 0, 2), r.Method), x, host, paths[0])
	x.route = unrouted
	if len(methods) > maxMethods {
		return false
	}
	for _, method := range methods {
		for _, path := range paths {
			other, written := t.lookup(strings.TrimSpace(method), host, path)
			x.plain = len(methods)+len(paths) == 2 && (r.URL.Path == string(path) || r.URL.Path == written)
			x.alsoDefault = x.alsoDefault || other.weight() == limitedByDefault
			if other != x.route && other.weight() == guarded && x.route.weight() == guarded {
				return false
			} else if other.weight() > x.route.weight() {
				x.route = other
			}
		}
	}
	x.alsoDefault = x.alsoDefault && x.route != t.fallback
	return true
}

func (t *router) appendOverrides(methods []string, x *exchange, host string, path []byte) []string {
	r := x.Request
	for _, header := range methodOverrides {
		methods = append(methods, r.Header[header]...)
	}
	if strings.Contains(r.URL.RawQuery, "method") || strings.Contains(r.URL.RawQuery, "%") {
		asked, _ := formValues(r.URL.RawQuery, "_method") // what is malformed overrides nothing
		methods = append(methods, asked...)
	}
	if r.Method != http.MethodPost || !slices.ContainsFunc(t.entries, func(e entry) bool { return slices.Contains(tunnelled, e.method) && e.fits(e.method, host, path) }) {
		return methods
	}
	asked, refused := x.fieldValues("_method")
	if own, _ := t.lookup(r.Method, host, path); refused != nil && own.weight() < guarded && strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "form") {
		asked = tunnelled
	}
	return append(methods, asked...)
}

// lookup also returns the path as the route's match spells it.
func (t *router) lookup(method, host string, path []byte) (_ *route, written string) {
	for i := range t.entries {
		if e := &t.entries[i]; e.fits(method, host, path) {
			return e.route, e.written
		}
	}
	return cmp.Or(t.fallback, unrouted), ""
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
	case len(r.addressZones)+len(r.credentials)+len(r.limits) == 0:
		return unguarded
	case len(r.credentials)+len(r.Match) == 0:
		return limitedByDefault
	}
	return guarded
}

// RouteFor returns the index of the route that takes a request, or -1. The routes must be valid.
func RouteFor(routes []Route, method, host, path string) int {
	host = normalHost(host)
	normal := pathmatch.AppendNormal(nil, []byte(path))
	found := slices.IndexFunc(routes, func(r Route) bool { return len(r.Match) == 0 })
	best := pattern{rank: -1}
	for i, r := range routes {
		for _, p := range r.patterns() {
			if len(r.Match) > 0 && narrowerFirst(p, best) < 0 && p.fits(method, host, normal) {
				found, best = i, p
			}
		}
	}
	return found
}
