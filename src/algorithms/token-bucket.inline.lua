-- This algorithm's part in stores/redis/consume.lua.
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
$afterCharge
-- Rounded up as in decide.lua.
expiry = at + (used * refillTime - carry) / refillTokens
expiry, oldExpiry = expiry - expiry % 5e5 + 1e6, oldExpiry - oldExpiry % 5e5 + 1e6
