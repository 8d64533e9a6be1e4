-- The log of notices, in one hash. Fields `first` to `last` are its records, with gaps where a later
-- record has replaced one, and `=SUBJECT` is the number of a subject's record.
-- A record is a line of four fields between tabs: when it ends in ms, its time, subject and text.
-- `dropped` is the last number that was dropped for want of room, and `droppedEnds` when all such end.
local log = KEYS[1]
local verb, nowMs, rest = string.match(ARGV[1], '^(%a+) (%d+) (.*)$')
-- Redis stops to free a hash when it expires, for about a millisecond for each 2,500 records.
local MAX_RECORDS, PAGE = 25000, 256
nowMs = nowMs == '0' and math.floor(realNow / 1000) or tonumber(nowMs)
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
local count, dropped, droppedEnds = get('count') or 0, get('dropped') or 0, get('droppedEnds') or 0

if verb == 'read' then
  local last = get('last') or 0
  local from = math.max(tonumber(rest) + 1, get('first') or 1)
  local upTo = math.min(last, from + PAGE - 1)
  local records = {}
  for number = from, upTo do
    records[#records + 1] = redis.call('HGET', log, whole(number)) or nil
  end
  local hasMissed = dropped > tonumber(rest) and droppedEnds > nowMs
  return { upTo, table.concat(records, '\n'), hasMissed and 1 or 0, math.max(0, count - MAX_RECORDS) }
end

-- Numbers start from the time, so that those of a new log are above any that a node remembers.
local before = get('last') or nowMs * 1000
local first, last, ends = get('first') or before + 1, before, get('ends') or 0
local function append(record, subject)
  last = last + 1
  redis.call('HSET', log, whole(last), record, subject, whole(last))
end

-- A `trim` is a post of no records.
local channel, lines = string.match(rest, '^([^\n]*)\n?(.*)$')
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
if #posted == 0 and count <= MAX_RECORDS then
  return 0
end

-- Each record pays for tidying the oldest few. One that is still wanted moves to the end.
for _ = 1, verb == 'trim' and PAGE or 3 * #posted do
  local record = first < before and redis.call('HGET', log, whole(first))
  if record then
    local recordEnds, _, subject = fieldsOf(record)
    if recordEnds <= nowMs or count > MAX_RECORDS then
      redis.call('HDEL', log, subject)
      count = count - 1
      if recordEnds > nowMs then
        dropped, droppedEnds = first, math.max(droppedEnds, recordEnds)
      end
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
redis.call('HSET', log, 'first', whole(first), 'last', whole(last), 'count', whole(count), 'ends', whole(ends), 'dropped', whole(dropped), 'droppedEnds', whole(droppedEnds))
redis.call('PEXPIREAT', log, whole(ends))
if #posted > 0 then
  -- Without the right to publish, nodes learn of these with their next heartbeat.
  redis.pcall('PUBLISH', channel, whole(before) .. ' ' .. whole(last) .. '\n' .. table.concat(posted, '\n'))
end
return first < last and math.max(0, count - MAX_RECORDS) or 0
