-- A map is one hash. `=ID` is an entry, after the number of its last write, and `#N` is the id
-- of that write. redis-remote.ts has the calls. It uses only commands that decisions need too.
local key, input = KEYS[1], ARGV[1]
local headEnd = string.find(input, '\n', 1, true)
local verb, now, from, newEpoch, channel = unpack(cjson.decode(string.sub(input, 1, headEnd)))
local PAGE_WRITES, PAGE_BYTES = 1000, 131072

local function whole(number)
  return string.format('%d', number)
end

local head = cjson.decode(redis.call('HGET', key, 'head') or '{"format":1,"epoch":"","first":1,"last":0,"count":0,"swept":0,"ends":0}')
if head.format ~= 1 then
  return redis.error_reply('UNREADABLE a later version has written ' .. key)
end

if verb == 'read' then
  local lines, bytes, at = {}, 0, math.min(head.last, math.max(from, head.first - 1))
  local stop = math.min(head.last, at + PAGE_WRITES)
  while at < stop and bytes < PAGE_BYTES do
    at = at + 1
    local id = redis.call('HGET', key, '#' .. whole(at))
    if id then
      lines[#lines + 1] = id .. string.match(redis.call('HGET', key, '=' .. id), '\t.*')
      bytes = bytes + #lines[#lines]
    end
  end
  return { head.epoch, head.last, at, table.concat(lines, '\n') }
end

local function stored(id)
  local number, version, keepUntil = string.match(redis.call('HGET', key, '=' .. id) or '', '^(%d+)\t(%d+)\t(%d+)')
  return number, tonumber(version) or 0, number and keepUntil ~= '0' and tonumber(keepUntil) <= now
end

local function append(id, rest, oldNumber)
  head.last = head.last + 1
  redis.call('HSET', key, '=' .. id, whole(head.last) .. rest, '#' .. whole(head.last), id)
  if oldNumber then
    redis.call('HDEL', key, '#' .. oldNumber)
  else
    head.count = head.count + 1
  end
end

-- A line with only an id and a version is a condition.
local writes = {}
for line in string.gmatch(string.sub(input, headEnd + 1), '[^\n]+') do
  local id, version, keepUntil = string.match(line, '^([^\t]+)\t(%d+)\t?(%d*)')
  local number, known, hasLapsed = stored(id)
  if keepUntil == '' then
    if known > tonumber(version) and not hasLapsed then
      return false
    end
  elseif tonumber(version) > known or hasLapsed then
    writes[#writes + 1] = { id, line, number, tonumber(keepUntil) }
  end
end
local before, lines = head.last, {}
if #writes == 0 then
  return { head.epoch, before, before }
end

for i, write in ipairs(writes) do
  local id, line, number, keepUntil = unpack(write)
  append(id, string.sub(line, #id + 1), number)
  head.ends = math.max(head.ends, keepUntil)
  lines[i] = line
end

-- Each write tidies a little: lapsed entries go, and where gaps outnumber entries, the oldest move up.
for _ = 1, 2 * #writes do
  head.swept = head.swept >= before and head.first or math.max(head.first, head.swept + 1)
  local id = redis.call('HGET', key, '#' .. whole(head.swept))
  if id and select(3, stored(id)) then
    redis.call('HDEL', key, '=' .. id, '#' .. whole(head.swept))
    head.count = head.count - 1
  end
  if head.last - head.first > 2 * head.count + 100 then
    id = redis.call('HGET', key, '#' .. whole(head.first))
    if id then
      append(id, string.match(redis.call('HGET', key, '=' .. id), '\t.*'), whole(head.first))
    end
    head.first = head.first + 1
  end
end

head.epoch = head.epoch == '' and newEpoch or head.epoch
redis.call('HSET', key, 'head', cjson.encode(head))
-- The margin lets a heartbeat unlink the bans before they expire.
redis.call('PEXPIREAT', key, whole(head.ends + 5000))
if channel ~= '' then
  -- Without the right to publish, the heartbeat still tells of it.
  redis.pcall('PUBLISH', channel, table.concat({ head.epoch, whole(before), whole(head.last) }, ' ') .. '\n' .. table.concat(lines, '\n'))
end
return { head.epoch, before, head.last }
