package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/clock"
)

const (
	// hostMemory is how long a host that has gone is still listed.
	hostMemory = 24 * time.Hour
	// clockPrecision is the longest round trip from which the offset is taken, once there is one.
	clockPrecision = 500 * time.Millisecond
	// lostAfter is how long a host may be silent.
	lostAfter = 10 * heartbeatInterval
)

// A Host is a member as it last reported itself.
type Host struct {
	Node     string    `json:"node"`
	Version  string    `json:"version"`
	Instance string    `json:"instance"`
	Seen     time.Time `json:"last_contact"`
	// Offset is how many seconds its clock is ahead of Redis's.
	Offset float64 `json:"clock_offset_seconds"`
	// Lost is true of one that has fallen silent within the last hour, and did not say that it stops.
	Lost bool `json:"lost,omitempty"`
}

// heartbeatScript takes a node and its report. It fails if Redis is full, but first frees what it can.
var heartbeatScript = redis.NewScript(`
for _, set in ipairs({KEYS[1], KEYS[4]}) do
	local spent = redis.call('ZCOUNT', set, '-inf', redis.call('TIME')[1])
	if spent > 0 then redis.call('ZREMRANGEBYRANK', set, 0, math.min(spent, 10000) - 1) end
end
` + openSequence + `
local previous = redis.call('HGET', KEYS[3], ARGV[1]) or ''
redis.call('HSET', KEYS[3], ARGV[1], ARGV[2])
return {micros, redis.call('GET', sequence), previous}`)

// heartbeat reports this host, reads Redis's clock, and returns the number of the latest change.
func (c *Cluster) heartbeat(ctx context.Context) (change int64, err error) {
	c.askForEvictions(ctx) // first, since a Redis that is full may refuse the rest
	offset := time.Duration(c.offset.Load())
	report, err := json.Marshal(Host{Node: c.Node, Version: c.Version, Instance: c.instance, Seen: c.redisNow().UTC(), Offset: offset.Round(time.Millisecond).Seconds()})
	if err != nil {
		return 0, err
	}
	signer, asked := c.signerFor(c.hostsKey), time.Now()
	reply, err := heartbeatScript.Run(ctx, c.redis, []string{c.recordsKey, c.sequenceKey, c.hostsKey, c.challengesKey}, c.Node, signer.sign(report)).StringSlice()
	if err != nil {
		return 0, err
	}
	if len(reply) != 3 {
		return 0, fmt.Errorf("%d values in answer to a heartbeat", len(reply))
	}
	micros, _ := strconv.ParseInt(reply[0], 10, 64) // the script made it
	if took := time.Since(asked); took < clockPrecision || offset == 0 {
		c.offset.Store(int64(clock.Now().Add(-took / 2).Sub(time.UnixMicro(micros))))
	}
	// Only the first beat may find another process's report: that of the one before a restart.
	previous, valid := openJSON[Host](signer, reply[2])
	c.update(func(s *state) {
		s.beats++
		isAlive := c.redisNow().Sub(previous.Seen) < min(time.Since(c.started), 3*heartbeatInterval)
		if s.beats > 1 && valid && previous.Instance != c.instance && isAlive {
			s.duplicateName.Note(time.Now())
		}
	})
	change, err = strconv.ParseInt(reply[1], 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s is no number: delete that key, or choose another prefix", c.sequenceKey)
	}
	c.followSequence(change)
	return change, nil
}

// Hosts asks Redis for the members, with their last contact in this host's time. If that fails,
// it returns those that it last knew.
func (c *Cluster) Hosts(ctx context.Context) ([]Host, error) {
	reports, err := c.redis.HGetAll(ctx, c.hostsKey).Result()
	var hosts []Host
	for node, signed := range reports {
		host, valid := openJSON[Host](c.signerFor(c.hostsKey), signed)
		switch {
		case !valid || host.Node != node:
		case c.redisNow().Sub(host.Seen) > hostMemory:
			err = cmp.Or(err, c.redis.HDel(ctx, c.hostsKey, node).Err())
		default:
			host.Lost = c.isLost(ctx, host)
			host.Seen = host.Seen.Add(time.Duration(c.offset.Load())).Truncate(time.Second)
			hosts = append(hosts, host)
		}
	}
	slices.SortFunc(hosts, func(a, b Host) int { return cmp.Compare(a.Node, b.Node) })
	c.update(func(s *state) {
		if err == nil {
			s.hosts = hosts
		}
		hosts = s.hosts
	})
	return hosts, err
}

// isLost gives the others time to come back after Redis has been away.
func (c *Cluster) isLost(ctx context.Context, host Host) bool {
	silence := c.redisNow().Sub(host.Seen)
	var settled bool
	c.update(func(s *state) { settled = s.connected && time.Since(s.joined) > lostAfter })
	if !settled || silence < lostAfter || silence > silenceMemory {
		return false
	}
	return c.redis.HExists(ctx, c.Coordinator().reports, host.Node).Val() // one that stops takes its report away
}

// rollCallPause grows with the hosts, since each reads the reports of all.
func rollCallPause(hosts int) time.Duration {
	return max(lostAfter/2, time.Duration(hosts)*100*time.Millisecond)
}
