package counter

import (
	"slices"
	"time"
)

// forecastRule is how often one client's refusals may ask Redis for a forecast. What Redis says is recalled in between.
var forecastRule = Rule{Kind: TokenBucket, Size: 3, Span: time.Second.Microseconds()}

// Forecast is how long it is until all the bill's charges could be paid once more. It pays nothing.
func (b *Bill) Forecast(client ID) time.Duration {
	var longest int64
	var unknown []Charge
	for _, charges := range [...][]Charge{b.paidEarly, b.Charges, b.setAside} {
		for _, c := range charges {
			switch {
			case c.DryRun || c.Kind == Connections || c.Kind == Once:
			case c.Judged && (c.Wait > 0 || c.Remaining > 0):
				longest = max(longest, c.Wait)
			default:
				unknown = append(unknown, c)
			}
		}
	}
	if unknown != nil {
		longest = max(longest, b.store.lookAhead(unknown, client))
	}
	return Micros(longest)
}

func (s *Store) lookAhead(charges []Charge, client ID) (longest int64) {
	hasRedis := s.redis != nil && s.redis.Err() == nil
	s.mu.Lock()
	now := s.now()
	for i := range charges {
		c := &charges[i]
		c.recallRefusal(now)
		if !c.asksRedis() || !hasRedis {
			_, c.Verdict = s.tryLocked(c, now)
		}
	}
	s.mu.Unlock()

	needsRedis := hasRedis && slices.ContainsFunc(charges, func(c Charge) bool { return c.asksRedis() && c.Wait == 0 })
	if needsRedis && s.mayForecastFor(client) {
		trial := Bill{Charges: charges, store: s, onlyLooks: true}
		_ = trial.payInRedis() // a failure shows in the link's Err
	}
	for _, c := range charges {
		longest = max(longest, c.Wait)
	}
	return longest
}

func (s *Store) mayForecastFor(client ID) bool {
	var bill Bill
	bill.Open(s)
	bill.Add(Charge{Rule: forecastRule, Table: s.forecasts, ID: client})
	return bill.Pay(Local) == nil && !bill.Refused()
}
