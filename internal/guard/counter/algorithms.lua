-- Settles the charges of one request, all or none. It is the twin of algorithms.go.
-- Each key has five arguments: kind, size, span, mode, and a word that its kind may need.
-- The mode is pay; or dry, which refuses nothing; or look, which pays nothing.
-- The reply has three numbers for each: wait, remaining and reset. Times are in microseconds.

-- Each of these returns wait, remaining and reset, and then a function that charges the request.

local function takeToken(key, size, span)
  local at, reckoned = load(key)
  local debt = max(at - now, 0)
  if reckoned ~= span and debt > 0 then debt = floor(debt / reckoned * span) end
  debt = min(debt, size * span)
  local room = (size - 1) * span - debt
  if room < 0 then
    if at ~= now + debt then save(key, debt, now + debt, span, 0) end
    return -room, 0, debt
  end
  return 0, floor(room / span), debt + span, function() save(key, debt + span, now + debt + span, span, 0) end
end

local function takeFromLog(key, size, span)
  while (tonumber(redis.call('LINDEX', key, 0)) or now) <= now - span do redis.call('LPOP', key) end
  local held = redis.call('LLEN', key)
  if held >= size then
    return redis.call('LINDEX', key, held - size) + span - now, 0, redis.call('LINDEX', key, -1) + span - now
  end
  return 0, size - held - 1, span, function()
    redis.call('RPUSH', key, string.format('%.0f', now))
    redis.call('PEXPIRE', key, ceil(span / 1000) + 1)
  end
end

local function takeFromWindow(key, size, span, _, kind)
  local sliding = kind == '4'
  local start = now - math.fmod(now, span)
  local left = start + span - now
  local n, previous = windowAt(start, span, sliding, load(key))
  local reset = sliding and left + span or left
  local free = size - n - ceil(previous * left / span)
  if free > 0 then
    return 0, free - 1, reset, function() save(key, reset, start, n + 1, previous) end
  elseif not sliding then
    return left, 0, reset
  elseif n < size then
    return max(left - floor((size - n - 1) * span / previous), 1), 0, reset
  end
  return reset - floor((size - 1) * span / n), 0, reset
end

-- A connection is a lease, so that those of a host that died run out.
local function takeLease(key, size, span, lease)
  redis.call('ZREMRANGEBYSCORE', key, '-inf', floor(now / 1000))
  local held = redis.call('ZCARD', key)
  if held >= size then return 1000000, 0, 0 end
  return 0, size - held - 1, 0, function()
    redis.call('ZADD', key, floor((now + span) / 1000), lease)
    redis.call('PEXPIRE', key, span / 1000)
  end
end

local function takeFromQuota(key, size, ends, known)
  local _, n = load(key)
  n = max(n, tonumber(known))
  local left = max(ends - now, 1)
  if n >= size then return left, 0, left end
  -- It outlives its period, for a host whose clock is behind.
  return 0, size - n - 1, left, function() save(key, left + 3600000000, 0, n + 1, 0) end
end

local function takeTime(key, _, span)
  local debt = max(load(key) - now, 0) + span
  return 0, 0, debt, function() save(key, debt, now + debt, 0, 0) end
end

local takes = { takeToken, takeFromWindow, takeFromLog, takeFromWindow, takeLease, takeFromQuota, takeToken, takeTime }
local reply, charges, passes = {}, {}, true
for i, key in ipairs(KEYS) do
  local kind, size, span, mode, word = unpack(ARGV, 5 * i - 4, 5 * i)
  local charge
  reply[3 * i - 2], reply[3 * i - 1], reply[3 * i], charge = takes[tonumber(kind)](key, tonumber(size), tonumber(span), word, kind)
  charges[#charges + 1] = charge
  passes = passes and mode ~= 'look' and (charge or mode == 'dry')
end
if passes then
  for _, charge in ipairs(charges) do charge() end
end
return reply
