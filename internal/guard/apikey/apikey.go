// Package apikey asks for an API key, holds its owner to a tier, and verifies signed requests.
package apikey

import (
	"maps"
	"net/http"
	"time"

	"github.com/edgeban/edgeban/internal/guard"
	"github.com/edgeban/edgeban/internal/guard/counter"
	"github.com/edgeban/edgeban/internal/guard/key"
)

// A Consumer is the owner of an API key.
type Consumer struct {
	Name string
	// Tier is nil if the key's tier is not known, and its requests then get 503.
	Tier *Tier
	// Secret is asked for only on routes that want signatures.
	Secret func() string
}

// Keys is the guard of a route that wants a key.
type Keys struct {
	store         *Store
	place         key.Part
	rates, quotas *counter.Table
	signatures    *signatures // nil unless requests must be signed
}

// New takes a valid place for the key, and for how long a signature holds, which is zero if none is asked for.
func (s *Store) New(place key.Spec, signedFor time.Duration) *Keys {
	counts := s.env.Counts
	k := &Keys{store: s, place: place.MustParse()[0], rates: counts.Table("(tier)", counter.TokenBucket), quotas: counts.Table("(quota)", counter.Quota)}
	if signedFor > 0 {
		k.signatures = &signatures{env: s.env, validity: signedFor, used: counts.Table("(signatures)", counter.Once)}
	}
	return k
}

// Check is the guard. A tier goes with its key, even to an exempt address.
func (k *Keys) Check(r *guard.Request) *guard.Refusal {
	consumer, refused := k.identify(r)
	if refused != nil {
		return refused
	}
	if consumer.Tier == nil {
		return guard.CannotCheck()
	}
	k.chargeRate(r, consumer)
	k.chargeQuota(r, consumer)
	if k.signatures == nil {
		return nil
	}
	return k.signatures.verify(r, consumer)
}

// identify keeps nothing of a key that it does not know, so that random ones cannot fill a table.
func (k *Keys) identify(r *guard.Request) (Consumer, *guard.Refusal) {
	text, refused := k.place.Of(r)
	if refused != nil {
		return Consumer{}, refused
	}
	header := r.HTTP.Header
	if text == "" {
		// A browser's preflight cannot carry one, and must not get its user banned.
		preflight := r.HTTP.Method == http.MethodOptions && header.Get("Access-Control-Request-Method") != ""
		message := "An API key is required, in the " + k.place.String() + "."
		return Consumer{}, &guard.Refusal{Status: http.StatusUnauthorized, Code: guard.KeyRequired, Message: message, IsStrike: !preflight}
	}
	consumer, known := k.store.find(text)
	if !known {
		return Consumer{}, &guard.Refusal{Status: http.StatusForbidden, Code: guard.KeyInvalid, Message: "This API key is unknown or revoked.", IsStrike: true}
	}
	maps.DeleteFunc(header, func(name string, _ []string) bool { return guard.SameHeader(name, guard.ConsumerHeader) })
	header[guard.ConsumerHeader] = []string{consumer.Name}
	r.Consumer = consumer.Name
	return consumer, nil
}

func (k *Keys) charge(r *guard.Request, rule counter.Rule, table *counter.Table, id counter.ID) counter.Charge {
	return counter.Charge{Rule: rule, Table: table, ID: id, Shared: k.store.env.Redis != nil, DryRun: r.Route.DryRun}
}

func (k *Keys) chargeRate(r *guard.Request, consumer Consumer) {
	if rule := consumer.Tier.zone().Rule(); rule.Size > 0 {
		r.Bill.Add(k.charge(r, rule, k.rates, counter.Hash(consumer.Name)))
	}
}

func (k *Keys) chargeQuota(r *guard.Request, consumer Consumer) {
	tier := consumer.Tier
	if tier.Quota <= 0 {
		return
	}
	until := tier.periodEnd(k.store.env.Counts.Now())
	period := ""
	if tier.Monthly {
		period = "month"
	}
	rule := counter.Rule{Kind: counter.Quota, Size: int64(tier.Quota), Span: until.UnixMicro()}
	c := k.charge(r, rule, k.quotas, counter.Hash(consumer.Name, until.Format(time.DateOnly), period))
	if known := k.store.Usage(consumer.Name); known.Until.Equal(until) {
		c.Floor = known.Requests
	}
	r.ChargeQuota(c, func(used int64) { k.store.note(Usage{Consumer: consumer.Name, Until: until, Requests: used}) })
}
