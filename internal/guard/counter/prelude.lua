-- What both scripts begin with: the time, in microseconds, and how a count is stored.
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

-- A count is three numbers. What follows them is settle.lua's, and others overlook it.
local function load(key)
  local packed = redis.call('GET', key)
  if not packed then return 0, 0, 0, '' end
  local at, n, previous, rest = struct.unpack('>ddd', packed)
  return at, n, previous, packed:sub(rest)
end

local function save(key, life, at, n, previous, rest)
  redis.call('SET', key, struct.pack('>ddd', at, n, previous) .. (rest or ''), 'PX', ceil(life / 1000) + 1)
end

-- Returns n and previous of a count, as they are in the window that begins at start.
local function windowAt(start, span, sliding, at, n, previous)
  if at == start then return n, previous end
  return 0, (sliding and at == start - span) and n or 0
end

