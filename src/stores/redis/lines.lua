-- One line of processes that wait for the same keys. redis-lines.ts has the steps. Places are in
-- order of rank, and then of when each was last served. Only the first has a deadline, so the
-- others need not show that they are alive until their turn comes.
local key, step = KEYS[1], cjson.decode(ARGV[1])
local GRACE_MS, KEPT_MS = 1000, 60000
local now = math.floor(realNow / 1000)
local found = redis.call('MGET', key)[1]
local line = found and cjson.decode(found) or { places = {}, due = 0, at = '0' }
local places = line.places
local first = places[1] and places[1].id

if first and first ~= step.place and line.due <= now then
  table.remove(places, 1)
end

local own, index
for i, place in ipairs(places) do
  if place.id == step.place then
    own, index = table.remove(places, i), i
    break
  end
end

if step.verb == 'clear' then
  places = {}
elseif step.verb == 'stand' then
  if not own or step.servedAgoMs or own.rank ~= step.rank then
    local since = own and not step.servedAgoMs and own.since or now - (step.servedAgoMs or 0)
    own, index = { id = step.place, rank = step.rank, since = since }, #places + 1
    for i, place in ipairs(places) do
      if place.rank > own.rank or (place.rank == own.rank and place.since > since) then
        index = i
        break
      end
    end
  end
  table.insert(places, index, own)
end

if step.verb == 'stand' and index == 1 then
  line.due = now + step.backInMs + GRACE_MS
elseif not places[1] or places[1].id ~= first then
  line.due = now + GRACE_MS
elseif step.verb == 'wake' then
  line.due = math.min(line.due, now + GRACE_MS)
end

-- It orders the news, so it always grows. cjson would round a number of this size.
line.at = string.format('%.0f', math.max(realNow, tonumber(line.at) + 1))
if places[1] then
  redis.call('SET', key, cjson.encode(line), 'PX', string.format('%d', line.due - now + KEPT_MS))
elseif found then
  redis.call('UNLINK', key)
end

local words = { step.line, line.at, step.place or '', string.format('%d', line.due - now) }
for _, place in ipairs(places) do
  table.insert(words, place.id)
end
local news = table.concat(words, ' ')
-- Without the right to publish, the next in line would never hear of its turn.
if type(redis.pcall('PUBLISH', step.channel, news)) == 'table' then
  return ''
end
return news
