package counter

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed prelude.lua
	preludeSource string
	//go:embed algorithms.lua
	algorithmsSource string
	algorithmsScript = redis.NewScript(preludeSource + algorithmsSource)
)

func (b *Bill) payInRedis() error {
	var shared []*Charge
	var keys []string
	var args []any
	for i := range b.Charges {
		if c := &b.Charges[i]; c.asksRedis() && c.Wait == 0 {
			shared = append(shared, c)
			keys = append(keys, c.Table.redisKey(c.ID))
			args = append(args, int(c.Kind), c.Size, c.Span, b.modeOf(c), b.lastArgument(c))
		}
	}
	if len(shared) == 0 {
		return nil
	}
	reply, err := b.store.redis.Run(algorithmsScript, keys, args...).Int64Slice()
	if err != nil {
		return err
	}
	if len(reply) != 3*len(shared) {
		return fmt.Errorf("%d numbers in answer to %d charges", len(reply), len(shared))
	}

	b.store.mu.Lock()
	defer b.store.mu.Unlock()
	now := b.store.now()
	for i, c := range shared {
		c.Verdict = Verdict{Wait: reply[3*i], Remaining: reply[3*i+1], Reset: reply[3*i+2]}
		c.Judged = true
		if c.Wait > 0 && c.Kind != Connections {
			c.record(now).refusal = &knownRefusal{rule: c.Rule, until: now + c.Wait, reset: now + c.Reset}
		}
	}
	if !b.Refused() {
		b.holdLeases(shared)
	}
	return nil
}

func (b *Bill) modeOf(c *Charge) string {
	switch {
	case b.onlyLooks:
		return "look"
	case c.DryRun:
		return "dry"
	}
	return "pay"
}

// lastArgument is the lease of a connection, or else the floor.
func (b *Bill) lastArgument(c *Charge) string {
	if c.Kind != Connections {
		return strconv.FormatInt(c.Floor, 10)
	}
	if b.lease == "" {
		b.lease = rand.Text()
	}
	return b.lease
}

// LeaseTime is how long the connections of a host that died still count on the others.
const LeaseTime = 30 * time.Second

// leaseScript takes a lease and its milliseconds, or 0 to end it.
var leaseScript = redis.NewScript(`
local time = redis.call('TIME')
for _, key in ipairs(KEYS) do
	if ARGV[2] == '0' then
		redis.call('ZREM', key, ARGV[1])
	else
		redis.call('ZADD', key, time[1] * 1000 + ARGV[2], ARGV[1])
		redis.call('PEXPIRE', key, ARGV[2])
	end
end
return 0`)

// holdLeases keeps the connections that Redis has granted until the bill is closed.
func (b *Bill) holdLeases(granted []*Charge) {
	var keys []string
	for _, c := range granted {
		if c.Kind == Connections && c.Wait == 0 {
			keys = append(keys, c.Table.redisKey(c.ID))
		}
	}
	if keys == nil {
		return
	}
	link, lease := b.store.redis, b.lease
	// A failure shows in the link's Err, and the lease then runs out.
	extend := func(by time.Duration) { link.Run(leaseScript, keys, lease, by.Milliseconds()) }
	held, release := context.WithCancel(context.Background())
	renewals := time.AfterFunc(LeaseTime/3, func() {
		for held.Err() == nil {
			extend(LeaseTime)
			select {
			case <-held.Done():
			case <-time.After(LeaseTime / 3):
			}
		}
		extend(0)
	})
	b.releases = append(b.releases, func() {
		release()
		if renewals.Stop() {
			extend(0)
		}
	})
}
