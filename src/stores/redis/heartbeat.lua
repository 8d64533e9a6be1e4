-- Notes that a node is alive, and gives the time, the number of live nodes, and whether it was one.
local nodes, node, lifeMs = KEYS[1], ARGV[1], tonumber(ARGV[2])
if lifeMs == 0 then
  return redis.call('ZREM', nodes, node)
end

local time = redis.call('TIME')
local nowMs = time[1] * 1000 + math.floor(time[2] / 1000)
local lastSeen = tonumber(redis.call('ZSCORE', nodes, node)) or 0
-- The first write is one that a full or read-only Redis refuses, as it would a decision.
redis.call('ZADD', nodes, nowMs, node)
redis.call('PEXPIREAT', nodes, nowMs + lifeMs)
redis.call('ZREMRANGEBYSCORE', nodes, '-inf', nowMs - lifeMs)

-- Before traffic is sent here, try each command that it needs.
local scratch = KEYS[2]
if scratch then
  redis.call('SET', scratch, '', 'PX', lifeMs)
  redis.call('SETRANGE', scratch, 0, ' ')
  redis.call('MGET', scratch)
  redis.call('EXISTS', scratch)
  redis.call('UNLINK', scratch)
  redis.call('HGET', scratch, 'field')
  redis.call('HSET', scratch, 'field', '')
  redis.call('HDEL', scratch, 'field')
end
return { time[1] * 1e6 + time[2], redis.call('ZCARD', nodes), lastSeen > nowMs - lifeMs and 1 or 0 }
