-- Sets realNow to Redis's time in epoch microseconds. scripts.ts puts this before each script that needs it.
local realNow = redis.pcall('TIME')
if realNow[1] then
  realNow = realNow[1] * 1e6 + realNow[2]
else
  -- Some hosted services keep TIME from scripts. A key that expires at a known time shows the same
  -- clock in its time to live, so borrow the first key, and leave it as it was.
  local key, FAR_MS = KEYS[1], 9e12
  local lifeMs = redis.call('PTTL', key)
  -- A full Redis refuses only a script's first write, and would not refuse PEXPIREAT.
  local wasAbsent = redis.call('SET', key, '', 'PX', '1000', 'NX')
  redis.call('PEXPIREAT', key, string.format('%d', FAR_MS))
  local nowMs = FAR_MS - redis.call('PTTL', key)
  if wasAbsent then
    redis.call('UNLINK', key)
  elseif lifeMs >= 0 then
    redis.call('PEXPIREAT', key, string.format('%d', nowMs + math.max(lifeMs, 2)))
  end
  -- Take the end of the millisecond, so that no lease is given longer than its window has left.
  realNow = nowMs * 1000 + 999
end
