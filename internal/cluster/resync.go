package cluster

import (
	"context"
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
	signed      string
	keep        int64
	bySecondKey bool
}

// resync makes this host and Redis hold the same.
func (c *Cluster) resync(ctx context.Context) error {
	select {
	case <-c.resyncWanted:
	default:
	}
	change, err := c.heartbeat(ctx)
	if err != nil {
		return err
	}
	c.lastChange.Store(change)
	if err := c.resyncEntries(ctx); err != nil { // first, since the mode says whether bans are enforced
		return err
	}
	for _, key := range []string{c.recordsKey, c.challengesKey} {
		if err := c.resyncRecords(ctx, key); err != nil {
			return err
		}
	}
	c.update(func(s *state) { s.resyncs++ })
	return nil
}

func (c *Cluster) resyncRecords(ctx context.Context, key string) error {
	size, err := c.redis.ZCard(ctx, key).Result()
	if err != nil {
		return err
	}
	size = min(size, banner.MaxClients)
	records := make([]banner.Record, 0, size)
	members := make(map[identity]member, size)
	err = c.scan(ctx, key, func(body []byte, m member) {
		if r, valid := c.decodeRecord(body); valid && !members[identify(r)].bySecondKey {
			m.keep = r.Keep.Unix()
			records = append(records, r)
			members[identify(r)] = m
		}
	})
	if err != nil {
		return err
	}
	complete, now := c.merge(records), clock.Now()
	var d, bans difference
	for r := range c.Ledger.Records() {
		if !now.Before(r.Keep) || c.keyOf(r) != key {
			continue
		}
		id, part := identify(r), &d
		if r.Kind == banner.Ban {
			part = &bans
		}
		part.compare(members[id], func() item { return recordItem(r) })
		delete(members, id)
	}
	// Bans go last, so that a host which reads meanwhile enforces nothing void.
	d.missing = append(d.missing, bans.missing...)
	d.resigned = append(d.resigned, bans.resigned...)
	for _, m := range members {
		// Those that are spent by this host's clock are left to Redis's.
		if complete && m.keep > now.Add(time.Minute).Unix() {
			d.overruled = append(d.overruled, m.signed)
		}
	}
	return c.repair(ctx, key, d)
}

// scan passes on the members of a set that are rightly signed.
func (c *Cluster) scan(ctx context.Context, key string, take func(body []byte, m member)) error {
	signer := c.signerFor(key)
	for cursor := uint64(0); ; {
		page, next, err := c.redis.ZScan(ctx, key, cursor, "", recordsPerCall).Result()
		if err != nil {
			return err
		}
		for pair := range slices.Chunk(page, 2) {
			if pair[0] == "" {
				continue
			}
			if body, bySecondKey, rejection := signer.open(pair[0]); rejection != "" {
				c.reject(rejection) // and leave it: this may be the host with the wrong key
			} else {
				take(body, member{signed: pair[0], bySecondKey: bySecondKey})
			}
		}
		cursor = next
		if cursor == 0 {
			return nil
		}
	}
}

// A difference is what a set in Redis needs to hold what this host does.
type difference struct {
	missing   []item
	resigned  []resigning
	overruled []string
}

type resigning struct {
	item
	old string
}

// compare takes the member that stands for something that this host holds, which is zero if there is none.
func (d *difference) compare(m member, held func() item) {
	if m.bySecondKey {
		d.resigned = append(d.resigned, resigning{held(), m.signed})
	} else if m.signed == "" {
		d.missing = append(d.missing, held())
	}
}

// resignScript takes triples of score, new member and old member. It swaps them in one step,
// since hosts that sign with different keys may do this at the same time.
var resignScript = redis.NewScript(`
for i = 1, #ARGV, 3 do
	redis.call('ZADD', KEYS[1], ARGV[i], ARGV[i + 1])
	if ARGV[i + 1] ~= ARGV[i + 2] then redis.call('ZREM', KEYS[1], ARGV[i + 2]) end
end
return 0`)

func (c *Cluster) repair(ctx context.Context, key string, d difference) error {
	// When many hosts refill an emptied Redis, none needs to hear of it record by record.
	if err := c.store(ctx, key, d.missing, len(d.missing) <= recordsPerCall); err != nil {
		return err
	}
	signer := c.signerFor(key)
	for chunk := range slices.Chunk(d.resigned, recordsPerCall) {
		var args []any
		for _, r := range chunk {
			args = append(args, r.keep, signer.sign(r.body), r.old)
		}
		if err := resignScript.Run(ctx, c.redis, []string{key}, args...).Err(); err != nil {
			return err
		}
	}
	for chunk := range slices.Chunk(d.overruled, recordsPerCall) {
		if err := c.redis.ZRem(ctx, key, chunk).Err(); err != nil {
			return err
		}
	}
	return nil
}
