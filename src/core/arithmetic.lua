-- The twin of arithmetic.ts: the quotient and remainder of (a * b + c) / divisor.
local function divide(a, b, c, divisor)
  local product = a * b
  if product < 2 ^ 52 then
    local rest = (product + c) % divisor
    return (product + c - rest) / divisor, rest
  end

  -- Lua has no wide integers. By Dekker's method, x * y is exactly the sum of the two results.
  local function exactProduct(x, y)
    local scaledX, scaledY = x * 134217729.0, y * 134217729.0
    local highX, highY = scaledX - (scaledX - x), scaledY - (scaledY - y)
    local lowX, lowY = x - highX, y - highY
    return x * y, highX * highY - x * y + highX * lowY + lowX * highY + lowX * lowY
  end
  local quotient = math.floor((product + c) / divisor)
  local high, low = exactProduct(a, b)
  local takenHigh, takenLow = exactProduct(quotient, divisor)
  local rest = high - takenHigh + (low - takenLow) + c
  local correction = math.floor(rest / divisor)
  return quotient + correction, rest - correction * divisor
end
