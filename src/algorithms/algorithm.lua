-- The twin of algorithm.ts. Each algorithm adds itself to this table.
local algorithms = {}
local floor, min, max = math.floor, math.min, math.max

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
