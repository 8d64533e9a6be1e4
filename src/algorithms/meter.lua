-- The twin of meter.ts: the rules that are the same for every algorithm.
local DAY, MAX_USED = 86400e6, 1e15

local function start(usage, limit, now)
  usage.limit, usage.at, usage.carry, usage.excess = limit, now, 0, 0
  usage.used = limit.startsEmpty and limit.capacity or 0
  usage.changed, usage.leases, usage.held = limit.startsEmpty, nil, nil
end

local function expiresAt(usage)
  local limit = usage.limit
  -- What is leased out of a bucket begins to refill only when its lease ends.
  local last = usage.leases and limit.algorithm.refills and usage.leases[#usage.leases]
  return max(usage.at, last and last.ends or 0) + limit.algorithm.timeUntilFresh(usage) + (limit.startsEmpty and DAY or 0)
end

-- For usage that was stored under other numbers, or that starts empty.
local function adopt(usage, limit, now)
  if now >= expiresAt(usage) then
    return start(usage, limit, now)
  end
  usage.changed = true
  if usage.limit ~= limit then
    local spent = usage.used + usage.excess
    local convertCarry = limit.algorithm.convertCarry
    usage.used = max(withoutNewDebt(usage.used, usage.limit, limit), limit.countsRefused and spent or min(spent, limit.capacity))
    usage.excess = spent - usage.used
    usage.carry = convertCarry and convertCarry(usage, limit) or 0
    usage.limit = limit
  end
end

local function adjust(usage, amount, chargedAt)
  local limit = usage.limit
  local tokens = min(amount, MAX_USED - usage.used)
  if tokens > 0 and limit.capacity > 0 then
    limit.algorithm.charge(usage, tokens)
  elseif amount < 0 then
    limit.algorithm.refund(usage, -amount, chargedAt)
  end
  usage.changed = true
end
