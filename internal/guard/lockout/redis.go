package lockout

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/edgeban/edgeban/detector"
	"github.com/edgeban/edgeban/internal/guard/counter"
)

// Redis only stores the state of each key; the detector judges them. Each failure is appended in one
// step with reading the earlier ones, so whichever host it reaches, exactly one failure crosses each rung.
// A state is a hash of until, rung, top, offences and strikes. Times are Unix milliseconds by Redis's clock,
// and strikes has 13 digits for each.

// confirmationTime is how long a lock is believed without asking, and so how long an unlock takes to spread.
const confirmationTime = time.Second

// fetchScript takes the failures to keep, or 0 to add none, and their life. It returns the time,
// and each state as it was before.
var fetchScript = redis.NewScript(`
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

// lockScript takes until, rung, top, offences and the state's life.
var lockScript = redis.NewScript(`
local key = KEYS[1]
if tonumber(ARGV[1]) > (tonumber(redis.call('HGET', key, 'until')) or 0) then
	redis.call('HSET', key, 'until', ARGV[1], 'rung', ARGV[2], 'top', ARGV[3], 'offences', ARGV[4])
	if ARGV[3] == '1' then redis.call('HDEL', key, 'strikes') end
	if redis.call('PTTL', key) < tonumber(ARGV[5]) then redis.call('PEXPIRE', key, ARGV[5]) end
end
return 0`)

var forgetScript = redis.NewScript(`return redis.call('DEL', unpack(KEYS))`)

func (a attempt) redisKey() string { return a.redisPrefix + a.id.Hex() }

func redisKeys(attempts []attempt) (keys []string) {
	for _, a := range attempts {
		keys = append(keys, a.redisKey())
	}
	return keys
}

// fetch makes the detectors hold what Redis does, after counting a failure in both if there was one.
func (s *Store) fetch(attempts []attempt, failed bool) error {
	kept := 0
	for _, a := range attempts {
		if failed {
			kept = max(kept, a.policy.Ladder[len(a.policy.Ladder)-1].Strikes)
		}
	}
	window := attempts[0].policy.Window
	reply, err := s.env.Redis.Run(fetchScript, redisKeys(attempts), kept, window.Milliseconds()).Int64Slice()
	if err != nil {
		return err
	}
	locks, err := s.adopt(attempts, reply, failed)
	for _, l := range locks {
		stored := s.env.Redis.Run(lockScript, []string{l.key}, l.until, l.Rung, l.Top, l.Offences, l.life.Milliseconds())
		err = cmp.Or(err, stored.Err())
	}
	return err
}

// A newLock is one that a failure has earned, as Redis is to store it.
type newLock struct {
	detector.Verdict
	key   string
	until int64
	life  time.Duration
}

// A keyState is one as fetchScript returns it.
type keyState struct {
	until, rung, offences int64
	top                   bool
	failures              []int64
}

func cutKeyState(reply []int64) (state keyState, rest []int64, whole bool) {
	const head = 5
	if len(reply) < head || len(reply) < head+int(reply[4]) {
		return state, nil, false
	}
	end := head + reply[4]
	return keyState{until: reply[0], rung: reply[1], top: reply[2] == 1, offences: reply[3], failures: reply[head:end]}, reply[end:], true
}

func (s *Store) adopt(attempts []attempt, reply []int64, failed bool) (locks []newLock, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.env.Counts.Now()
	redisNow, reply := reply[0], reply[1:]
	for i := range attempts {
		a := &attempts[i]
		state, rest, whole := cutKeyState(reply)
		if !whole {
			return nil, fmt.Errorf("%s is damaged: delete that key", a.redisKey())
		}
		reply = rest
		var confirmed detector.Standing
		if a.isConfirmed(now) {
			confirmed = a.detector.Standing(a.id, now)
		}
		a.replaceWith(state, redisNow, now)
		if failed {
			if verdict, locked := a.fail(now); locked {
				length := verdict.Until.Sub(now)
				locks = append(locks, newLock{verdict, a.redisKey(), redisNow + length.Milliseconds(), length + a.policy.Memory(verdict.Offences)})
			}
		}
		if a.isLocked(now) {
			a.confirm(now)
		} else if !confirmed.Until.IsZero() { // this state may have been read before the lock was stored
			a.detector.Adopt(a.id, detector.Verdict{At: now, Until: confirmed.Until, Rung: 1, Offences: confirmed.Offences})
		}
	}
	return locks, nil
}

func (a attempt) replaceWith(state keyState, redisNow int64, now time.Time) {
	local := func(millis int64) time.Time { return now.Add(time.Duration(millis-redisNow) * time.Millisecond) }
	a.detector.Forget(a.id)
	if state.until > 0 {
		a.detector.Adopt(a.id, detector.Verdict{At: now, Until: local(state.until), Rung: int(state.rung), Top: state.top, Offences: int(state.offences)})
	}
	for _, stamp := range state.failures {
		a.detector.Hear(a.id, local(min(stamp, redisNow)), 1)
	}
}

// confirm drops old confirmations as it goes, so there are never more than Redis can give in two seconds.
func (a attempt) confirm(now time.Time) {
	if now.Sub(a.swept) > confirmationTime {
		maps.DeleteFunc(a.confirmed, func(_ counter.ID, until time.Time) bool { return !now.Before(until) })
		a.swept = now
	}
	a.confirmed[a.id] = now.Add(confirmationTime)
}

// isConfirmed reports whether a lock on the key holds without asking Redis.
func (a attempt) isConfirmed(now time.Time) bool { return now.Before(a.confirmed[a.id]) }

func (s *Store) forget(attempts []attempt) error {
	s.mu.Lock()
	for _, a := range attempts {
		a.detector.Forget(a.id)
		s.unindexLocked(a.lockName())
	}
	s.mu.Unlock()
	if s.env.Redis == nil || len(attempts) == 0 {
		return nil
	}
	return s.env.Redis.Run(forgetScript, redisKeys(attempts)).Err()
}
