-- The commonest batch: requests of one cost, on one limit. Redis pays for every table and function
-- on every call, so scripts.ts pastes in the two halves of one algorithm's .inline.lua file.
-- It gives up, having written nothing, on a key that needs more than this.
local call, unpackBytes, packBytes, input, keys = redis.call, struct.unpack, struct.pack, ARGV[1], KEYS
local byte, find, asText = string.byte, string.find, string.format
local $UNIFORM.fields = unpackBytes($UNIFORM.format, input)
local $STATE.fields = unpackBytes($STATE.format, input, $UNIFORM.next)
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
local terms = string.sub(input, $UNIFORM.bytes + $STATE.excess, $UNIFORM.bytes + $STATE.bytes)
-- A batch of single charges has at most 64 keys, which is well within what unpack can take.
local states, absent = call('MGET', unpack(keys))
for i = 1, #keys do
  local state = states[i]
  if not state then
    absent = absent or {}
    absent[#absent + 1] = keys[i]
  elseif #state ~= $STATE.bytes or not find(state, terms, $STATE.excess, true) then
    return false
  end
end
if absent and call('EXISTS', unpack(absent)) > 0 then
  return false
end

for i = 1, #keys do
  local state, at, used, carry = states[i], 0, 0, 0
  if state then
    $USAGE.fields = unpackBytes($USAGE.format, state)
  end

  local room, expiry, oldExpiry = capacity + queue, 0, 0
  $beforeCharge
  at = at > now and at or now
  room = room - used
  if room >= cost then
    local tokens = cost * byte(input, $UNIFORM.bytes + $STATE.bytes + i)
    used = used + (tokens <= room and tokens or room - room % cost)
    $afterCharge
    local packed = packBytes($USAGE.format, $USAGE.fields)
    local expiryMs = expiry ~= oldExpiry and (expiry < 9e15 and (expiry + 999 - (expiry + 999) % 1000) / 1000 or 9e12)
    -- A change in place costs less than SET, but for a lone key one command costs less than two.
    if state and not (expiryMs and #keys == 1) then
      call('SETRANGE', keys[i], '0', packed)
      if expiryMs then
        call('PEXPIREAT', keys[i], asText('%d', expiryMs))
      end
    else
      local lifeMs = expiryMs + 1 - (realNow - realNow % 1000) / 1000
      call('SET', keys[i], packed .. terms, 'PX', asText('%d', lifeMs > 1 and lifeMs or 1))
    end
  end
end
states[#keys + 1] = now
return states
