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
    local start = windowAt(usage.limit, now)
    if usage.at < start then
      beginWindow(usage, start)
    end
    usage.at = now
  end,

  available = unspent,
  windowAt = windowAt,

  timeUntilFresh = function(usage)
    local limit = usage.limit
    local _, ending = windowAt(limit, usage.at)
    return usage.used > 0 and ending - usage.at + windowsToRepay(limit, usage.used) * limit.period or 0
  end,

  charge = spend,

  refund = function(usage, tokens, chargedAt)
    if chargedAt >= windowAt(usage.limit, usage.at) then
      giveBack(usage, tokens)
    end
  end,
}
