-- A register: a hash of entries by id, and their ids in the order of writing. register-hub.ts has the calls.
local entries, order = KEYS[1], KEYS[2]
local input = ARGV[1]
local headEnd = string.find(input, '\n', 1, true)
local verb, now, newEpoch, channel, from = unpack(cjson.decode(string.sub(input, 1, headEnd)))
local FORMAT, OWN_FIELDS, PAGE = '1', 4, 500

local function whole(number)
  return string.format('%d', number)
end

-- No id starts with a space.
local format, epoch, last, swept = unpack(redis.call('HMGET', entries, ' format', ' epoch', ' last', ' swept'))
if format and format ~= FORMAT then
  return redis.error_reply('UNREADABLE a later version has written ' .. entries)
end
-- One of the two keys may have been evicted. The nodes then put everything back.
if redis.call('ZCARD', order) ~= math.max(0, redis.call('HLEN', entries) - OWN_FIELDS) then
  redis.call('UNLINK', entries, order)
  epoch, last, swept = false, 0, 0
end
last = tonumber(last) or 0

if verb == 'read' then
  local found = redis.call('ZRANGEBYSCORE', order, '(' .. whole(from), '+inf', 'WITHSCORES', 'LIMIT', 0, PAGE)
  local lines = {}
  for i = 1, #found, 2 do
    lines[#lines + 1] = found[i] .. '\t' .. redis.call('HGET', entries, found[i])
  end
  return { epoch or '', last, #lines == PAGE and tonumber(found[#found]) or last, table.concat(lines, '\n') }
end

local function stored(id)
  local version, keepUntil = string.match(redis.call('HGET', entries, id) or '0\t0\t', '^(%d+)\t(%d+)')
  return tonumber(version), keepUntil ~= '0' and tonumber(keepUntil) <= now
end

-- A line with only an id and a version is a condition.
local writes = {}
for line in string.gmatch(string.sub(input, headEnd + 1), '[^\n]+') do
  local id, version, keepUntil = string.match(line, '^([^\t]+)\t(%d+)\t?(%d*)')
  local known, hasLapsed = stored(id)
  if keepUntil == '' then
    if known > tonumber(version) and not hasLapsed then
      return 0
    end
  elseif tonumber(version) > known or hasLapsed then
    writes[#writes + 1] = { id, line, tonumber(keepUntil) }
  end
end
if #writes == 0 then
  return 1
end

local life = epoch and redis.call('PTTL', entries) or 0
local before, lines = last, {}
epoch = epoch or newEpoch
-- The first write is one that a full Redis refuses, before anything has changed.
redis.call('HSET', entries, ' format', FORMAT, ' epoch', epoch, ' last', whole(last + #writes), ' swept', swept or 0)
for i, write in ipairs(writes) do
  local id, line, keepUntil = unpack(write)
  last = last + 1
  redis.call('HSET', entries, id, string.sub(line, #id + 2))
  redis.call('ZADD', order, whole(last), id)
  life = (life == -1 or keepUntil == 0) and -1 or math.max(life, keepUntil - now, 1)
  lines[i] = line
end

-- Each write looks at two older entries, so lapsed ones go faster than new ones come.
local older = redis.call('ZRANGEBYSCORE', order, '(' .. (swept or 0), whole(before), 'WITHSCORES', 'LIMIT', 0, 2 * #writes)
for i = 1, #older, 2 do
  if select(2, stored(older[i])) then
    redis.call('HDEL', entries, older[i])
    redis.call('ZREM', order, older[i])
  end
end
redis.call('HSET', entries, ' swept', #older == 4 * #writes and older[#older] or 0)
for _, key in ipairs(KEYS) do
  if life == -1 then
    redis.call('PERSIST', key)
  else
    redis.call('PEXPIRE', key, whole(life))
  end
end
-- Without the right to publish, the heartbeat still tells of it.
redis.pcall('PUBLISH', channel, epoch .. ' ' .. whole(before) .. ' ' .. whole(last) .. '\n' .. table.concat(lines, '\n'))
return 1
