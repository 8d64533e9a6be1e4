-- The twin of arithmetic.ts. Lua has no wide integers, so a large product is kept as two doubles.

local floor, min, max = math.floor, math.min, math.max

-- Dekker's method: a * b is exactly the sum of the two results.
local function exactProduct(a, b)
  local scaledA, scaledB = a * 134217729, b * 134217729
  local highA, highB = scaledA - (scaledA - a), scaledB - (scaledB - b)
  local lowA, lowB, product = a - highA, b - highB, a * b
  return product, highA * highB - product + highA * lowB + lowA * highB + lowA * lowB
end

-- The quotient and remainder of (a * b + c) / divisor, exact for a quotient below 2^53.
local function divide(a, b, c, divisor)
  local product = a * b
  local quotient = floor((product + c) / divisor)
  if product < 2 ^ 52 then
    return quotient, product + c - quotient * divisor
  end
  local high, low = exactProduct(a, b)
  local takenHigh, takenLow = exactProduct(quotient, divisor)
  local rest = high - takenHigh + (low - takenLow) + c
  local correction = floor(rest / divisor)
  return quotient + correction, rest - correction * divisor
end
