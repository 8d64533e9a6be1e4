-- This algorithm's part in stores/redis/consume.lua.
if at >= windowStart then
  oldExpiry = used > 0 and windowEnd + period or 0
else
  carry, used = at >= windowStart - period and used or 0, 0
end
room = room - divide(carry, period - (at > now and at or now) % period, period - 1, period)
$afterCharge
expiry = at - at % period + 2 * period
