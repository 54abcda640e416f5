package limiter

import (
	"net/http"
	"time"

	"github.com/edgeban/edgeban/internal/guard/route"
)

// A Route is the limits on some requests.
type Route struct {
	Name string
	// Match is empty for the one route that takes what no other does.
	Match []Match
	// Zones all apply. A request that one refuses costs nothing in the others.
	Zones   []Zone
	Lockout *Lockout
	// APIKey is where a request must have a key that Options.Consumer knows. Its tier then applies too.
	APIKey Key
	// Signed is for how long a request's signature holds. Zero asks for none.
	Signed time.Duration
	Token  *Token
	// AnonymousZones apply to requests without a valid token, in place of the zones that count by its claims.
	AnonymousZones []Zone
	Bots           *Bots
	Challenge      Challenge
	// LatencyTarget sheds requests while the handler takes longer to answer, or fails. Zero sheds none.
	LatencyTarget time.Duration
	// DryRun counts and reports, but limits nobody. Keys, signatures and tokens are still required.
	DryRun  bool
	OnError OnError
	// Docs is an address that refusals name.
	Docs string
	// Origins, such as https://app.example.com, are those whose scripts may send requests to the route and read its refusals.
	Origins []string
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

// Validate reports why Configure would refuse the routes.
func Validate(routes []Route) error { return route.Validate(each(routes, Route.internal)) }

// A Match names requests: "POST /login", "/api/*" or "GET HEAD shop.example/cart /basket".
// Methods and a host are optional, and hold for the paths after them. Where several fit, the
// longest path wins, then the one with a host, then the one with a method.
type Match string

// Validate reports why the match cannot be used.
func (m Match) Validate() error { return m.internal().Validate() }

// RouteFor returns the index of the route that takes a request, or -1. The routes must be valid.
func RouteFor(routes []Route, method, host, path string) int {
	return route.Find(each(routes, Route.internal), method, host, path)
}
