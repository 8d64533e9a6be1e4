-- The twin of sliding-window.ts.
algorithms.sw = {
  advance = function(usage, now)
    local start = epochWindowStart(usage, now)
    if usage.at < start then
      beginWindow(usage, start)
    end
    usage.at = now
  end,

  available = function(usage)
    local period = usage.limit.period
    local left = epochWindowStart(usage, usage.at) + period - usage.at
    return unspent(usage) - divide(usage.carry, left, period - 1, period)
  end,

  timeUntilFresh = function(usage)
    local period = usage.limit.period
    local left = epochWindowStart(usage, usage.at) + period - usage.at
    if usage.used > 0 then
      return left + (1 + windowsToRepay(usage.limit, usage.used)) * period
    end
    return usage.carry > 0 and left or 0
  end,

  charge = spend,

  refund = refundToEitherWindow,

  convertCarry = function(usage, limit)
    return withoutNewDebt(usage.carry, usage.limit, limit)
  end,
}
