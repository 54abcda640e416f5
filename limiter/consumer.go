package limiter

import (
	"net/http"
	"time"
)

// consumerHeader tells the handler whose key a request has. A client's own is removed.
const consumerHeader = "X-Consumer-Id"

// A Consumer is the owner of an API key.
type Consumer struct {
	Name string
	// Tier is nil if the key's tier is not known, and its requests then get 503.
	Tier *Tier
	// Secret is asked for only on routes that want signatures.
	Secret func() string
}

// A Tier limits each of its consumers, over all routes that want a key. Its parts may be left out.
type Tier struct {
	Rate  Rate `json:"rate"`
	Burst int  `json:"burst"`
	// Quota is the requests of a day, or of a month if Monthly, in UTC.
	Quota   int  `json:"quota"`
	Monthly bool `json:"monthly"`
}

// Validate reports why the tier cannot be used.
func (t Tier) Validate() error {
	if t.Rate == (Rate{}) && t.Burst == 0 {
		return nil
	}
	return t.zone().Validate()
}

func (t Tier) zone() Zone { return Zone{Name: "tier", Key: "global", Rate: t.Rate, Burst: t.Burst} }

// apiKeys is the guard of a route that wants a key.
type apiKeys struct {
	part
	rates, quotas *table
	dry           bool
}

func (b builder) apiKeys(r *route) *apiKeys {
	key, _ := r.APIKey.parse()
	return &apiKeys{key[0], b.table("(tier)", tokenBucket), b.table("(quota)", quota), r.DryRun}
}

// identify keeps nothing of a key that it does not know, so that random ones cannot fill a table.
func (k *apiKeys) identify(x *exchange) *refusal {
	key, refused := k.of(x)
	if refused != nil {
		return refused
	}
	if key == "" {
		// A browser's preflight cannot carry one, and must not get its user banned.
		preflight := x.Request.Method == http.MethodOptions && x.Request.Header.Get("Access-Control-Request-Method") != ""
		return &refusal{status: http.StatusUnauthorized, code: KeyRequired, message: "An API key is required, in the " + string(k.source) + " " + k.name + ".", earned: !preflight}
	}
	known := false
	if find := x.limiter.options.Consumer; find != nil {
		x.consumer, known = find(key)
	}
	if !known {
		return &refusal{status: http.StatusForbidden, code: KeyInvalid, message: "This API key is unknown or revoked.", earned: true}
	}
	for name := range x.Request.Header {
		if sameHeader(name, consumerHeader) {
			delete(x.Request.Header, name)
		}
	}
	x.Request.Header[consumerHeader] = []string{x.consumer.Name}
	return nil
}

func (k *apiKeys) claim(x *exchange) *refusal {
	l, tier := x.limiter, x.consumer.Tier
	if tier == nil {
		return unavailable()
	}
	c := claim{rule: tier.zone().rule(), table: k.rates, id: hash(x.consumer.Name), shared: l.redis != nil, dry: k.dry}
	if c.size > 0 {
		x.claims = append(x.claims, c)
	}
	if tier.Quota > 0 {
		until := tier.periodEnd(time.UnixMicro(l.now()))
		c.rule = rule{quota, int64(tier.Quota), until.UnixMicro()}
		c.table = k.quotas
		c.id = hash(x.consumer.Name, until.Format(time.DateOnly), map[bool]string{true: "month"}[tier.Monthly])
		if known := l.Usage(x.consumer.Name); known.Until.Equal(until) {
			c.floor = known.Requests
		}
		x.claims = append(x.claims, c)
	}
	return nil
}

func (t Tier) periodEnd(now time.Time) time.Time {
	year, month, day := now.UTC().Date()
	if t.Monthly {
		month += 1
		day = 0
	}
	return time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC)
}

// A Usage is how much of its quota a consumer is known here to have used. It is a floor under the count,
// which keeps that over a restart of this host or of Redis.
type Usage struct {
	Consumer string    `json:"consumer"`
	Until    time.Time `json:"until"`
	Requests int64     `json:"requests"`
}

// Usage has no requests if the consumer has made none in this period.
func (l *Limiter) Usage(consumer string) Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.usage[consumer]; l.now() < known.Until.UnixMicro() {
		return known
	}
	return Usage{Consumer: consumer}
}

// TakeUsage returns what has changed since the last call, for the caller to store.
func (l *Limiter) TakeUsage() (changed []Usage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for consumer := range l.usageChanged {
		changed = append(changed, l.usage[consumer])
	}
	clear(l.usageChanged)
	return changed
}

func (x *exchange) noteUsage(c *claim, passed bool) {
	l, used := x.limiter, c.size-c.remaining
	if !passed && c.wait == 0 {
		used--
	}
	x.quota = gauge{c.size, c.size - used, micros(c.reset)}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := Usage{x.consumer.Name, time.UnixMicro(c.span).UTC(), used}
	if known := l.usage[now.Consumer]; !known.Until.Equal(now.Until) || known.Requests < used {
		l.usage[now.Consumer], l.usageChanged[now.Consumer] = now, true
	}
}
