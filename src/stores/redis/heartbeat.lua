-- Notes that a node is alive and which limits it has. heartbeat.ts describes the reply.
local mode, node, lifeMs, now, wantsInfo, limits = unpack(cjson.decode(ARGV[1]))
local nodes, newNodes, notices, scratch = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local sets = { nodes, newNodes, unpack(KEYS, 7) }
if mode == 'leave' then
  for _, set in ipairs(sets) do
    redis.call('ZREM', set, node)
  end
  return 0
end

if now == 0 then
  local time = redis.call('TIME')
  now = time[1] * 1e6 + time[2]
end
local nowMs = math.floor(now / 1000)
local function whole(number)
  return string.format('%d', number)
end
local wasAlive = (tonumber(redis.call('ZSCORE', nodes, node)) or 0) > nowMs - lifeMs
local counts = {}
for i, set in ipairs(sets) do
  -- The first write is one that a full or read-only Redis refuses, as it would a decision.
  redis.call('ZADD', set, whole(nowMs), node)
  redis.call('PEXPIREAT', set, whole(nowMs + lifeMs))
  redis.call('ZREMRANGEBYSCORE', set, '-inf', whole(nowMs - lifeMs))
  counts[i] = redis.call('ZCARD', set)
end

-- Before traffic is sent here, try each command that it needs.
if mode == 'probe' then
  redis.call('SET', scratch, '', 'PX', whole(lifeMs))
  redis.call('SETRANGE', scratch, '0', ' ')
  redis.call('UNLINK', scratch)
  redis.call('HSET', scratch, 'field', '')
  redis.call('HDEL', scratch, 'field')
end

local function info(section, pattern)
  local text = wantsInfo and redis.pcall('INFO', section)
  return type(text) == 'string' and string.match(text, pattern)
end
local server, evicted = info('server', '\nrun_id:(%w+)'), info('stats', '\nevicted_keys:(%d+)')
local lastNotice = tonumber(redis.call('HGET', notices, 'last')) or 0
local heads = (redis.call('HGET', KEYS[5], 'head') or '') .. '\n' .. (redis.call('HGET', KEYS[6], 'head') or '')
local reply = { now, wasAlive and 1 or 0, evicted and server or '', evicted or '', lastNotice, heads, limits, counts[1] }
for i = 3, #sets do
  -- A node of the first release lists no limits, so it may have any.
  reply[#reply + 1] = counts[i] + math.max(0, counts[1] - counts[2])
end
return reply
