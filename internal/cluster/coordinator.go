package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/alert"
	"github.com/edgeban/edgeban/internal/health"
)

// silenceMemory is how long a host that stopped without a word counts as lost.
const silenceMemory = time.Hour

// A Coordinator is where hosts agree on who sends which alert.
type Coordinator struct {
	c *Cluster
	// The keys of the hosts' reports, the active alerts, and the leases of leader and deputy.
	reports, active, leader, deputy string
}

// Coordinator returns the cluster's.
func (c *Cluster) Coordinator() *Coordinator {
	tag := "{" + c.redis.Settings().Prefix + "}:alerts:"
	return &Coordinator{c, tag + "reports", tag + "book", tag + "leader", tag + "deputy"}
}

func (b *Coordinator) keys() []string { return []string{b.reports, b.active, b.leader, b.deputy} }

type posting struct {
	alert.Report
	// At is by Redis's clock.
	At time.Time `json:"at"`
}

// postScript takes a node, its report, and the milliseconds of a lease, or 0 to give it up. It returns the role, the active alerts, and for
// the leader all reports.
var postScript = redis.NewScript(`
local node = ARGV[1]
local function holds(lease)
	if (redis.call('GET', lease) or node) ~= node then return false end
	if ARGV[3] == '0' then return redis.call('DEL', lease) and false end
	return redis.call('SET', lease, node, 'PX', ARGV[3])
end
redis.call('HSET', KEYS[1], node, ARGV[2])
local active = redis.call('GET', KEYS[2]) or ''
if holds(KEYS[3]) then return {'leader', active, unpack(redis.call('HVALS', KEYS[1]))} end
return {holds(KEYS[4]) and 'deputy' or '', active}`)

// Post implements alert.Coordinator.
func (b *Coordinator) Post(ctx context.Context, report alert.Report, canSend bool, lease time.Duration) (round alert.Round, err error) {
	body, err := json.Marshal(posting{report, b.c.redisNow().UTC()})
	if err != nil {
		return round, err
	}
	var wanted int64
	if canSend {
		wanted = lease.Milliseconds()
	}
	reply, err := postScript.Run(ctx, b.c.redis, b.keys(), b.c.Node, b.c.signerFor(b.reports).sign(body), wanted).StringSlice()
	if err != nil {
		return round, err
	}
	if len(reply) < 2 {
		return round, fmt.Errorf("%d values in answer to a report", len(reply))
	}
	round.Leader = reply[0] == "leader"
	round.Deputy = reply[0] == "deputy"
	round.Active, round.HasActive = openJSON[alert.Active](b.c.signerFor(b.active), reply[1])
	for _, signed := range reply[2:] {
		p, valid := openJSON[posting](b.c.signerFor(b.reports), signed)
		switch age := b.c.redisNow().Sub(p.At); {
		case !valid:
		case age > silenceMemory:
			_ = b.c.redis.HDel(ctx, b.reports, p.Node).Err() // the next round tries again
		case age > lease:
			round.Reports = append(round.Reports, alert.Report{Node: p.Node, Problems: []health.Kind{health.Alone}})
		default:
			round.Reports = append(round.Reports, p.Report)
		}
	}
	return round, nil
}

// Save implements alert.Coordinator.
func (b *Coordinator) Save(ctx context.Context, active alert.Active) error {
	body, err := json.Marshal(active)
	if err != nil {
		return err
	}
	return b.c.redis.Set(ctx, b.active, b.c.signerFor(b.active).sign(body), 0).Err()
}

var leaveScript = redis.NewScript(`
redis.call('HDEL', KEYS[1], ARGV[1])
for i = 3, 4 do
	if redis.call('GET', KEYS[i]) == ARGV[1] then redis.call('DEL', KEYS[i]) end
end
return 0`)

// Leave implements alert.Coordinator.
func (b *Coordinator) Leave(ctx context.Context) {
	_ = leaveScript.Run(ctx, b.c.redis, b.keys(), b.c.Node).Err() // the others then take this host for lost
}
