package route

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/key"
	"github.com/edgeban/edgeban/limiter/pathmatch"
)

// A table finds the route of a request.
type table struct {
	chains   []*chain
	entries  []entry // the narrowest first
	fallback *chain
	// unrouted stands for no route.
	unrouted *chain
	// challenges is true if some route does.
	challenges bool
}

type entry struct {
	pattern
	chain *chain
}

func newTable(chains []*chain, unrouted *chain) *table {
	t := &table{chains: chains, unrouted: unrouted}
	for _, c := range chains {
		t.challenges = t.challenges || c.settings.MayChallenge()
		if len(c.settings.Match) == 0 {
			t.fallback = c
			continue
		}
		for _, p := range c.settings.patterns() {
			t.entries = append(t.entries, entry{p, c})
		}
	}
	slices.SortStableFunc(t.entries, func(a, b entry) int { return narrowerFirst(a.pattern, b.pattern) })
	return t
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

// A choice is the route of a request.
type choice struct {
	chain *chain
	// ambiguous is true if two readings lead to different guards, so that neither can be trusted to be the right one.
	ambiguous bool
	// canonical is true if the request spells its route in the ordinary way, and alsoDefault if it can be read
	// as one for the default route too.
	canonical, alsoDefault bool
}

// choose tries each way in which an application might read the request, and takes the most guarded route.
func (t *table) choose(request *guard.Request) choice {
	var buffer [256]byte
	r := request.HTTP
	host := guard.NormalHost(r.Host)
	target := r.RequestURI
	if target == "" {
		target = r.URL.RequestURI()
	}
	paths := append(make([][]byte, 0, 3), pathmatch.AppendNormal(buffer[:0], []byte(target)))
	if strings.Contains(r.URL.Path, "..") {
		asBrowsersDo := new(url.URL).ResolveReference(r.URL).EscapedPath() // to which %2f and // part nothing
		paths = append(paths, pathmatch.AppendUnresolved(nil, []byte(target)), pathmatch.AppendNormal(nil, []byte(asBrowsersDo)))
	}
	methods := t.appendOverrides(append(make([]string, 0, 2), r.Method), request, host, paths[0])
	if len(methods) > maxMethods {
		return choice{chain: t.unrouted, ambiguous: true}
	}

	chosen := choice{chain: t.unrouted}
	oneReading := len(methods) == 1 && len(paths) == 1
	for _, method := range methods {
		for _, path := range paths {
			other, written := t.lookup(strings.TrimSpace(method), host, path)
			chosen.canonical = oneReading && (r.URL.Path == string(path) || r.URL.Path == written)
			chosen.alsoDefault = chosen.alsoDefault || other.strictness() == limitedByDefault
			if other != chosen.chain && other.strictness() == guarded && chosen.chain.strictness() == guarded {
				return choice{chain: chosen.chain, ambiguous: true}
			}
			if other.strictness() > chosen.chain.strictness() {
				chosen.chain = other
			}
		}
	}
	chosen.alsoDefault = chosen.alsoDefault && chosen.chain != t.fallback
	return chosen
}

func (t *table) appendOverrides(methods []string, request *guard.Request, host string, path []byte) []string {
	r := request.HTTP
	for _, header := range methodOverrides {
		methods = append(methods, r.Header[header]...)
	}
	if strings.Contains(r.URL.RawQuery, "method") || strings.Contains(r.URL.RawQuery, "%") {
		asked, _ := key.QueryValues(request, "_method") // what is malformed overrides nothing
		methods = append(methods, asked...)
	}
	takesTunnelled := func(e entry) bool { return slices.Contains(tunnelled, e.method) && e.fits(e.method, host, path) }
	if r.Method != http.MethodPost || !slices.ContainsFunc(t.entries, takesTunnelled) {
		return methods
	}
	asked, refused := key.FieldValues(request, "_method")
	unreadableForm := refused != nil && strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "form")
	if own, _ := t.lookup(r.Method, host, path); unreadableForm && own.strictness() < guarded {
		asked = tunnelled
	}
	return append(methods, asked...)
}

// lookup also returns the path as the route's match spells it.
func (t *table) lookup(method, host string, path []byte) (_ *chain, written string) {
	for i := range t.entries {
		if e := &t.entries[i]; e.fits(method, host, path) {
			return e.chain, e.written
		}
	}
	return cmp.Or(t.fallback, t.unrouted), ""
}

// originsFor is for a preflight, which asks about another method than its own.
func (t *table) originsFor(method string, r *http.Request) guard.Origins {
	c, _ := t.lookup(method, guard.NormalHost(r.Host), pathmatch.AppendNormal(nil, []byte(r.URL.RequestURI())))
	return c.Origins
}

// strictness ranks the routes that one request can be read as.
type strictness int

const (
	noRoute strictness = iota
	unguarded
	limitedByDefault
	guarded
)

func (c *chain) strictness() strictness {
	switch {
	case c.Name == "":
		return noRoute
	case len(c.addressZones)+len(c.credentials)+len(c.limits)+len(c.settings.Inspections) == 0:
		return unguarded
	case len(c.credentials)+len(c.settings.Match) == 0:
		return limitedByDefault
	}
	return guarded
}

// Find returns the index of the route that takes a request, or -1. The routes must be valid.
func Find(routes []Settings, method, host, path string) int {
	chains := make([]*chain, len(routes))
	for i, settings := range routes {
		chains[i] = &chain{settings: settings}
	}
	found, _ := newTable(chains, nil).lookup(method, guard.NormalHost(host), pathmatch.AppendNormal(nil, []byte(path)))
	return slices.Index(chains, found)
}
