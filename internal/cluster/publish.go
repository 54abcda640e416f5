package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/banner"
)

// recordsPerCall keeps each script short, so that Redis stays quick for the limiter.
const recordsPerCall = 1000

// A message is published behind the number of its change and a space; the number is 0 for strikes.
type message struct {
	Instance string `json:"instance"`
	Number   uint64 `json:"number"`
	// Sent is by Redis's clock, and Offset is how far the sender's is ahead of that.
	Sent    time.Time         `json:"sent"`
	Offset  time.Duration     `json:"offset"`
	Records []json.RawMessage `json:"records,omitempty"`
	Entries []json.RawMessage `json:"entries,omitempty"`
	// Challenges are records too.
	Challenges []json.RawMessage `json:"challenges,omitempty"`
	Strikes    []Strike          `json:"strikes,omitempty"`
}

// openSequence begins the numbering afresh, far from any earlier number, if either key was lost.
// Every host then finds that it has missed something. The empty member keeps the set in being.
const openSequence = `
local records, sequence = KEYS[1], KEYS[2]
local time = redis.call('TIME')
local micros = time[1] .. string.format('%06d', time[2])
if redis.call('ZADD', records, '+inf', '') == 1 or redis.call('EXISTS', sequence) == 0 then
	redis.call('SET', sequence, micros)
end
`

// storeScript takes a third key, which is the set to add to, and then a channel, a message (or none)
// and pairs of score and member. It can run twice.
var storeScript = redis.NewScript(openSequence + `
if redis.call('ZADD', KEYS[3], unpack(ARGV, 3)) > 0 then
	local number = redis.call('INCR', sequence)
	if ARGV[2] ~= '' then
		redis.call('PUBLISH', ARGV[1], string.format('%.0f', number) .. ' ' .. ARGV[2])
	end
end
return 0`)

// An item is a record or an entry in JSON, and the Unix second at which it stops mattering.
type item struct {
	body []byte
	keep int64
}

func recordItem(r banner.Record) item {
	body, _ := json.Marshal(r) // a valid record has a JSON form
	return item{body, r.Keep.Unix()}
}

// keyOf is that of the set which holds a record.
func (c *Cluster) keyOf(r banner.Record) string {
	if r.Enforce == banner.Challenge {
		return c.challengesKey
	}
	return c.recordsKey
}

func (c *Cluster) sendRecords(ctx context.Context) error {
	records, entries := c.outbox.takeRecords()
	items := map[string][]item{}
	for _, e := range entries {
		items[c.registryKey] = append(items[c.registryKey], entryItem(e))
	}
	for _, r := range records {
		items[c.keyOf(r)] = append(items[c.keyOf(r)], recordItem(r))
	}
	for _, key := range []string{c.registryKey, c.recordsKey, c.challengesKey} {
		if err := c.store(ctx, key, items[key], true); err != nil {
			return err
		}
	}
	return nil
}

// store adds to a set in Redis. Unless the items are published too, other hosts find them by the sequence.
func (c *Cluster) store(ctx context.Context, key string, items []item, publish bool) (err error) {
	signer := c.signerFor(key)
	for chunk := range slices.Chunk(items, recordsPerCall) {
		var m message
		args := []any{c.channel, ""}
		for _, item := range chunk {
			m.Records = append(m.Records, item.body)
			args = append(args, item.keep, signer.sign(item.body))
		}
		switch key {
		case c.registryKey:
			m.Entries, m.Records = m.Records, nil
		case c.challengesKey:
			m.Challenges, m.Records = m.Records, nil
		}
		if publish {
			args[1], err = c.signMessage(m)
			if err != nil {
				return err
			}
		}
		if err := storeScript.Run(ctx, c.redis, []string{c.recordsKey, c.sequenceKey, key}, args...).Err(); err != nil {
			return err
		}
	}
	return nil
}

// sendStrikes never sends a batch again: it may have arrived, and counting twice could ban the innocent.
func (c *Cluster) sendStrikes(ctx context.Context) error {
	strikes, total := c.outbox.takeStrikes()
	if total == 0 {
		return nil
	}
	signed, err := c.signMessage(message{Strikes: strikes})
	if err == nil {
		err = c.redis.Publish(ctx, c.channel, "0 "+signed).Err()
	}
	if err != nil {
		c.outbox.drop(total)
		return err
	}
	c.update(func(s *state) { s.strikesSent += total })
	return nil
}

func (c *Cluster) signMessage(m message) (string, error) {
	c.sent++
	m.Instance = c.instance
	m.Number = c.sent
	m.Sent = c.redisNow().UTC()
	m.Offset = time.Duration(c.offset.Load())
	body, err := json.Marshal(m)
	return c.signerFor(c.channel).sign(body), err
}
