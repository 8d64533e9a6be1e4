-- A sliding log in a hash, laid out so that no step reads or writes more than a small part of it.
--
-- A run is a string of (time, running total) pairs. Each numbered field is a block: a run whose
-- totals count from its own start. The field `log` is a header, and then the index: a run with the
-- last time and the whole total at the end of each block. The index has the last word on a block's
-- sum, so that a refund can empty many blocks without visiting them.
Log = { damaged = {} }
do
  local PAIR, HEADER, FORMAT = 16, 17, 76
  local BLOCK_PAIRS, BLOCK_SUM, RESTART_TOTALS_AT = 256, 2 ^ 40, 2 ^ 50

  local function pairAt(run, i)
    return struct.unpack('<dd', run, i * PAIR - 15)
  end

  -- The first pair whose time (offset 0) or total (offset 8) is above the bound.
  local function firstAbove(run, offset, bound)
    local low, high = 1, #run / PAIR + 1
    while low < high do
      local middle = floor((low + high) / 2)
      if struct.unpack('<d', run, middle * PAIR - 15 + offset) > bound then
        high = middle
      else
        low = middle + 1
      end
    end
    return low
  end

  local function mapTotals(run, from, change)
    local parts = { string.sub(run, 1, (from - 1) * PAIR) }
    for i = from, #run / PAIR do
      local time, total = pairAt(run, i)
      parts[#parts + 1] = struct.pack('<dd', time, change(total))
    end
    return table.concat(parts)
  end

  local function totalBefore(log, i)
    return i == 1 and log.base or select(2, pairAt(log.index, i - 1))
  end

  local function blockAt(log, i)
    if not log.blocks[i] then
      local block = redis.call('HGET', log.key, whole(log.first + i - 1))
      if not block or #block == 0 or #block % PAIR ~= 0 then
        -- The batch goes on with a stand-in, and is thrown away before it writes.
        table.insert(Log.damaged, log.key)
        block = struct.pack('<dd', log.latest, math.huge)
      end
      log.blocks[i] = block
    end
    return log.blocks[i]
  end

  -- Entries of one instant gather in `pending`, and are written as one.
  local function flush(log)
    if log.pending == 0 then
      return
    end
    local last = #log.index / PAIR
    local sum = last > 0 and totalBefore(log, last + 1) - totalBefore(log, last) or BLOCK_SUM
    local block = sum < BLOCK_SUM and blockAt(log, last)
    if not block or #block >= BLOCK_PAIRS * PAIR then
      last, block, sum = last + 1, '', 0
    end
    log.blocks[last] = block .. struct.pack('<dd', log.latest, sum + log.pending)
    log.index = string.sub(log.index, 1, (last - 1) * PAIR) .. struct.pack('<dd', log.latest, log.total)
    log.dirty[last], log.pending = true, 0
  end

  -- Gives nothing for a key that holds something else.
  function Log.open(key)
    local log = { key = key, first = 1, base = 0, index = '', latest = 0, total = 0, pending = 0, blocks = {}, dirty = {} }
    local stored = redis.pcall('HGET', key, 'log')
    if not stored then
      return redis.call('EXISTS', key) == 0 and log
    elseif type(stored) == 'string' and #stored > HEADER and #stored % PAIR == HEADER % PAIR and string.byte(stored) == FORMAT then
      log.first, log.base = struct.unpack('<dd', stored, 2)
      log.index = string.sub(stored, HEADER + 1)
      log.latest, log.total = pairAt(log.index, #log.index / PAIR)
      return log
    end
  end

  function Log.totalUpTo(log, time)
    if time >= log.latest then
      return log.total
    end
    local i = firstAbove(log.index, 0, time)
    local before = totalBefore(log, i)
    if i > #log.index / PAIR then
      return before
    end
    local block = blockAt(log, i)
    local j = firstAbove(block, 0, time)
    return j == 1 and before or min(before + select(2, pairAt(block, j - 1)), totalBefore(log, i + 1))
  end

  -- The time of the entry with which the running total reaches `total`.
  function Log.timeOfTotal(log, total)
    if total > log.total - log.pending then
      return log.latest
    end
    local i = firstAbove(log.index, 8, total - 1)
    local block = blockAt(log, i)
    return (pairAt(block, firstAbove(block, 8, total - totalBefore(log, i) - 1)))
  end

  function Log.add(log, time, tokens)
    log.latest, log.pending, log.total = time, log.pending + tokens, log.total + tokens
  end

  -- Takes out the tokens between two running totals.
  function Log.cut(log, from, upTo)
    flush(log)
    local function cut(total)
      return total <= from and total or max(from, total - (upTo - from))
    end
    local i = firstAbove(log.index, 8, upTo - 1)
    local before, ending = totalBefore(log, i), totalBefore(log, i + 1)
    local block = blockAt(log, i)
    log.blocks[i] = mapTotals(block, firstAbove(block, 8, from - before), function(total)
      return cut(min(before + total, ending)) - cut(before)
    end)
    log.index = mapTotals(log.index, firstAbove(log.index, 8, from), cut)
    log.dirty[i], log.total = true, cut(log.total)
  end

  -- Gives the commands that store the log, less the blocks that ended by `expiredUpTo`.
  function Log.commands(log, expiredUpTo, expiry)
    flush(log)
    local gone = firstAbove(log.index, 0, expiredUpTo) - 1
    local base, index = totalBefore(log, gone + 1), string.sub(log.index, gone * PAIR + 1)
    if base > RESTART_TOTALS_AT then
      index = mapTotals(index, 1, function(total)
        return total - base
      end)
      base = 0
    end
    local set = { 'HSET', log.key, 'log', struct.pack('<Bdd', FORMAT, log.first + gone, base) .. index }
    for i in pairs(log.dirty) do
      set[#set + 1], set[#set + 2] = whole(log.first + i - 1), log.blocks[i]
    end
    local commands = { set, { 'PEXPIREAT', log.key, expiry } }
    for i = 1, gone do
      if i % 1000 == 1 then
        commands[#commands + 1] = { 'HDEL', log.key }
      end
      table.insert(commands[#commands], whole(log.first + i - 1))
    end
    return commands
  end
end
