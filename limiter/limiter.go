// Package limiter guards HTTP routes with rate limits and lockouts, as net/http middleware,
// and has the reverse proxy that puts it in front of another server.
//
// It counts in memory, or with a Redis client across hosts. Who a client is and whether it is
// banned, it is told; what it refuses, it reports.
package limiter

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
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
	// FailedLogin marks an answer with one of the route's failure statuses.
	FailedLogin bool
}

// A Limiter is safe for concurrent use.
type Limiter struct {
	options Options
	redis   *link // nil without Redis
	router  atomic.Pointer[router]
	// now is in Unix microseconds, and does not follow steps of the wall clock.
	now     func() int64
	started time.Time

	// mu guards all counts, so that the zones of a route are charged together or not at all.
	mu sync.Mutex
	state
	usage        map[string]Usage
	usageChanged map[string]bool
	// secret is what challenges are signed with.
	secret                       string
	verifierErr                  error
	secretRead, verifierFailedAt int64
}

// New returns a Limiter that has no routes until Configure.
func New(options Options) *Limiter {
	options.Prefix = "{" + cmp.Or(options.Prefix, "edgeban") + "}:" // one slot, so that one script may use many keys
	if options.Identify == nil {
		options.Identify = identifyPeer
	}
	if options.Clock == nil {
		options.Clock = time.Now
	}
	l := &Limiter{options: options, started: options.Clock(), usage: map[string]Usage{}, usageChanged: map[string]bool{}}
	began := time.Now()
	l.now = func() int64 { return l.started.UnixMicro() + time.Since(began).Microseconds() }
	for _, u := range options.Usage {
		l.usage[u.Consumer] = u
	}
	if options.Redis != nil {
		l.redis = &link{client: options.Redis, probeKey: options.Prefix + "probe"}
	}
	l.router.Store(&router{})
	return l
}

func identifyPeer(r *http.Request) Client {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // all peers of a Unix socket are one client
	addr := peer.Addr().Unmap()
	prefix, _ := addr.Prefix(min(addr.BitLen(), 64))
	return Client{Addr: addr, Prefix: prefix}
}

// Configure replaces the routes, or changes nothing if one is wrong. Zones and lockouts
// that keep their names keep their counts.
func (l *Limiter) Configure(routes []Route) error {
	if err := Validate(routes); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	b := newBuilder(l)
	l.router.Store(b.router(routes))
	l.state = b.state
	return nil
}

// Wrap guards next, which also gets the requests that match no route. If it is nil, those get 404.
func (l *Limiter) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := newExchange(l, w, r)
		defer x.finish()
		if refused := x.screen(next); refused != nil {
			x.refuse(refused)
			return
		}
		if x.vacate != nil {
			x.passedOn = time.Now()
		}
		x.Request = x.Request.WithContext(context.WithValue(x.Request.Context(), exchangeKey{}, x))
		x.route.handler(next).ServeHTTP(x, x.Request)
		x.conclude(http.StatusOK)
	})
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
	var status Status
	if l.redis != nil {
		status.Redis = l.redis.fault()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.tables {
		if t.crowded(l.now()) {
			status.Full = append(status.Full, t.name)
		}
	}
	for _, set := range l.keySets {
		if err := set.fault(); err != nil {
			status.Verifiers = append(status.Verifiers, err)
		}
	}
	if l.now()-l.verifierFailedAt < noticeTime.Microseconds() {
		status.Verifiers = append(status.Verifiers, l.verifierErr)
	}
	return status
}
