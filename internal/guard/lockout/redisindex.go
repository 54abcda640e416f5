package lockout

import (
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/internal/guard/key"
)

// Redis's index is one sorted set. A member is a lock's name and its tags, parted by spaces, and its score is when
// the failures behind the lock no longer count.

// indexScript takes a member, its milliseconds, and the most members. It returns 0 if it has dropped another for it.
var indexScript = redis.NewScript(`
local time = redis.call('TIME')
local now = time[1] * 1000
for _, ended in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now, 'LIMIT', 0, 100)) do redis.call('ZREM', KEYS[1], ended) end
local full = redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[3])
if full then redis.call('ZREMRANGEBYRANK', KEYS[1], 0, 0) end
redis.call('ZADD', KEYS[1], string.format('%.0f', now + 1000 + ARGV[2]), ARGV[1])
if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[2]) then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return full and 0 or 1`)

// scanScript takes a cursor, and returns the next one and some members.
var scanScript = redis.NewScript(`
local page = redis.call('ZSCAN', KEYS[1], ARGV[1], 'COUNT', 500)
local reply = {page[1]}
for i = 1, #page[2], 2 do reply[#reply + 1] = page[2][i] end
return reply`)

func (s *Store) redisIndex() []string { return []string{s.env.Redis.Key("locks")} }

func (s *Store) indexInRedis(name string, lock *Lock, window time.Duration) {
	member := name
	for _, tag := range lock.Tags {
		member += " " + string(tag)
	}
	// A failure shows in the link's Err.
	hadRoom, err := s.env.Redis.Run(indexScript, s.redisIndex(), member, (lock.Until.Sub(lock.At) + window).Milliseconds(), maxIndexed).Bool()
	if err == nil && !hadRoom {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.full.Note(s.env.Counts.Now())
	}
}

// scanRedisIndex adds to found the locks that have any of the tags, or all if there are none.
func (s *Store) scanRedisIndex(tags []key.Tag, found map[string][]key.Tag) error {
	for cursor := "0"; ; {
		reply, err := s.env.Redis.Run(scanScript, s.redisIndex(), cursor).StringSlice()
		if err != nil {
			return err
		}
		for _, member := range reply[1:] {
			name, rest, _ := strings.Cut(member, " ")
			var itsTags []key.Tag
			for tag := range strings.FieldsSeq(rest) {
				itsTags = append(itsTags, key.Tag(tag))
			}
			if tags == nil || key.ShareAny(itsTags, tags) {
				found[name] = itsTags
			}
		}
		cursor = reply[0]
		if cursor == "0" {
			return nil
		}
	}
}
