-- The twin of steps.ts. Each algorithm adds itself to this table, under its tag.
local algorithms = {}
-- Set by log.lua, in a script that needs it.
local Log
local floor, min, max = math.floor, math.min, math.max

-- Lua 5.4 writes a whole double as 1.0, and refuses to format any other as a whole number.
local function whole(number)
  return string.format('%d', floor(number))
end

local function unspent(usage)
  return usage.limit.capacity - usage.used
end

local function spend(usage, tokens)
  usage.used = usage.used + tokens
end

local function giveBack(usage, tokens)
  local fromExcess = min(usage.excess, tokens)
  usage.excess = usage.excess - fromExcess
  usage.used = max(0, usage.used - (tokens - fromExcess))
end

local function withoutNewDebt(tokens, from, to)
  return min(tokens, to.capacity + max(0, tokens - from.capacity))
end

local function epochWindowStart(usage, time)
  return floor(time / usage.limit.period) * usage.limit.period
end

local function refundToEitherWindow(usage, tokens, chargedAt)
  local start = epochWindowStart(usage, usage.at)
  if chargedAt >= start then
    giveBack(usage, tokens)
  elseif chargedAt >= start - usage.limit.period then
    usage.carry = max(0, usage.carry - tokens)
  end
end

local function beginWindow(usage, start)
  local limit = usage.limit
  local skipped = floor((start - usage.at - 1) / limit.period)
  if limit.periodic then
    local count = max(0, usage.used - skipped * limit.capacity)
    usage.carry = min(count, limit.capacity)
    usage.used = count - usage.carry
  else
    usage.carry, usage.used = skipped == 0 and usage.used or 0, 0
  end
  usage.excess = 0
end

local function windowsToRepay(limit, tokens)
  return limit.periodic and tokens > limit.capacity and math.ceil(tokens / limit.capacity) - 1 or 0
end
