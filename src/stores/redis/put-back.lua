-- Raises a key's usage to `seen`, which is what a node last saw of it. Any number of nodes may do so.
-- `stored` is the key's state before this call, if it had one.
local function putBack(usage, stored, seen)
  local algorithm, log = usage.limit.algorithm, usage.log
  if log then
    -- Of a log, a node knows only the count and the newest entry. One that has that entry is whole.
    local isWhole = log.latest >= seen.at and Log.totalUpTo(log, seen.at) > usage.expired
    if not isWhole and seen.at > usage.at - usage.limit.period and seen.used > usage.used then
      Log.add(log, max(min(seen.at, usage.at), log.latest), seen.used - usage.used)
      usage.used, usage.changed, usage.keep = seen.used, true, true
    end
    return
  end

  seen.limit, seen.at = usage.limit, min(seen.at, usage.at)
  local now = { limit = seen.limit, at = seen.at, used = seen.used, carry = seen.carry, excess = seen.excess }
  algorithm.advance(now, usage.at)
  if algorithm.available(now) < algorithm.available(usage) then
    usage.used, usage.excess = max(usage.used, now.used), max(usage.excess, now.excess)
    usage.carry = algorithm.refills and now.carry or max(usage.carry, now.carry)
    usage.changed, usage.keep = true, true
    -- Stored with its own time, it still looks out of date to a node that saw more.
    if not stored or struct.unpack('<d', stored, $STATE.at) < seen.at then
      usage.asSeen, seen.usedNow = seen, usage.used == now.used and now.used
    end
  end
end
