-- Notes how this node defines each of its limits, and gives those that another node has long defined
-- otherwise. Each key is one limit's name, with a line for each definition that is in use:
-- when it was first seen in ms, when it was last seen, its signature and its description, between tabs.
local nowMs, lifeMs, rolloutMs, definitions = unpack(cjson.decode(ARGV[1]))
local MAX_LINES = 8
local stored, conflicts = redis.call('MGET', unpack(KEYS)), {}

for i = 1, #KEYS do
  local signature, description = unpack(definitions[i])
  local ownSince, ownSeen, rivalSince, rival, lines = nowMs, 0, nowMs, nil, {}
  for line, since, seen, other, text in string.gmatch(stored[i] or '', '((%d+)\t(%d+)\t([^\t]*)\t([^\n]*))') do
    since, seen = tonumber(since), tonumber(seen)
    if math.abs(nowMs - seen) < lifeMs then
      if other == signature then
        ownSince, ownSeen = since, seen
      elseif #lines < MAX_LINES - 1 then
        lines[#lines + 1] = line
        -- One that has just gone is not held against the time until it lapses.
        if since < rivalSince and nowMs - seen < lifeMs / 2 then
          rivalSince, rival = since, text
        end
      end
    end
  end
  -- Nodes that agree share a line, so most calls have nothing to write.
  if nowMs - ownSeen > lifeMs / 4 then
    lines[#lines + 1] = string.format('%d\t%d\t%s\t%s', ownSince, nowMs, signature, description)
    redis.call('SET', KEYS[i], table.concat(lines, '\n'), 'PX', string.format('%d', lifeMs))
  end
  if rival and nowMs - math.max(ownSince, rivalSince) >= rolloutMs then
    conflicts[#conflicts + 1] = { i - 1, rival }
  end
end
return conflicts
