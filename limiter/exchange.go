package limiter

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// maxBody is the most of a body that is read for a key.
const maxBody = 64 << 10

// An exchange is one request on its way through. It stands in for the ResponseWriter, to see the status.
type exchange struct {
	http.ResponseWriter
	Event
	limiter *Limiter
	route   *route
	// plain is true if the request spells its route in the ordinary way, and alsoDefault if it can be read
	// as one for the default route too.
	plain, alsoDefault bool
	// answered is called once the status is known.
	answered func()

	claims     []claim
	claimStore [3]claim
	// The first addressClaims claims are on the address alone. They move to settled if they are charged early.
	addressClaims int
	settled       []claim
	attempts      []attempt
	gauge         gauge
	lease         string
	releases      []func()
	pacers        []pacer
	// holdsPlace is true if a zone counts the request's connection.
	holdsPlace bool

	consumer Consumer
	quota    gauge
	token    claimSet
	// unverified is true if the request may be anonymous only because the JWKS is out of reach.
	unverified bool
	// challenge sets a new one, and grant is the cookie that an answer has earned.
	challenge func(message string) *refusal
	grant     *http.Cookie
	// vacate gives up a place that a governor holds.
	vacate   func()
	passedOn time.Time

	body        []byte
	bodyRead    bool
	bodyRefusal *refusal
}

type exchangeKey struct{}

func newExchange(l *Limiter, w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{ResponseWriter: w, limiter: l}
	x.Request = r
	x.Client = l.options.Identify(r)
	x.claims = x.claimStore[:0]
	return x
}

// screen finds the route, and leads the request past its guards.
func (x *exchange) screen(wrapped http.Handler) *refusal {
	delete(x.Request.Header, consumerHeader)
	router := x.limiter.router.Load()
	certain := router.choose(x)
	x.Route = x.route.Name
	x.gauge = gauge{limit: x.route.size, remaining: x.route.size}
	switch {
	case x.Client.BannedFor > 0:
		return &refusal{status: http.StatusTooManyRequests, code: Banned, message: "This address is banned for now.", wait: x.Client.BannedFor}
	case !certain:
		return badRequest(AmbiguousRequest, "The path or method can be read in two ways.")
	case x.route.handler(wrapped) == nil:
		return &refusal{status: http.StatusNotFound, code: NoRoute, message: "No route matches this request."}
	}
	refused := x.passGuards(router.fallback)
	if refused == nil {
		return x.settle()
	}
	if !refused.earned && (refused.status < http.StatusTooManyRequests || refused.own) {
		// Its address pays all the same, or a flood of such requests would be free.
		x.claims = slices.DeleteFunc(x.claims, func(c claim) bool { return !c.earned })
		if byZone := x.settle(); byZone != nil {
			byZone.wait = max(byZone.wait, refused.wait)
			return byZone
		}
	}
	return refused
}

func (x *exchange) passGuards(fallback *route) *refusal {
	if x.Client.Exempt {
		return x.pass(x.route.credentials)
	}
	if refused := x.pass(x.route.addressZones); refused != nil {
		return refused
	}
	x.addressClaims = len(x.claims)
	stages := [3][]guard{x.route.credentials, nil, x.route.limits}
	if x.alsoDefault {
		stages[1] = fallback.zones
	}
	for _, guards := range stages {
		if refused := x.pass(guards); refused != nil {
			return refused
		}
	}
	return nil
}

func (x *exchange) pass(guards []guard) *refusal {
	for _, check := range guards {
		if refused := check(x); refused != nil {
			return refused
		}
	}
	return nil
}

func (x *exchange) refuse(r *refusal) {
	x.Code = r.code
	x.Zone = r.zone
	x.Earned = r.earned && !x.route.DryRun
	if r.status == http.StatusTooManyRequests {
		x.gauge.remaining = 0
		x.gauge.reset = max(x.gauge.reset, r.wait)
	}
	if r.task != nil && strings.Contains(x.Request.Header.Get("Accept"), "text/html") {
		r.task.writePage(x, x.Request)
	} else {
		r.write(x, x.route.Docs)
	}
}

// readBody keeps the body for the guards, and leaves it whole for the handler.
func (x *exchange) readBody() *refusal {
	r := x.Request
	if x.bodyRead || r.Body == nil || r.Body == http.NoBody {
		return x.bodyRefusal
	}
	var err error
	x.bodyRead = true
	if r.ContentLength <= maxBody {
		x.body, err = io.ReadAll(io.LimitReader(r.Body, maxBody+1))
		r.Body = readCloser{io.MultiReader(bytes.NewReader(x.body), r.Body), r.Body}
	}
	switch {
	case r.ContentLength > maxBody || len(x.body) > maxBody:
		x.bodyRefusal = &refusal{status: http.StatusRequestEntityTooLarge, code: BodyTooLarge, message: "The body is larger than 64 KiB."}
	case err != nil && r.Context().Err() != nil:
		x.bodyRefusal = abandoned()
	case err != nil:
		x.bodyRefusal = badRequest(MalformedRequest, "The body cannot be read.")
	}
	return x.bodyRefusal
}

type readCloser struct {
	io.Reader
	io.Closer
}

// sleep reports whether the client is still there.
func (x *exchange) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-x.Request.Context().Done():
		return false
	}
}

// finish is deferred, so it also runs when the handler panics.
func (x *exchange) finish() {
	x.leave()
	x.claims = append(x.claims, x.settled...)
	x.giveBack(func(c *claim) bool { return c.kind == connections })
	for _, release := range x.releases {
		release()
	}
}

func (x *exchange) leave() {
	if x.vacate != nil {
		x.vacate()
		x.vacate = nil
	}
}
