package limiter

import (
	"cmp"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/detector"
)

// Redis only stores the tallies of lockouts; the detector judges them. Each failure is appended in one
// step with reading the earlier ones, so whichever host it reaches, exactly one failure crosses each rung.
// A tally is a hash of until, rung, top, offences and strikes. Times are Unix milliseconds by Redis's clock,
// and strikes has 13 digits for each.

// confirmationTime is how long a lock is believed without asking, and so how long an unlock takes to spread.
const confirmationTime = time.Second

// tallyScript takes the failures to keep, or 0 to add none, and their life. It returns the time,
// and each tally as it was before.
var tallyScript = redis.NewScript(`
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local reply = {now}
for _, key in ipairs(KEYS) do
	local held = redis.call('HMGET', key, 'until', 'rung', 'top', 'offences', 'strikes')
	local strikes = held[5] or ''
	for i = 1, 4 do reply[#reply + 1] = tonumber(held[i]) or 0 end
	reply[#reply + 1] = #strikes / 13
	for i = 1, #strikes, 13 do reply[#reply + 1] = tonumber(strikes:sub(i, i + 12)) end
	if ARGV[1] ~= '0' and not (held[3] == '1' and now < tonumber(held[1])) then
		redis.call('HSET', key, 'strikes', (strikes .. string.format('%013.0f', now)):sub(-13 * ARGV[1]))
		if redis.call('PTTL', key) < tonumber(ARGV[2]) then redis.call('PEXPIRE', key, ARGV[2]) end
	end
end
return reply`)

// lockScript takes until, rung, top, offences and the tally's life.
var lockScript = redis.NewScript(`
local key = KEYS[1]
if tonumber(ARGV[1]) > (tonumber(redis.call('HGET', key, 'until')) or 0) then
	redis.call('HSET', key, 'until', ARGV[1], 'rung', ARGV[2], 'top', ARGV[3], 'offences', ARGV[4])
	if ARGV[3] == '1' then redis.call('HDEL', key, 'strikes') end
	if redis.call('PTTL', key) < tonumber(ARGV[5]) then redis.call('PEXPIRE', key, ARGV[5]) end
end
return 0`)

var forgetScript = redis.NewScript(`return redis.call('DEL', unpack(KEYS))`)

func redisKeys(attempts []attempt) (keys []string) {
	for _, a := range attempts {
		keys = append(keys, a.confirmed.redisKey(a.id))
	}
	return keys
}

// fetchTallies makes the detectors hold what Redis does, after counting a failure in both if there was one.
func (l *Limiter) fetchTallies(attempts []attempt, failed bool) error {
	policy, kept := attempts[0].policy, 0
	for _, a := range attempts {
		if failed {
			kept = max(kept, a.policy.Ladder[len(a.policy.Ladder)-1].Strikes)
		}
	}
	reply, err := l.redis.do(&call{script: tallyScript, keys: redisKeys(attempts), args: []any{kept, policy.Window.Milliseconds()}}).Int64Slice()
	if err != nil {
		return err
	}
	locks, err := l.adoptTallies(attempts, reply, failed)
	for _, lock := range locks {
		err = cmp.Or(err, l.redis.do(lock).Err())
	}
	return err
}

// adoptTallies returns the calls that store the locks which the failure has earned.
func (l *Limiter) adoptTallies(attempts []attempt, reply []int64, failed bool) (locks []*call, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.UnixMicro(l.now())
	redisNow, reply := reply[0], reply[1:]
	local := func(millis int64) time.Time { return now.Add(time.Duration(millis-redisNow) * time.Millisecond) }
	for _, a := range attempts {
		if len(reply) < 5 || len(reply) < 5+int(reply[4]) {
			return nil, fmt.Errorf("%s is damaged: delete that key", a.confirmed.redisKey(a.id))
		}
		var believed detector.Standing
		if a.believed(now.UnixMicro()) {
			believed = a.detector.Standing(a.id, now)
		}
		a.detector.Forget(a.id)
		if reply[0] > 0 {
			a.detector.Adopt(a.id, detector.Verdict{At: now, Until: local(reply[0]), Rung: int(reply[1]), Top: reply[2] == 1, Offences: int(reply[3])})
		}
		for _, stamp := range reply[5 : 5+reply[4]] {
			a.detector.Hear(a.id, local(min(stamp, redisNow)), 1)
		}
		reply = reply[5+reply[4]:]
		if failed {
			if v, locked := a.fail(a.id, now); locked {
				length := v.Until.Sub(now)
				args := []any{redisNow + length.Milliseconds(), v.Rung, v.Top, v.Offences, (length + a.policy.Memory(v.Offences)).Milliseconds()}
				locks = append(locks, &call{script: lockScript, keys: redisKeys([]attempt{a}), args: args})
			}
		}
		if !a.detector.Standing(a.id, now).Until.IsZero() {
			a.confirmed.bucket(a.id, now.UnixMicro()).expires = now.Add(confirmationTime).UnixMicro()
		} else if !believed.Until.IsZero() { // this tally may have been read before the lock was stored
			a.detector.Adopt(a.id, detector.Verdict{At: now, Until: believed.Until, Rung: 1, Offences: believed.Offences})
		}
	}
	return locks, nil
}

// believed reports whether a lock on the key needs no confirmation yet.
func (a attempt) believed(now int64) bool {
	b := a.confirmed.buckets[a.id]
	return b != nil && now < b.expires
}

func (l *Limiter) forget(attempts []attempt) error {
	l.mu.Lock()
	for _, a := range attempts {
		a.detector.Forget(a.id)
	}
	l.mu.Unlock()
	if l.redis == nil || len(attempts) == 0 {
		return nil
	}
	return l.redis.do(&call{script: forgetScript, keys: redisKeys(attempts)}).Err()
}
