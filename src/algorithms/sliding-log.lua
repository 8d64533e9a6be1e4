-- The twin of sliding-log.ts. `usage.log` is a log of running totals: see stores/redis/log.lua.
algorithms.sl = {
  advance = function(usage, now)
    usage.at = now
    usage.expired = Log.totalUpTo(usage.log, now - usage.limit.period)
    usage.used = usage.log.total - usage.expired
  end,

  available = unspent,

  timeUntilFresh = function(usage)
    if usage.used == 0 then
      return 0
    end
    return Log.timeOfTotal(usage.log, usage.log.total) + usage.limit.period - usage.at
  end,

  charge = function(usage, tokens)
    usage.used = usage.used + tokens
    Log.add(usage.log, usage.at, tokens)
  end,

  refund = function(usage, tokens, chargedAt)
    local upTo = Log.totalUpTo(usage.log, chargedAt)
    local from = max(usage.expired, upTo - tokens)
    if from < upTo then
      Log.cut(usage.log, from, upTo)
      usage.used = usage.used - (upTo - from)
    end
  end,

  -- All that the node needs to work out the figures of a cost: what is used, the time of the entry
  -- that must leave before the cost fits, and the time of the newest.
  summarize = function(usage, cost)
    if usage.used == 0 then
      return 0, 0, 0
    end
    local log = usage.log
    local newest = Log.timeOfTotal(log, log.total)
    local mustLeave = usage.used + cost - usage.limit.capacity
    local blocks = mustLeave > 0 and mustLeave < usage.used
    return usage.used, blocks and Log.timeOfTotal(log, usage.expired + mustLeave) or newest, newest
  end,
}
