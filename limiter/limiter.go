// Package limiter guards HTTP routes with rate limits and lockouts, as net/http middleware,
// and has the reverse proxy that puts it in front of another server.
//
// It counts in memory, or with a Redis client across hosts. Who a client is and whether it is
// banned, it is told; what it refuses, it reports.
package limiter

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/guard/route"
)

// Options connect a Limiter to its surroundings. All may be left out.
type Options struct {
	// Redis shares counts between hosts. It must have ContextTimeoutEnabled, and MaxRetries -1,
	// since a retry would count a request twice. A client of Redis Cluster also needs MaxRedirects -1.
	Redis redis.Cmdable
	// Prefix begins each Redis key. The default is "edgeban".
	Prefix string
	// Identify says who sent a request. The default is the peer, and for IPv6 its /64.
	Identify func(*http.Request) Client
	// Consumer finds the owner of an API key.
	Consumer func(key string) (_ Consumer, known bool)
	// Usage is what TakeUsage returned before a restart.
	Usage []Usage
	// Clock is what tokens, signatures and challenges are dated by. The default is time.Now.
	Clock func() time.Time
	// ClockDrivesCounts makes the zones, quotas and locks in memory go by Clock too, so that a test need not wait
	// for them. Clock must then never go back. What Redis counts goes by Redis's own clock.
	ClockDrivesCounts bool
	// Observe is told of each request just before its answer begins. It must not block.
	Observe func(Event)
}

// A Client is who sent a request.
type Client struct {
	Addr netip.Addr
	// Prefix is what the key ip counts.
	Prefix netip.Prefix
	// Proxied is true if the peer is a proxy whose X-Forwarded-Proto can be believed.
	Proxied bool
	// Exempt clients are never limited.
	Exempt bool
	// BannedFor is how much longer every request is to be refused.
	BannedFor time.Duration
}

// An Event is what became of one request.
type Event struct {
	Request *http.Request
	Client  Client
	// Route is empty if none matched.
	Route  string
	Status int
	// Code is set if the limiter itself answered, and Zone if a zone made it.
	Code Code
	Zone string
	// DryRuns names the zones that would have refused the request, were they not dry runs.
	DryRuns []string
	// Earned marks a refusal that nobody but this client can have caused.
	Earned bool
	// FailedLogin marks an answer that the route's lockout takes for a failure.
	FailedLogin bool
}

// A Limiter is safe for concurrent use.
type Limiter struct{ router *route.Router }

// New returns a Limiter that has no routes until Configure.
func New(options Options) *Limiter { return &Limiter{router: route.New(options.internal())} }

// Configure replaces the routes, or changes nothing if one is wrong. Zones and lockouts
// that keep their names keep their counts.
func (l *Limiter) Configure(routes []Route) error {
	return l.router.Configure(each(routes, Route.internal))
}

// Wrap guards next, which also gets the requests that match no route. If it is nil, those get 404.
func (l *Limiter) Wrap(next http.Handler) http.Handler { return l.router.Wrap(next) }

// Unlock lifts the locks on one key, clears its failures and offences, and returns the routes
// on which it was locked. The values are those of the key's parts, with Client.Prefix for ip.
func (l *Limiter) Unlock(values ...string) (routes []string, err error) {
	lifted, err := l.router.Lockouts.Unlock(values...)
	return lockout.RoutesOf(lifted), err
}

// Usage has no requests if the consumer has made none in this period.
func (l *Limiter) Usage(consumer string) Usage { return Usage(l.router.Keys.Usage(consumer)) }

// TakeUsage returns what has changed since the last call, for the caller to store.
func (l *Limiter) TakeUsage() (changed []Usage) {
	return each(l.router.Keys.TakeUsage(), func(u apikey.Usage) Usage { return Usage(u) })
}

// Status is what hinders a Limiter now.
type Status struct {
	// Redis is why Redis is not being asked, so that each route's OnError decides.
	Redis error
	// Full names the zones that have lately forgotten keys for lack of room.
	Full []string
	// Verifiers is why a JWKS or a provider of challenges has lately failed.
	Verifiers []error
}

// Status never waits for Redis.
func (l *Limiter) Status() Status {
	status := l.router.Status()
	return Status{Redis: status.Redis, Full: status.Full, Verifiers: status.Verifiers}
}

// Close ends the goroutine that looks for a lost Redis, and leaves the Redis client open. A request that
// comes later is treated as while Redis is out of reach. Close may be called twice, and never fails.
func (l *Limiter) Close() error {
	l.router.Close()
	return nil
}
