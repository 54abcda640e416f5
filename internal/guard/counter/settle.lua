-- Adds the requests that a host has passed by itself, to counts as algorithms.lua keeps them. It refuses none.
-- Each key has seven arguments: kind, size, span, how long ago the first request may have come, and at, n and previous of the requests.
-- The reply has the time, and then at, n and previous of each count. Times are in microseconds.

-- Each of these returns the count, and how long it matters.

local function addTokens(at, reckoned, knownSize, size, span, age, requests)
  if at > now and reckoned ~= span then at = now + floor((at - now) / reckoned * span) end
  -- Only a debt under this size can be hosts' excess. Another is from a larger burst, before a reload.
  if knownSize ~= size then at = min(at, now + size * span) end
  -- Dated now, requests that were evenly spaced would look like a burst.
  at = max(at, now - age) + requests * span
  return at, span, size, max(at - now, 0) + age
end

local function addToWindow(at, n, previous, span, sliding, ...)
  local start = now - math.fmod(now, span)
  local added, addedBefore = windowAt(start, span, sliding, ...)
  n, previous = windowAt(start, span, sliding, at, n, previous)
  return start, max(n + added, 0), max(previous + addedBefore, 0), start - now + (sliding and 2 or 1) * span
end

local reply = { now }
for i, key in ipairs(KEYS) do
  local function argument(n) return tonumber(ARGV[7 * (i - 1) + n]) end
  local kind, span = argument(1), argument(3)
  local at, n, previous = load(key)
  local life
  if kind == 1 then
    at, n, previous, life = addTokens(at, n, previous, argument(2), span, argument(4), argument(6))
  else
    at, n, previous, life = addToWindow(at, n, previous, span, kind == 4, argument(5), argument(6), argument(7))
  end
  save(key, life, at, n, previous)
  reply[3 * i - 1], reply[3 * i], reply[3 * i + 1] = at, n, previous
end
return reply
