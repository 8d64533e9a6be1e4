-- This algorithm's part in stores/redis/consume.lua.
if at >= windowStart then
  oldExpiry = used > 0 and windowEnd or 0
else
  carry, used = 0, 0
end
$afterCharge
expiry = windowEnd
