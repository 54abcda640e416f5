package cluster

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/cluster/redisconn"
	"github.com/edgeban/edgeban/internal/crowd"
)

// crowdScript takes the hash of each host's usual, the key of when a crowd was last seen, and a HyperLogLog for each step
// of the last minute, the present one first. Its arguments are a node, its usual, when it last saw a crowd, and new clients.
// The usual of a host that has gone holds until the others have learned its visitors.
var crowdScript = redis.NewScript(`
local now = tonumber(redis.call('TIME')[1])
for first = 4, #ARGV, 1000 do
	redis.call('PFADD', KEYS[3], unpack(ARGV, first, math.min(first + 999, #ARGV)))
end
redis.call('EXPIRE', KEYS[3], 120)
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2] .. ' ' .. now)
redis.call('EXPIRE', KEYS[1], 900)
local usual, hosts = 0, redis.call('HGETALL', KEYS[1])
for i = 1, #hosts, 2 do
	local own, at = string.match(hosts[i + 1], '^(%d+) (%d+)$')
	local life = own == '` + strconv.Itoa(crowd.UnknownUsual) + `' and 70 or 900
	if own and now - tonumber(at) <= life then usual = usual + own else redis.call('HDEL', KEYS[1], hosts[i]) end
end
local seen = tonumber(redis.call('GET', KEYS[2])) or 0
if seen > now + 5 then seen = 0 end
if tonumber(ARGV[3]) > seen then
	seen = tonumber(ARGV[3])
	redis.call('SET', KEYS[2], ARGV[3], 'EX', 86400)
end
return {redis.call('PFCOUNT', unpack(KEYS, 3)), redis.call('PFCOUNT', KEYS[3]), usual, seen}`)

// ShareCrowd adds this host's visitors to those of the others. Like the guards' counts, these are not signed.
func (c *Cluster) ShareCrowd(ctx context.Context, report crowd.Report) (count crowd.ClusterCount, _ error) {
	tag := "{" + c.redis.Settings().Prefix + "}:crowd:"
	keys := []string{tag + "usual", tag + "seen"}
	for age := range int64(60 / crowd.Step) {
		keys = append(keys, fmt.Sprint(tag, "step:", c.redisNow().Unix()/crowd.Step-age))
	}
	offset := time.Duration(c.offset.Load())
	args := []any{c.Node, report.Usual, max(report.LastSeen.Add(-offset).Unix(), 0)}
	for _, id := range report.Clients {
		args = append(args, id[:])
	}
	ctx, cancel := context.WithTimeout(ctx, redisconn.CallTimeout)
	defer cancel()
	reply, err := crowdScript.Run(ctx, c.redis, keys, args...).Int64Slice()
	if err != nil {
		return count, err
	}
	if len(reply) != 4 {
		return count, fmt.Errorf("%d values in answer to a count", len(reply))
	}
	count.Reading = crowd.Reading{Addresses: int(reply[0]), Latest: int(reply[1]), Usual: int(reply[2])}
	if reply[3] > 0 {
		count.LastSeen = time.Unix(reply[3], 0).Add(offset)
	}
	return count, nil
}

// IsRefusal reports whether Redis is there, and will not do what it was asked.
func IsRefusal(err error) bool {
	return redis.HasErrorPrefix(err, "NOPERM") || redis.HasErrorPrefix(err, "WRONGTYPE") || redis.HasErrorPrefix(err, "ERR")
}
