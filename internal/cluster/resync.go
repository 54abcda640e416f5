package cluster

import (
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/banner"
	"github.com/edgeban/edgeban/internal/clock"
)

// An identity tells a record from all others that hosts really make.
type identity struct {
	client     netip.Prefix
	at, until  int64
	rung       int
	kind       banner.Kind
	jail, node string
}

func identify(r banner.Record) identity {
	return identity{r.Client, r.At.UnixNano(), r.Until.Unix(), r.Rung, r.Kind, r.Jail, r.Node}
}

// A member is a record as Redis holds it.
type member struct {
	sealed      string
	keep        int64
	bySecondKey bool
}

// resync makes the ledger and Redis hold the same.
func (c *Cluster) resync(ctx context.Context) error {
	select {
	case <-c.resyncWanted:
	default:
	}
	change, err := c.beat(ctx)
	if err != nil {
		return err
	}
	c.heard.Store(change)
	records, members, err := c.load(ctx)
	if err != nil {
		return err
	}
	complete := c.merge(records)

	var missing []banner.Record
	var resigned []resigning
	now := clock.Now()
	for r := range c.Ledger.Records() {
		m, stored := members[identify(r)]
		delete(members, identify(r))
		if m.bySecondKey {
			resigned = append(resigned, resigning{r, m.sealed})
		} else if !stored && now.Before(r.Keep) {
			missing = append(missing, r)
		}
	}
	// When many hosts refill an emptied Redis, none needs to hear of it record by record.
	if err := c.store(ctx, bansLast(missing), len(missing) <= recordsPerCall); err != nil {
		return err
	}
	if err := c.resign(ctx, resigned); err != nil {
		return err
	}
	c.update(func(s *state) { s.resyncs++ })
	if !complete {
		return nil
	}
	return c.removeOverruled(ctx, members, now)
}

func (c *Cluster) load(ctx context.Context) (records []banner.Record, members map[identity]member, err error) {
	size, err := c.redis.ZCard(ctx, c.recordsKey).Result()
	if err != nil {
		return nil, nil, err
	}
	size = min(size, banner.MaxClients)
	records, members = make([]banner.Record, 0, size), make(map[identity]member, size)
	seal := c.seal(c.recordsKey)
	for cursor := uint64(0); ; {
		var page []string
		if page, cursor, err = c.redis.ZScan(ctx, c.recordsKey, cursor, "", recordsPerCall).Result(); err != nil {
			return nil, nil, err
		}
		for pair := range slices.Chunk(page, 2) {
			if pair[0] == "" {
				continue
			}
			body, bySecondKey, refusal := seal.open(pair[0])
			if refusal != "" {
				c.refuse(refusal) // and leave it: this may be the host with the wrong key
			} else if r, sound := c.decodeRecord(body); sound && !members[identify(r)].bySecondKey {
				records, members[identify(r)] = append(records, r), member{pair[0], r.Keep.Unix(), bySecondKey}
			}
		}
		if cursor == 0 {
			return records, members, nil
		}
	}
}

type resigning struct {
	record banner.Record
	old    string
}

// resignScript takes triples of score, new member and old member. It swaps them in one step,
// since hosts that sign with different keys may do this at the same time.
var resignScript = redis.NewScript(`
for i = 1, #ARGV, 3 do
	redis.call('ZADD', KEYS[1], ARGV[i], ARGV[i + 1])
	if ARGV[i + 1] ~= ARGV[i + 2] then redis.call('ZREM', KEYS[1], ARGV[i + 2]) end
end
return 0`)

func (c *Cluster) resign(ctx context.Context, all []resigning) error {
	seal := c.seal(c.recordsKey)
	for chunk := range slices.Chunk(all, recordsPerCall) {
		var args []any
		for _, r := range chunk {
			body, err := json.Marshal(r.record)
			if err != nil {
				return err
			}
			args = append(args, r.record.Keep.Unix(), seal.close(body), r.old)
		}
		if err := resignScript.Run(ctx, c.redis, []string{c.recordsKey}, args...).Err(); err != nil {
			return err
		}
	}
	return nil
}

// removeOverruled is given the members that the ledger does not hold. Those that are spent
// by this host's clock are left to Redis's.
func (c *Cluster) removeOverruled(ctx context.Context, members map[identity]member, now time.Time) error {
	var overruled []string
	for _, m := range members {
		if m.keep > now.Add(time.Minute).Unix() {
			overruled = append(overruled, m.sealed)
		}
	}
	for chunk := range slices.Chunk(overruled, recordsPerCall) {
		if err := c.redis.ZRem(ctx, c.recordsKey, chunk).Err(); err != nil {
			return err
		}
	}
	return nil
}
