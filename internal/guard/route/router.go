// Package route finds a request's route, and leads it past that route's guards.
// Who a client is and whether it is banned, it is told; what it refuses, it reports.
package route

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/apikey"
	"github.com/edgeban/edgeban/internal/guard/challenge"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/keep"
	"github.com/edgeban/edgeban/internal/guard/lockout"
	"github.com/edgeban/edgeban/internal/guard/page"
	"github.com/edgeban/edgeban/internal/guard/redislink"
	"github.com/edgeban/edgeban/internal/guard/shed"
	"github.com/edgeban/edgeban/internal/guard/token"
)

// Options connect a Router to its surroundings. All may be left out.
type Options struct {
	// Redis shares counts between hosts. It must honour deadlines and never retry, which would count a request twice.
	Redis redis.Cmdable
	// Prefix begins each Redis key. The default is "edgeban".
	Prefix string
	// Identify says who sent a request. The default is guard.Peer.
	Identify func(*http.Request) guard.Client
	// Consumer finds the owner of an API key, and Usage is what consumers had used before a restart.
	Consumer func(key string) (_ apikey.Consumer, known bool)
	Usage    []apikey.Usage
	Lockouts lockout.Options
	// Clock dates tokens, signatures and challenges. The default is time.Now.
	Clock func() time.Time
	// ClockDrivesCounts makes counts and locks go by Clock too. Otherwise they follow no step of it.
	ClockDrivesCounts bool
	// Page is what browsers are shown. Configure asks for it.
	Page func() page.Settings
	// Rules judges each request of a client who is not banned, before its route does. The zones that it returns apply too.
	Rules func(*guard.Request) (zones []guard.Guard, _ *guard.Refusal)
	// Observe is told of each request just before its answer begins. It must not block.
	Observe func(Event)
}

// An Event is what became of one request.
type Event struct {
	Request *http.Request
	Client  guard.Client
	// Route is empty if none matched.
	Route  string
	Status int
	// Code is set if a guard or the proxy answered, and Zone if a zone made it.
	Code guard.Code
	Zone string
	// DryRuns names the zones that would have refused the request, were they not dry runs.
	DryRuns []string
	// Findings are those of the inspections, and Cause is a fault of this host that made it refuse.
	Findings []guard.Finding
	Cause    error
	// Earned marks a refusal that nobody but this client can have caused.
	Earned bool
	// FailedLogin marks an answer that the route's lockout takes for a failure.
	FailedLogin bool
	// AtGate marks an answer of the gate, which nginx passes on. Route then names the rule.
	AtGate bool
}

// A Router is safe for concurrent use.
type Router struct {
	// Keys knows what the owners of API keys have used.
	Keys *apikey.Store
	// Lockouts has the failures and locks of all routes.
	Lockouts *lockout.Store
	// Challenges has the secret that hosts share.
	Challenges *challenge.Store

	options Options
	env     *guard.Env
	// headerClock dates the X-RateLimit-Reset header.
	headerClock func() time.Time
	table       atomic.Pointer[table]

	configuring sync.Mutex
	// These outlive Configure.
	tokens   token.Store
	shedders keep.Map[*shed.Shedder]
}

// New returns a Router that has no routes until Configure.
func New(options Options) *Router {
	if options.Identify == nil {
		options.Identify = guard.Peer
	}
	if options.Clock == nil {
		options.Clock = time.Now
	}
	if options.Rules == nil {
		options.Rules = func(*guard.Request) ([]guard.Guard, *guard.Refusal) { return nil, nil }
	}
	if options.Page == nil {
		options.Page = func() page.Settings { return page.Settings{} }
	}
	env := &guard.Env{Clock: options.Clock, Started: options.Clock()}
	if options.Redis != nil {
		env.Redis = redislink.New(options.Redis, cmp.Or(options.Prefix, "edgeban"))
	}
	t := &Router{
		options: options, env: env, headerClock: time.Now,
		Keys: apikey.NewStore(env, options.Consumer, options.Usage), Lockouts: lockout.NewStore(env, options.Lockouts), Challenges: challenge.NewStore(env),
	}
	startMicros, began := env.Started.UnixMicro(), time.Now()
	countClock := func() int64 { return startMicros + time.Since(began).Microseconds() }
	if options.ClockDrivesCounts {
		countClock = func() int64 { return options.Clock().UnixMicro() }
		t.headerClock = options.Clock
	}
	env.Counts = counter.NewStore(env.Redis, countClock)
	t.table.Store(newTable(nil, &chain{}))
	return t
}

// Env is for guards outside of routes that are to share their counts. They must be made anew before each Configure.
func (t *Router) Env() *guard.Env { return t.env }

// Configure replaces the routes, or changes nothing if one is wrong. Zones and lockouts
// that keep their names keep their counts.
func (t *Router) Configure(routes []Settings) error {
	if err := Validate(routes); err != nil {
		return err
	}
	t.configuring.Lock()
	defer t.configuring.Unlock()
	var chains []*chain
	for _, settings := range routes {
		chains = append(chains, t.newChain(settings))
	}
	t.table.Store(newTable(chains, t.newChain(Settings{})))
	t.env.Counts.Prune()
	t.Lockouts.Prune()
	t.tokens.Prune()
	t.shedders.Prune()
	return nil
}

// Wrap guards next, which also gets the requests that match no route. If it is nil, those get 404.
func (t *Router) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if page.AsksForScript(request) {
			page.ServeScript(w, request)
			return
		}
		if method := guard.PreflightMethod(request); method != "" && t.table.Load().originsFor(method, request).AnswerPreflight(w, request) {
			return
		}
		x := &exchange{ResponseWriter: w, router: t}
		r := &x.request
		r.HTTP = request
		r.Writer = x
		r.ServesScript = true
		r.Client = t.options.Identify(request)
		r.Begin(t.env.Counts)
		defer r.End()
		handler, refused := x.check(next)
		if refused != nil {
			r.Refuse(refused)
			return
		}
		r.PassOn()
		x.serve(handler)
		x.beginAnswer(http.StatusOK)
	})
}

func (x *exchange) check(next http.Handler) (http.Handler, *guard.Refusal) {
	r := &x.request
	delete(r.HTTP.Header, guard.ConsumerHeader)
	routes := x.router.table.Load()
	// This comes before the choice of a route, which a form's _method decides.
	var unrestored *guard.Refusal
	if routes.challenges && r.Client.BannedFor <= 0 {
		unrestored = x.router.Challenges.RestoreForm(r)
	}
	chosen := routes.choose(r)
	r.Route = &chosen.chain.Route
	r.CanonicalPath = chosen.canonical
	r.AssumeLimit(chosen.chain.smallestZone)
	if chosen.chain.settings.Handler != nil {
		next = chosen.chain.settings.Handler
	}

	if refused := guard.NotBanned(r); refused != nil {
		refused.Wait = max(refused.Wait, chosen.chain.waitBesidesBan(r))
		return nil, refused
	}
	zones, refused := x.router.options.Rules(r)
	switch {
	case refused != nil:
		return nil, refused
	case unrestored != nil:
		return nil, unrestored
	case chosen.ambiguous:
		return nil, guard.BadRequest(guard.AmbiguousRequest, "The path or method can be read in two ways.")
	case next == nil:
		return nil, &guard.Refusal{Status: http.StatusNotFound, Code: guard.NoRoute, Message: "No route matches this request."}
	case chosen.alsoDefault:
		zones = slices.Concat(zones, routes.fallback.unconditionalZones)
	}
	if refused := chosen.chain.check(r, zones); refused != nil {
		return nil, refused
	}
	if refused := guard.Pass(r, chosen.chain.settings.Inspections); refused != nil || !chosen.alsoDefault {
		return next, refused
	}
	return next, guard.Pass(r, routes.fallback.settings.Inspections) // or a detour through /login/.. would get past them
}

// Status is what hinders a Router now.
type Status struct {
	// Redis is why Redis is not being asked, so that each route's OnError decides.
	Redis error
	// Full names the zones that have lately forgotten keys for lack of room.
	Full []string
	// Verifiers is why a JWKS or a provider of challenges has lately failed.
	Verifiers []error
	// Template is why the built-in page has lately stood in for another.
	Template error
}

// Status never waits for Redis.
func (t *Router) Status() Status {
	status := Status{Full: t.env.Counts.Full(), Verifiers: t.tokens.Failures()}
	if t.env.Redis != nil {
		status.Redis = t.env.Redis.Err()
	}
	if err := t.Challenges.Failure(); err != nil {
		status.Verifiers = append(status.Verifiers, err)
	}
	routes := t.table.Load()
	for _, c := range append([]*chain{routes.unrouted}, routes.chains...) {
		if c.Page.Template != nil {
			status.Template = cmp.Or(status.Template, c.Page.Template.Failure())
		}
	}
	return status
}

// Close stops asking Redis, which ends the only work that outlives a request for long.
func (t *Router) Close() {
	if t.env.Redis != nil {
		t.env.Counts.Settle()
		t.env.Redis.Close()
	}
}
