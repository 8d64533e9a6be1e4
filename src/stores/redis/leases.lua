-- Tokens that nodes have paid for and may still spend. Each lease is (id, tokens, end), stored after
-- the key's state, oldest first. `usage.held` is their sum.
local Leases = {}

-- A bucket refills only up to its capacity less what is held, or a spike could spend both.
local function advanceBelowHeld(usage, now)
  usage.limit.algorithm.advance(usage, now)
  if usage.limit.algorithm.refills and usage.used <= usage.held then
    usage.used, usage.carry = usage.held, 0
  end
end

function Leases.read(usage, state, position)
  usage.leases, usage.held = {}, 0
  while position <= #state do
    local lease = {}
    lease.id, lease.tokens, lease.ends, position = struct.unpack('<ddd', state, position)
    table.insert(usage.leases, lease)
    usage.held = usage.held + lease.tokens
  end
end

-- A lease that has ended counts as spent at its end.
function Leases.advance(usage, now)
  local live = {}
  for _, lease in ipairs(usage.leases) do
    if lease.ends > now then
      table.insert(live, lease)
    else
      advanceBelowHeld(usage, max(usage.at, lease.ends))
      usage.held = usage.held - lease.tokens
    end
  end
  usage.leases = live
  advanceBelowHeld(usage, now)
end

function Leases.pack(usage)
  local parts = {}
  for i, lease in ipairs(usage.leases) do
    parts[i] = struct.pack('<ddd', lease.id, lease.tokens, lease.ends)
  end
  return table.concat(parts)
end

-- Replaces a node's lease with a new one. Gives the tokens granted, whether the old lease was still
-- there to carry `keep` over from, and how long the new one lasts.
function Leases.exchange(usage, want, oldId, newId, keep, back, need, life)
  local limit, algorithm = usage.limit, usage.limit.algorithm
  usage.leases, usage.held = usage.leases or {}, usage.held or 0
  local old = 0
  for i, lease in ipairs(usage.leases) do
    if lease.id == oldId then
      old = table.remove(usage.leases, i).tokens
      break
    end
  end
  keep = min(keep, old)
  algorithm.refund(usage, min(back, old - keep), usage.at)

  -- Beyond what waits for it, a node takes at most half, so that others find some left.
  local available = max(0, algorithm.available(usage))
  local granted = min(available, max(need, min(want, floor(available / 2))))
  algorithm.charge(usage, granted)
  if algorithm.windowAt then
    life = min(life, select(2, algorithm.windowAt(limit, usage.at)) - usage.at)
  end
  if keep + granted > 0 then
    table.insert(usage.leases, { id = newId, tokens = keep + granted, ends = usage.at + life })
  end
  usage.held, usage.changed = usage.held - old + keep + granted, usage.changed or old + granted > 0
  return granted, old > 0 and 1 or 0, life
end
