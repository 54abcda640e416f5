package guard

import (
	"slices"
	"time"

	"github.com/edgeban/edgeban/internal/guard/counter"
)

// payment is what a request keeps beside its bill.
type payment struct {
	// The first addressCharges charges are on the address alone.
	addressCharges int
	rate, quota    gauge
	noteQuota      func(used int64)
	singleUses     []singleUse
}

type singleUse struct {
	table  *counter.Table
	reused func() *Refusal
}

// ChargeOnce refuses the request with reused if it is not the first with that id within so long, on any host.
func (r *Request) ChargeOnce(env *Env, used *counter.Table, id counter.ID, life time.Duration, reused func() *Refusal) {
	rule := counter.Rule{Kind: counter.Once, Size: 1, Span: life.Microseconds()}
	r.Bill.Add(counter.Charge{Rule: rule, Table: used, ID: id, Shared: env.Redis != nil})
	r.singleUses = append(r.singleUses, singleUse{used, reused})
}

// ChargeQuota adds the request's one quota, and later tells note how much of that is used.
func (r *Request) ChargeQuota(c counter.Charge, note func(used int64)) {
	r.Bill.Add(c)
	r.noteQuota = note
}

// MarkAddressCharges says that the charges so far are on the address alone.
func (r *Request) MarkAddressCharges() { r.addressCharges = len(r.Bill.Charges) }

// PayAddressCharges comes ahead of a costly check, which a client past its limits must not get.
func (r *Request) PayAddressCharges() *Refusal {
	later := r.Bill.Postpone(r.addressCharges)
	refused := r.Pay()
	r.addressCharges = 0
	r.Bill.Resume(later)
	return refused
}

// PayOwnCharges is for a request that a guard has refused.
func (r *Request) PayOwnCharges() *Refusal {
	r.Bill.KeepClientsOwn()
	return r.Pay()
}

// Pay pays all of the request's charges or none, and waits for its turn.
func (r *Request) Pay() *Refusal {
	if len(r.Bill.Charges) == 0 {
		return nil
	}
	if r.Bill.Has(func(c *counter.Charge) bool { return c.Kind == counter.Connections && !c.DryRun }) {
		r.HoldsConnection = true
	}
	if r.Bill.Pay(r.Route.OnError) != nil {
		return CannotCheck()
	}
	if refused := r.readVerdicts(); refused != nil {
		return refused
	}
	delay := r.Bill.Delay()
	if delay <= 0 {
		return nil
	}
	if !r.Sleep(delay) {
		return TimedOut()
	}
	return Pass(r, r.afterDelay)
}

// NextWait is how long the charges so far would refuse the same request, were it sent again.
func (r *Request) NextWait() time.Duration { return r.Bill.Forecast(r.Client.Prefix.Addr().As16()) }

// KnownRefusal refuses a request that Redis is known to, without asking it.
func (r *Request) KnownRefusal() *Refusal {
	r.Bill.RecallRefusals()
	if !r.Bill.Refused() {
		return nil
	}
	return r.readVerdicts()
}

// readVerdicts sets the gauges, and refuses by the charge with the longest wait.
func (r *Request) readVerdicts() *Refusal {
	var tightest, refusing *counter.Charge
	isStrike := false
	for i := range r.Bill.Charges {
		c := &r.Bill.Charges[i]
		if c.DryRun && c.Wait > 0 {
			r.DryRuns = append(r.DryRuns, c.Table.Name)
		}
		if c.Refuses() && (refusing == nil || c.Wait > refusing.Wait) {
			refusing = c
		}
		isStrike = isStrike || c.ClientsOwn && c.Refuses()
		if c.Judged && c.Kind == counter.Quota {
			r.readQuota(c)
		}
		if showsInHeaders(c) && (tightest == nil || isTighter(c, tightest)) {
			tightest = c
		}
	}
	if tightest != nil {
		r.readRate(tightest)
	}
	if refusing == nil {
		return nil
	}
	return r.refusalBy(refusing, isStrike)
}

func showsInHeaders(c *counter.Charge) bool {
	return c.Judged && !c.DryRun && c.Kind <= counter.Connections
}

func isTighter(c, than *counter.Charge) bool {
	if c.Wait != than.Wait {
		return c.Wait > than.Wait
	}
	return c.Remaining < than.Remaining || c.Remaining == than.Remaining && c.Reset > than.Reset
}

// readRate keeps the gauge of a tighter charge that was paid early.
func (r *Request) readRate(c *counter.Charge) {
	if !r.Bill.PaidEarly() || c.Wait > 0 || c.Remaining < r.rate.remaining {
		r.rate = gauge{limit: c.Size, remaining: c.Remaining, reset: counter.Micros(max(c.Reset, c.Wait))}
	}
}

func (r *Request) readQuota(c *counter.Charge) {
	used := c.Size - c.Remaining
	if c.Wait == 0 && r.Bill.Refused() {
		used--
	}
	r.quota = gauge{limit: c.Size, remaining: c.Size - used, reset: counter.Micros(c.Reset)}
	r.noteQuota(used)
}

func (r *Request) refusalBy(c *counter.Charge, isStrike bool) *Refusal {
	if i := slices.IndexFunc(r.singleUses, func(s singleUse) bool { return s.table == c.Table }); i >= 0 {
		if c.Unrecorded() {
			return CannotCheck()
		}
		return r.singleUses[i].reused()
	}
	refused := TooManyRequests(counter.Micros(c.Wait))
	refused.Zone = c.Table.Name
	refused.IsStrike = isStrike
	if c.Kind == counter.Quota {
		refused.Code = QuotaExceeded
		refused.Message = "The quota is used up."
	}
	return refused
}
