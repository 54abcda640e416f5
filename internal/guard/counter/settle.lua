-- Adds the requests that a host has passed by itself, to counts as algorithms.lua keeps them. It refuses none.
-- Each key has eight arguments: kind, size, span, the age at which requests are dated, how much older than that
-- they may be, and at, n and previous of the requests.
-- The reply has the time, and then at, n and previous of each count. Times are in microseconds.

-- Each of these returns the count, and how long it matters.

local function addTokens(size, span, age, lateness, requests, at, reckoned, knownSize, settled)
  -- The clock was set back, so nobody can tell what is still owed.
  if settled > now then at = 0 end
  if at > now and reckoned ~= span then at = now + floor((at - now) / reckoned * span) end
  -- Only a debt under this size can be hosts' excess. Another is from a larger burst, before a reload.
  if knownSize ~= size then at = min(at, now + size * span) end
  -- Dated now, requests that were evenly spaced would look like a burst. What came back while they were late is not owed.
  local owed = requests * span
  if owed > 0 then owed = max(owed - lateness, 0) end
  at = max(at, now - age) + owed
  return at, span, size, max(at - now, 0) + age
end

local function addToWindow(key, span, sliding, ...)
  local start = now - math.fmod(now, span)
  local added, addedBefore = windowAt(start, span, sliding, ...)
  local n, previous = windowAt(start, span, sliding, load(key))
  return start, max(n + added, 0), max(previous + addedBefore, 0), start - now + (sliding and 2 or 1) * span
end

local reply = { now }
for i, key in ipairs(KEYS) do
  local function argument(n) return tonumber(ARGV[8 * (i - 1) + n]) end
  local kind, span = argument(1), argument(3)
  local at, n, previous, life
  if kind == 1 then
    at, n, previous, life = addTokens(argument(2), span, argument(4), argument(5), argument(7), load(key))
  else
    at, n, previous, life = addToWindow(key, span, kind == 4, argument(6), argument(7), argument(8))
  end
  save(key, life, at, n, previous, now)
  reply[3 * i - 1], reply[3 * i], reply[3 * i + 1] = at, n, previous
end
return reply
