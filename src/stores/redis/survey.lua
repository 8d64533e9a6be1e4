-- Gives the next keys that match a pattern, or nothing when all have been given. The cursor is kept in
-- Redis, so a fleet goes through the keys once, however many nodes it has.
local pattern, lifeMs = unpack(cjson.decode(ARGV[1]))
local cursor = redis.call('MGET', KEYS[1])[1] or '0'
if cursor == 'done' then
  return false
end
local found = redis.call('SCAN', cursor, 'MATCH', pattern, 'COUNT', '1000')
redis.call('SET', KEYS[1], found[1] == '0' and 'done' or found[1], 'PX', lifeMs)
return found[2]
