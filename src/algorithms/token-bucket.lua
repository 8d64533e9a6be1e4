-- The twin of token-bucket.ts.
algorithms.tb = {
  refills = true,

  advance = function(usage, now)
    local limit = usage.limit
    local tokens, carry = divide(now - usage.at, limit.refillTokens, usage.carry, limit.refillTime)
    if tokens >= usage.used then
      usage.used, usage.carry, usage.excess = 0, 0, 0
    else
      usage.used, usage.carry = usage.used - tokens, carry
    end
    usage.at = now
  end,

  available = unspent,

  timeUntilFresh = function(usage)
    local refillTokens = usage.limit.refillTokens
    return (divide(usage.used, usage.limit.refillTime, refillTokens - 1 - usage.carry, refillTokens))
  end,

  charge = spend,

  refund = function(usage, tokens)
    giveBack(usage, tokens)
    if usage.used == 0 then
      usage.carry, usage.excess = 0, 0
    end
  end,

  convertCarry = function(usage, limit)
    return (divide(usage.carry, limit.refillTime, 0, usage.limit.refillTime))
  end,
}
algorithms.lb = algorithms.tb
