-- Notes that a node is alive and which limits it has. heartbeat.ts describes the reply.
local mode, node, lifeMs, now, wantsInfo, isUnlisted, ignoredGap = unpack(cjson.decode(ARGV[1]))
-- The keys after the first seven are the sets of nodes that have each of this node's limits.
local nodes, unlisted, notices, scratch, beats, bans, callerBans = unpack(KEYS, 1, 7)
local FIRST_LIMIT = 8
local BEATS_KEPT_MS = 400 * 86400000
local function whole(number)
  return string.format('%d', number)
end
if now == 0 then
  now = realNow
end
local nowMs = math.floor(now / 1000)

-- The data is whole up to the last beat that it has. What was written in a longer silence may be lost.
local gap = ''
if ignoredGap then
  local last, from, to = string.match(redis.call('MGET', beats)[1] or '', '^(%d+) (%d+) (%d+)$')
  if last == nil or nowMs - tonumber(last) > lifeMs then
    from, to = last or '0', whole(nowMs + 1)
  elseif tonumber(to) == ignoredGap then
    from, to = '0', '0'
  end
  gap = from .. ' ' .. to
  redis.call('SET', beats, whole(nowMs) .. ' ' .. gap, 'PX', whole(BEATS_KEPT_MS))
end

if mode == 'leave' then
  redis.call('ZREM', nodes, node)
  redis.call('ZREM', unlisted, node)
  for i = FIRST_LIMIT, #KEYS do
    redis.call('ZREM', KEYS[i], node)
  end
  return 0
end

local wasAlive = (tonumber(redis.call('ZSCORE', nodes, node)) or 0) > nowMs - lifeMs
local function countLive(set)
  redis.call('ZREMRANGEBYSCORE', set, '-inf', whole(nowMs - lifeMs))
  return redis.call('ZCARD', set)
end
local function join(set)
  redis.call('ZADD', set, whole(nowMs), node)
  redis.call('PEXPIREAT', set, whole(nowMs + lifeMs))
  return countLive(set)
end
-- The first write is one that a full or read-only Redis refuses, as it would a decision.
local nodeCount = join(nodes)
local unlistedCount = isUnlisted and join(unlisted) or countLive(unlisted)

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
local bansHead = redis.call('HGET', bans, 'head') or ''
local head = bansHead ~= '' and cjson.decode(bansHead)
-- Redis stops to free a hash that expires, and frees one that is unlinked in the background.
if head and head.format == 1 and head.ends <= nowMs then
  redis.call('UNLINK', bans)
  bansHead = ''
end
local heads = bansHead .. '\n' .. (redis.call('HGET', callerBans, 'head') or '')
local reply = { now, wasAlive and 1 or 0, evicted and server or '', evicted or '', lastNotice, heads, gap, nodeCount }
for i = FIRST_LIMIT, #KEYS do
  -- A node with too many limits to list may have any of them.
  reply[#reply + 1] = math.min(nodeCount, join(KEYS[i]) + unlistedCount)
end
return reply
