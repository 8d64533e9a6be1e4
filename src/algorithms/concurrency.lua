-- The twin of concurrency.ts.
algorithms.cc = {
  advance = function(usage, now)
    local start = epochWindowStart(usage, now)
    if usage.at < start then
      usage.carry = usage.at >= start - usage.limit.period and usage.used + usage.excess or 0
      usage.used, usage.excess = 0, 0
    end
    usage.at = now
  end,

  available = function(usage)
    return unspent(usage) - usage.excess - usage.carry
  end,

  timeUntilFresh = function(usage)
    local left = epochWindowStart(usage, usage.at) + usage.limit.period - usage.at
    if usage.used + usage.excess > 0 then
      return left + usage.limit.period
    end
    return usage.carry > 0 and left or 0
  end,

  charge = spend,
  refund = refundToEitherWindow,

  convertCarry = function(usage)
    return usage.carry
  end,
}
