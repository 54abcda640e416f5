-- Adds the requests that a host has passed by itself, to counts as algorithms.lua keeps them. It refuses none.
-- Each key has nine arguments: kind, size, span and sync; the age of the first request, and its time; at, n and previous of the requests.
-- The reply has the time, and then at, n and previous of each count. Times are in microseconds.

-- Behind a token bucket stand the time of its last settlement, and a time before all the requests that it holds.
local function loadBucket(key, size, span)
  local at, reckoned, knownSize, rest = load(key)
  local settled, since = now, now -- for one that an exact zone has written
  if rest ~= '' then settled, since = struct.unpack('>dd', rest) end
  -- The clock was set back, so nobody can tell what is still owed.
  if settled > now then return 0, 0 end
  if reckoned ~= span then
    if at <= now then return 0, 0 end
    at, since = now + floor((at - now) / reckoned * span), now
  end
  -- Only a debt under this size can be hosts' excess. Another is from a larger burst, before a reload.
  if knownSize ~= size then at = min(at, now + size * span) end
  return at, since
end

-- Batches come in any order, and may be late. Whenever their requests came, a bucket owes at least what this returns.
local function addTokens(at, since, first, cost)
  if cost <= 0 then return at + cost, since end
  -- What the bucket has gained between the two beginnings may have gone to the batch.
  local together, alone = at + cost - max(since - first, 0), first + cost
  if at > max(together, alone) then return at, since end
  if alone >= together then return alone, first end
  return together, min(since, first)
end

-- Each of these stores the count, and returns it.

local function settleBucket(key, size, span, sync, first, requests)
  local at, since = loadBucket(key, size, span)
  at, since = addTokens(at, since, first, requests * span)
  -- It waits for the batches of the other hosts.
  save(key, max(at - now, 0) + 2 * sync, at, span, size, struct.pack('>dd', now, since))
  return at, span, size
end

local function settleWindow(key, span, sliding, ...)
  local start = now - math.fmod(now, span)
  local added, addedBefore = windowAt(start, span, sliding, ...)
  local n, previous = windowAt(start, span, sliding, load(key))
  n, previous = max(n + added, 0), max(previous + addedBefore, 0)
  save(key, start - now + (sliding and 2 or 1) * span, start, n, previous)
  return start, n, previous
end

local reply = { now }
for i, key in ipairs(KEYS) do
  local function argument(n) return tonumber(ARGV[9 * (i - 1) + n]) end
  local kind, span = argument(1), argument(3)
  local at, n, previous
  if kind == 1 then
    -- The age is too low if Redis has stalled, and the time is wrong until the host knows Redis's clock.
    local first = min(now - argument(5), argument(6))
    at, n, previous = settleBucket(key, argument(2), span, argument(4), first, argument(8))
  else
    at, n, previous = settleWindow(key, span, kind == 4, argument(7), argument(8), argument(9))
  end
  reply[3 * i - 1], reply[3 * i], reply[3 * i + 1] = at, n, previous
end
return reply
