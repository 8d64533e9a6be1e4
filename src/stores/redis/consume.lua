-- The commonest batch: requests of one cost, on one limit that is not a log. Redis pays for every
-- table and function on every call, so this has the algorithms inline, and takes two thirds of the
-- time of decide.lua. It gives up, having written nothing, on a key that needs more than this.
local call, unpackBytes, packBytes, input, keys = redis.call, struct.unpack, struct.pack, ARGV[1], KEYS
local byte, find, format = string.byte, string.find, string.format
local now, cost, queue, period, windowStart, windowEnd, _, capacity, refillTokens, refillTime, _, kind =
  unpackBytes('<ddddddddddBc2', input)
local time = call('TIME')
local realNow = time[1] * 1e6 + time[2]
if now == 0 then
  now = realNow
end
if windowEnd == 0 then
  windowStart = now - now % period
  windowEnd = windowStart + period
elseif now < windowStart or now >= windowEnd then
  return false
end

-- The end of a state that has no excess, and was written under these numbers.
local terms = string.sub(input, 49, 81)
local states, absent = call('MGET', unpack(keys))
for i = 1, #keys do
  local state = states[i]
  if not state then
    absent = absent or {}
    absent[#absent + 1] = keys[i]
  elseif #state ~= 57 or not find(state, terms, 25, true) then
    return false
  end
end
if absent and call('EXISTS', unpack(absent)) > 0 then
  return false
end

for i = 1, #keys do
  local state, at, used, carry = states[i], 0, 0, 0
  if state then
    at, used, carry = unpackBytes('<ddd', state)
  end

  local room, expiry, oldExpiry = capacity + queue, windowEnd, 0
  if kind == 'tb' then
    oldExpiry = at + (used * refillTime - carry) / refillTokens
    if state and at < now then
      local sum, tokens = (now - at) * refillTokens + carry, 0
      if sum < refillTime then
        carry = sum
      else
        tokens, carry = divide(now - at, refillTokens, carry, refillTime)
      end
      used = used - tokens
      if used <= 0 then
        used, carry = 0, 0
      end
    end
  elseif at >= windowStart then
    oldExpiry = used > 0 and (kind == 'sw' and windowEnd + period or windowEnd) or 0
  else
    carry, used = kind == 'sw' and at >= windowStart - period and used or 0, 0
  end
  at = at > now and at or now
  if kind == 'sw' then
    room = room - divide(carry, period - at % period, period - 1, period)
    expiry = at - at % period + 2 * period
  end

  room = room - used
  if room >= cost then
    local tokens = cost * byte(input, 83 + i)
    used = used + (tokens <= room and tokens or room - room % cost)
    if kind == 'tb' then
      -- As in decide.lua.
      expiry = at + (used * refillTime - carry) / refillTokens
      expiry, oldExpiry = expiry - expiry % 5e5 + 1e6, oldExpiry - oldExpiry % 5e5 + 1e6
    end
    local packed = packBytes('<ddd', at, used, carry)
    local expiryMs = expiry ~= oldExpiry and (expiry < 9e15 and (expiry + 999 - (expiry + 999) % 1000) / 1000 or 9e12)
    -- A change in place costs less than SET, but for a lone key one command costs less than two.
    if state and not (expiryMs and #keys == 1) then
      call('SETRANGE', keys[i], '0', packed)
      if expiryMs then
        call('PEXPIREAT', keys[i], format('%d', expiryMs))
      end
    else
      local lifeMs = expiryMs + 1 - (realNow - realNow % 1000) / 1000
      call('SET', keys[i], packed .. terms, 'PX', format('%d', lifeMs > 1 and lifeMs or 1))
    end
  end
end
states[#keys + 1] = now
return states
