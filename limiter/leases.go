package limiter

import (
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// leaseTime is how long the connections of a host that died still count on the others.
const leaseTime = 30 * time.Second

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

// wordFor is the last of a claim's arguments to the script.
func (x *exchange) wordFor(c *claim) string {
	if c.kind != connections {
		return strconv.FormatInt(c.floor, 10)
	}
	if x.lease == "" {
		x.lease = rand.Text()
	}
	return x.lease
}

// holdLeases keeps the connections that Redis has granted until the request ends.
func (x *exchange) holdLeases(granted []*claim) {
	var keys []string
	for _, c := range granted {
		if c.kind == connections && c.wait == 0 {
			keys = append(keys, c.table.redisKey(c.id))
		}
	}
	if keys == nil {
		return
	}
	link, lease := x.limiter.redis, x.lease
	// A failure shows in Status, and the lease then runs out.
	extend := func(by time.Duration) {
		link.do(&call{script: leaseScript, keys: keys, args: []any{lease, by.Milliseconds()}})
	}
	held, release := context.WithCancel(context.Background())
	renewals := time.AfterFunc(leaseTime/3, func() {
		for held.Err() == nil {
			extend(leaseTime)
			select {
			case <-held.Done():
			case <-time.After(leaseTime / 3):
			}
		}
		extend(0)
	})
	x.releases = append(x.releases, func() {
		release()
		if renewals.Stop() {
			extend(0)
		}
	})
}
