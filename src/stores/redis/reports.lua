-- Charges what a node has already admitted, at the time when it did as far as that can be known.
-- `stored` is the key's state before this call, if it had one.
local function report(usage, stored, tokens, spentAt, unrefilled, keepFor)
  if tokens == 0 then
    return
  end
  local limit, algorithm = usage.limit, usage.limit.algorithm
  tokens = min(tokens, MAX_USED - usage.used)
  if algorithm.refills then
    -- Refill that overflowed since the last write would have paid for this, had it been known.
    local overflow = limit.startsEmpty and 0 or tokens
    if stored then
      local $USAGE.fields = struct.unpack($USAGE.format, stored)
      overflow = max(0, floor((usage.at - at) * limit.refillTokens / limit.refillTime) - used)
    end
    usage.used = max(usage.used + tokens - min(tokens, overflow), unrefilled)
  else
    local start = algorithm.windowAt and algorithm.windowAt(limit, usage.at) or usage.at - usage.at % limit.period
    if spentAt >= start then
      usage.used = usage.used + tokens
    else
      -- What the last window had no room for is repaid by this one.
      local fitting = min(tokens, max(0, limit.capacity - usage.carry))
      usage.carry, usage.used = usage.carry + fitting, usage.used + tokens - fitting
    end
  end
  -- The other nodes' reports of the same moments must find this one, even if the key looks fresh.
  usage.changed, usage.keepUntil = true, usage.at + keepFor
end
