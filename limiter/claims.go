package limiter

import (
	_ "embed"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// A claim is what a request asks of one key's allowance.
type claim struct {
	rule
	table *table
	id    id
	// patience is how far a token bucket may be in debt before requests are delayed. Zero never delays.
	patience int64
	// floor is the least that a quota has used.
	floor               int64
	shared, dry, earned bool

	verdict
	// charged is true once this host's own count holds the request, and asked once a verdict is in.
	charged, asked bool
}

// inMemory reports whether this host counts the claim even while Redis does. Connections are,
// so that a key which has used them all up here costs Redis nothing, and what holds once is, in case Redis is emptied.
func (c *claim) inMemory() bool { return !c.shared || c.kind == connections || c.kind == once }

func (c *claim) refuses() bool { return c.wait > 0 && !c.dry }

// settle charges all of the request's claims or none.
func (x *exchange) settle() *refusal {
	if len(x.claims) == 0 {
		return nil
	}
	x.holdsPlace = x.holdsPlace || x.has(func(c *claim) bool { return c.kind == connections && !c.dry })
	if x.chargeInMemory((*claim).inMemory) && x.has(func(c *claim) bool { return c.shared }) {
		switch err := x.chargeInRedis(); {
		case err == nil:
		case x.has(func(c *claim) bool { return c.kind == once || x.route.OnError == Closed && c.shared && !c.dry }):
			x.giveBack(everyClaim)
			return unavailable()
		case x.route.OnError != Open:
			x.chargeInMemory(func(c *claim) bool { return !c.inMemory() })
		}
	}
	if refused := x.refusalByClaims(); refused != nil {
		x.giveBack(everyClaim)
		return refused
	}
	return x.awaitTurn()
}

// settleAddress charges the zones on the address ahead of a costly check, which a client past them must not get.
func (x *exchange) settleAddress() *refusal {
	later := slices.Clone(x.claims[x.addressClaims:])
	x.claims = x.claims[:x.addressClaims]
	refused := x.settle()
	x.settled = x.claims
	x.claims = later
	x.addressClaims = 0
	return refused
}

func everyClaim(*claim) bool { return true }

func (x *exchange) has(such func(*claim) bool) bool {
	for i := range x.claims {
		if such(&x.claims[i]) {
			return true
		}
	}
	return false
}

// chargeInMemory reports whether the request may go on.
func (x *exchange) chargeInMemory(chosen func(*claim) bool) bool {
	l := x.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	x.recallRefusalsLocked(now)
	next := make([]count, 0, len(x.claimStore))
	for i := range x.claims {
		c, held := &x.claims[i], count{}
		if b := c.table.buckets[c.id]; b != nil {
			held = b.count
		}
		if chosen(c) && c.kind == once && !c.shared && held.n == 0 && c.table.full(now) {
			c.verdict = verdict{wait: 1, remaining: -1} // no room to remember it
			return false
		}
		held.n = max(held.n, c.floor)
		if chosen(c) && c.wait == 0 {
			held, c.verdict = c.take(held, now)
			c.asked = true
		}
		next = append(next, held)
	}
	passes := !x.has((*claim).refuses)
	for i := range x.claims {
		if c := &x.claims[i]; chosen(c) && (passes || c.wait > 0) {
			c.charged = c.wait == 0
			c.note(now).count = next[i]
		}
	}
	return passes
}

// note records in the claim's bucket how much its verdict makes it worth keeping.
func (c *claim) note(now int64) *bucket {
	b := c.table.bucket(c.id, now)
	switch {
	case c.kind == connections:
		b.worth = worthKept
	case c.kind == once && !c.shared:
		b.worth = worthUsed
	case c.wait > 0 || b.worth == worthRefused && now < b.expires:
		b.worth = worthRefused
	default:
		b.worth = uint8((worthRefused - 1) * (c.size - c.remaining) / c.size)
	}
	b.expires = max(b.expires, now+c.reset)
	return b
}

func (x *exchange) recallRefusalsLocked(now int64) {
	for i := range x.claims {
		c := &x.claims[i]
		if !c.shared {
			continue
		}
		if b := c.table.buckets[c.id]; b != nil && b.refusal != nil && b.refusal.rule == c.rule && now < b.refusal.until {
			c.verdict = verdict{wait: b.refusal.until - now, reset: b.refusal.reset - now}
			c.asked = true
		}
	}
}

func (x *exchange) giveBack(chosen func(*claim) bool) {
	if !x.has(func(c *claim) bool { return c.charged && chosen(c) }) {
		return
	}
	x.limiter.mu.Lock()
	defer x.limiter.mu.Unlock()
	for i := range x.claims {
		c := &x.claims[i]
		b := c.table.buckets[c.id]
		if !c.charged || !chosen(c) || b == nil {
			continue
		}
		b.count = c.giveBack(b.count)
		c.charged = false
		if c.kind == connections && b.n == 0 {
			delete(c.table.buckets, c.id)
		}
	}
}

var (
	//go:embed algorithms.lua
	algorithmsSource string
	algorithmsScript = redis.NewScript(algorithmsSource)
)

func (x *exchange) chargeInRedis() error {
	l := x.limiter
	var shared []*claim
	call := &call{script: algorithmsScript}
	for i := range x.claims {
		if c := &x.claims[i]; c.shared && c.wait == 0 {
			shared = append(shared, c)
			call.keys = append(call.keys, c.table.redisKey(c.id))
			call.args = append(call.args, int(c.kind), c.size, c.span, c.dry, x.wordFor(c))
		}
	}
	if len(shared) == 0 {
		return nil
	}
	reply, err := l.redis.do(call).Int64Slice()
	if err != nil {
		return err
	}
	if len(reply) != 3*len(shared) {
		return fmt.Errorf("%d numbers in answer to %d claims", len(reply), len(shared))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	for i, c := range shared {
		c.verdict = verdict{reply[3*i], reply[3*i+1], reply[3*i+2]}
		c.asked = true
		if c.wait > 0 && c.kind != connections {
			c.note(now).refusal = &knownRefusal{c.rule, now + c.wait, now + c.reset}
		}
	}
	if !x.has((*claim).refuses) {
		x.holdLeases(shared)
	}
	return nil
}

// refusalByClaims also sets the gauges.
func (x *exchange) refusalByClaims() *refusal {
	var tightest, refusing *claim
	earned, passed := false, !x.has((*claim).refuses)
	for i := range x.claims {
		c := &x.claims[i]
		if c.dry && c.wait > 0 {
			x.DryRuns = append(x.DryRuns, c.table.name)
		}
		if c.refuses() && (refusing == nil || c.wait > refusing.wait) {
			refusing = c
		}
		earned = earned || c.earned && c.refuses()
		switch {
		case c.asked && c.kind == quota:
			x.noteUsage(c, passed)
		case c.asked && !c.dry && c.kind <= connections && (tightest == nil || c.tighterThan(tightest)):
			tightest = c
		}
	}
	if tightest != nil {
		x.setGauge(tightest)
	}
	if refusing == nil {
		return nil
	}
	return x.refusalBy(refusing, earned)
}

// setGauge keeps that of a tighter claim which was settled early.
func (x *exchange) setGauge(c *claim) {
	if len(x.settled) == 0 || c.wait > 0 || c.remaining < x.gauge.remaining {
		x.gauge = gauge{c.size, c.remaining, micros(max(c.reset, c.wait))}
	}
}

func (x *exchange) refusalBy(c *claim, earned bool) *refusal {
	r := &refusal{status: http.StatusTooManyRequests, code: RateLimitExceeded, message: "Too many requests. Try again later.", wait: micros(c.wait), zone: c.table.name, earned: earned}
	switch {
	case c.kind == quota:
		r.code, r.message = QuotaExceeded, "The quota is used up."
	case c.kind != once:
	case c.remaining < 0:
		return unavailable()
	case c.table.name == signaturesTable:
		return &refusal{status: http.StatusUnauthorized, code: SignatureInvalid, message: "This signature has been used."}
	default:
		return x.challenge("The answer has been used. Answer this challenge instead.")
	}
	return r
}

func (c *claim) tighterThan(other *claim) bool {
	if c.wait != other.wait {
		return c.wait > other.wait
	}
	return c.remaining < other.remaining || c.remaining == other.remaining && c.reset > other.reset
}

func (x *exchange) awaitTurn() *refusal {
	var delay int64
	for i := range x.claims {
		if c := &x.claims[i]; c.patience > 0 && !c.dry {
			delay = max(delay, c.reset-c.patience)
		}
	}
	if delay > 0 && !x.sleep(micros(delay)) {
		return abandoned()
	}
	if delay > 0 && x.attempts != nil && !x.route.DryRun { // a lock may have begun meanwhile
		x.attempts = nil
		return checkLockouts(x)
	}
	return nil
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
