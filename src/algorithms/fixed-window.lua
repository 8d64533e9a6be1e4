-- The twin of fixed-window.ts. Lua has no time zones, so a calendar limit brings its present window.
local function windowAt(limit, time)
  if limit.windowEnd == 0 then
    local start = floor(time / limit.period) * limit.period
    return start, start + limit.period
  elseif time < limit.windowStart then
    return -math.huge, limit.windowStart
  elseif time >= limit.windowEnd then
    return limit.windowEnd, time + limit.period
  end
  return limit.windowStart, limit.windowEnd
end

algorithms.fw = {
  advance = function(usage, now)
    if usage.at < windowAt(usage.limit, now) then
      usage.used, usage.excess = 0, 0
    end
    usage.at = now
  end,

  available = unspent,

  timeUntilFresh = function(usage)
    local _, ending = windowAt(usage.limit, usage.at)
    return usage.used > 0 and ending - usage.at or 0
  end,

  charge = spend,

  refund = function(usage, tokens, chargedAt)
    if chargedAt >= windowAt(usage.limit, usage.at) then
      giveBack(usage, tokens)
    end
  end,
}
