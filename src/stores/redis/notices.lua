-- The log of notices, in one hash. Fields `first` to `last` are its records, with gaps where a later
-- record has replaced one, and `=SUBJECT` is the number of a subject's record.
-- A record is a line of four fields between tabs: when it ends in ms, its time, subject and text.
local log = KEYS[1]
local verb, nowMs, rest = string.match(ARGV[1], '^(%a+) (%d+) (.*)$')
local MAX_RECORDS, PAGE = 1e6, 256
local function whole(number)
  return string.format('%d', number)
end
local function get(field)
  return tonumber(redis.call('HGET', log, field))
end
local function fieldsOf(record)
  local ends, at, subject = string.match(record, '^(%d+)\t(%d+)\t([^\t]*)')
  return tonumber(ends), tonumber(at), '=' .. subject
end

if verb == 'read' then
  local last = get('last') or 0
  local from = math.max(tonumber(rest) + 1, get('first') or 1)
  local upTo = math.min(last, from + PAGE - 1)
  local records = {}
  for number = from, upTo do
    records[#records + 1] = redis.call('HGET', log, whole(number)) or nil
  end
  return { upTo, table.concat(records, '\n') }
end

nowMs = tonumber(nowMs)
if nowMs == 0 then
  local time = redis.call('TIME')
  nowMs = time[1] * 1000 + math.floor(time[2] / 1000)
end
-- Numbers start from the time, so that those of a new log are above any that a node remembers.
local before = get('last') or nowMs * 1000
local first, last, count, ends = get('first') or before + 1, before, get('count') or 0, get('ends') or 0
local function append(record, subject)
  last = last + 1
  redis.call('HSET', log, whole(last), record, subject, whole(last))
end

local channel, lines = string.match(rest, '^([^\n]*)\n(.*)$')
local posted = {}
for record in string.gmatch(lines, '[^\n]+') do
  local recordEnds, at, subject = fieldsOf(record)
  local number = redis.call('HGET', log, subject)
  local earlier = number and redis.call('HGET', log, number)
  if not earlier or select(2, fieldsOf(earlier)) < at then
    append(record, subject)
    posted[#posted + 1], ends = record, math.max(ends, recordEnds)
    if earlier then
      redis.call('HDEL', log, number)
    else
      count = count + 1
    end
  end
end
if #posted == 0 then
  return 0
end

-- Each record pays for tidying the oldest few. One that is still wanted moves to the end.
for _ = 1, 3 * #posted do
  local record = first < before and redis.call('HGET', log, whole(first))
  if record then
    local recordEnds, _, subject = fieldsOf(record)
    if recordEnds <= nowMs or count > MAX_RECORDS then
      redis.call('HDEL', log, subject)
      count = count - 1
    elseif last - first > 2 * count + PAGE then
      append(record, subject)
    else
      break
    end
    redis.call('HDEL', log, whole(first))
  elseif first >= before then
    break
  end
  first = first + 1
end
redis.call('HSET', log, 'first', whole(first), 'last', whole(last), 'count', whole(count), 'ends', whole(ends))
redis.call('PEXPIREAT', log, whole(ends))
-- Without the right to publish, nodes learn of these with their next heartbeat.
redis.pcall('PUBLISH', channel, whole(before) .. ' ' .. whole(last) .. '\n' .. table.concat(posted, '\n'))
return 0
