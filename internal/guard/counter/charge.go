package counter

import "time"

// A Charge is what a request asks of one key's allowance.
type Charge struct {
	Rule
	Table *Table
	ID    ID
	// DelayAfter is how far a token bucket may be in debt before requests are delayed. Zero never delays.
	DelayAfter int64
	// Floor is the least that a quota has used.
	Floor int64
	// Shared ones are counted in Redis. A DryRun refuses nothing.
	Shared, DryRun bool
	// Sync has a shared rate judged on this host, and told to Redis within so long. Zero asks Redis each time.
	Sync time.Duration
	// ClientsOwn is true if nobody but this client can use the allowance up.
	ClientsOwn bool

	// Verdict holds once Judged is true.
	Verdict
	Judged bool
	// paidHere is true while this host's own count holds the request.
	paidHere bool
}

// Refuses reports whether the allowance is used up, and that is enforced.
func (c *Charge) Refuses() bool { return c.Wait > 0 && !c.DryRun }

// Unrecorded is true of a Once that was refused only because there is no room to remember it.
func (c *Charge) Unrecorded() bool { return c.Remaining < 0 }

// inMemory reports whether this host counts the charge even while Redis does. Connections are,
// so that a key which has used them all up here costs Redis nothing, and what holds once is, in case Redis is emptied.
func (c *Charge) inMemory() bool { return !c.asksRedis() || c.Kind == Connections || c.Kind == Once }

func (c *Charge) asksRedis() bool { return c.Shared && c.Sync == 0 }

// held is this host's count of the key.
func (c *Charge) held() (held count) {
	if b := c.Table.buckets[c.ID]; b != nil {
		held = b.count
	}
	held.n = max(held.n, c.Floor)
	return held
}

// record notes in the charge's bucket how much its verdict makes that worth keeping.
func (c *Charge) record(now int64) *bucket {
	b := c.Table.bucket(c.ID, now)
	switch {
	case c.Kind == Connections:
		b.rank = rankConnected
	case c.Kind == Once && !c.Shared:
		b.rank = rankUsed
	case c.Wait > 0 || b.rank == rankRefused && now < b.expires:
		b.rank = rankRefused
	default:
		b.rank = uint8((rankRefused - 1) * (c.Size - c.Remaining) / c.Size)
	}
	b.expires = max(b.expires, now+c.Reset)
	return b
}

// recallRefusal takes over what Redis has said of the key, for as long as that holds.
func (c *Charge) recallRefusal(now int64) {
	if !c.asksRedis() {
		return
	}
	if b := c.Table.buckets[c.ID]; b != nil && b.refusal != nil && b.refusal.rule == c.Rule && now < b.refusal.until {
		c.Verdict = Verdict{Wait: b.refusal.until - now, Reset: b.refusal.reset - now}
		c.Judged = true
	}
}
