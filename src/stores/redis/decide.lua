-- Runs one batch: reads every key, plays the operations in order, and then writes.
-- The reply is the usage from before and the time, on which the node plays the same operations.
-- layout.ts has the records that the $ names stand for, and wire.ts the node's side of each format.
local unpackBytes, packBytes, call = struct.unpack, struct.pack, redis.call
local STATE_BYTES = $STATE.bytes
local CONSUME, ADJUST, WRITE_BACK, LEASE, REPORT, PUT_BACK = 1, 3, 4, 5, 6, 10
local LATEST_EXPIRY = 9e15

local input = ARGV[1]
local now, limitCount, position = unpackBytes('<dH', input)
if now == 0 then
  now = realNow
end

local limits = {}
for i = 1, limitCount do
  local $LIMIT.fields = unpackBytes($LIMIT.format, input, position)
  position = position + $LIMIT.bytes
  if windowEnd > 0 and (now < windowStart or now >= windowEnd) then
    return { err = 'WEIRGATE_CLOCK ' .. whole(now) }
  end
  limits[i] = {
    algorithm = algorithms[tag],
    startsEmpty = flags % 2 == 1,
    shadow = flags % 4 >= 2,
    periodic = flags % 8 >= 4,
    countsRefused = flags >= 8,
    capacity = capacity,
    queue = queue,
    refillTokens = refillTokens,
    refillTime = refillTime,
    period = period,
    windowStart = windowStart,
    windowEnd = windowEnd,
  }
end

local function withNumbers(limit, startsEmpty, capacity, refillTokens, refillTime)
  local numbers = { startsEmpty = startsEmpty, capacity = capacity, refillTokens = refillTokens, refillTime = refillTime }
  return setmetatable(numbers, { __index = limit })
end

local function packState(usage)
  local limit = usage.limit
  local at, used, carry, excess, version = usage.at, usage.used, usage.carry, usage.excess, limit.startsEmpty and 2 or 1
  local capacity, refillTokens, refillTime = limit.capacity, limit.refillTokens, limit.refillTime
  return packBytes($STATE.format, $STATE.fields)
end

local function readState(limit, state)
  if #state < STATE_BYTES or (#state - STATE_BYTES) % 24 ~= 0 then
    return nil
  end
  local $STATE.fields = unpackBytes($STATE.format, state)
  if not ((version == 1 or version == 2) and at > 0 and used >= 0 and carry >= 0 and excess >= 0 and refillTokens > 0 and refillTime > 0) then
    return nil
  end
  local usage = { limit = limit, at = at, used = used, carry = carry, excess = excess, changed = false, keep = false, inPlace = #state == STATE_BYTES }
  if not usage.inPlace then
    Leases.read(usage, state, STATE_BYTES + 1)
  end
  local startsEmpty = version == 2
  if capacity ~= limit.capacity or refillTokens ~= limit.refillTokens or refillTime ~= limit.refillTime or startsEmpty ~= limit.startsEmpty then
    usage.limit = withNumbers(limit, startsEmpty, capacity, refillTokens, refillTime)
  end
  local latest = at > now and at or now
  if startsEmpty or usage.limit ~= limit then
    adopt(usage, limit, latest)
  end
  if usage.leases then
    Leases.advance(usage, latest)
  else
    limit.algorithm.advance(usage, latest)
  end
  return usage
end

local function readLog(limit, key)
  local log = Log.open(key)
  if log then
    local usage = { limit = limit, log = log }
    limit.algorithm.advance(usage, max(now, log.latest))
    return usage
  end
end

-- Lua's unpack fails at about 8,000 values, and one request may have more keys than that.
local SLICE = 1000
local reply = call('MGET', unpack(KEYS, 1, min(SLICE, #KEYS)))
for first = SLICE + 1, #KEYS, SLICE do
  for i, state in ipairs(call('MGET', unpack(KEYS, first, min(first + SLICE - 1, #KEYS)))) do
    reply[first + i - 1] = state
  end
end
local usages = {}

-- Gives the keys that hold something which this version cannot read.
local function readKeys()
  local unreadable, absent = {}, {}
  for i = 1, #KEYS do
    local number
    number, position = unpackBytes('<H', input, position)
    -- A key without a limit is being reset, whatever it holds.
    local limit, state = limits[number], reply[i]
    if not limit then
      reply[i] = false
    elseif limit.algorithm.summarize then
      usages[i], reply[i] = readLog(limit, KEYS[i]), false
    elseif state then
      usages[i] = readState(limit, state)
      -- The node knows nothing of leases, so it gets the usage as of now, and what is held.
      if usages[i] and usages[i].leases then
        reply[i] = packState(usages[i]) .. packBytes('<d', usages[i].held)
      end
    else
      usages[i] = { limit = limit, at = now, used = 0, carry = 0, excess = 0, changed = false, keep = false }
      absent[#absent + 1] = KEYS[i]
      if limit.startsEmpty then
        start(usages[i], limit, now)
      end
    end
    if limit and not usages[i] then
      unreadable[#unreadable + 1] = KEYS[i]
    end
  end
  -- MGET takes a key of another type for an absent one.
  for first = 1, #absent, SLICE do
    local last = min(first + SLICE - 1, #absent)
    if call('EXISTS', unpack(absent, first, last)) > 0 then
      for i = first, last do
        unreadable[#unreadable + 1] = call('EXISTS', absent[i]) == 1 and absent[i] or nil
      end
    end
  end
  return unreadable
end

local function playOperations()
  local accounts, costs, fitting, count = {}, {}, {}, 0
  local refused = false
  while position <= #input do
    local verb, more, times, number, cost
    verb, more, times, number, cost, position = unpackBytes('<BBHHd', input, position)
    local usage = usages[number]
    local limit = usage.limit
    local algorithm = limit.algorithm
    if usage.log then
      reply[#reply + 1] = packBytes('<ddd', algorithm.summarize(usage, cost))
    end
    -- The other verbs only look.
    usage.keep = usage.keep or verb <= REPORT

    if verb == CONSUME then
      local room = algorithm.available(usage) + limit.queue
      local fits = cost <= room and limit.capacity > 0
      if count == 0 and more == 0 then
        -- The same request, `times` over, on one limit.
        if fits and cost > 0 then
          algorithm.charge(usage, times == 1 and cost or cost * min(times, floor(room / cost)))
          usage.changed = true
        end
      else
        count = count + 1
        accounts[count], costs[count], fitting[count] = usage, cost, fits
        refused = refused or not (fits or limit.shadow)
        if more == 0 then
          for i = 1, refused and 0 or count do
            if fitting[i] and costs[i] > 0 then
              accounts[i].limit.algorithm.charge(accounts[i], costs[i])
              accounts[i].changed = true
            end
          end
          count, refused = 0, false
        end
      end
    elseif verb == ADJUST then
      local chargedAt
      chargedAt, position = unpackBytes('<d', input, position)
      -- What is leased out of a bucket stays paid for.
      adjust(usage, algorithm.refills and (usage.held or 0) > 0 and max(cost, min(0, usage.held - usage.used)) or cost, min(chargedAt, usage.at))
    elseif verb == WRITE_BACK then
      adjust(usage, max(0, min(cost, algorithm.available(usage))), usage.at)
    elseif verb == PUT_BACK then
      local seen = {}
      seen.at, seen.used, seen.carry, seen.excess, position = unpackBytes('<dddd', input, position)
      putBack(usage, reply[number], seen)
      reply[#reply + 1] = usage.log and packBytes('<ddd', algorithm.summarize(usage, 0)) or packBytes('<ddddddd', usage.used, usage.carry, usage.excess, usage.held or 0, 0, 0, 0)
    elseif verb == LEASE or verb == REPORT then
      local granted, carriedOver, life
      if verb == LEASE then
        granted, carriedOver, life = Leases.exchange(usage, cost, unpackBytes('<dddddd', input, position))
      else
        report(usage, reply[number], cost, unpackBytes('<ddd', input, position))
      end
      position = position + (verb == LEASE and 48 or 24)
      reply[#reply + 1] = packBytes('<ddddddd', usage.used, usage.carry, usage.excess, usage.held or 0, granted or 0, carriedOver or 0, life or 0)
    end
  end
end

local function expiryOf(usage)
  local ending = max(expiresAt(usage), usage.keepUntil or 0)
  if ending > usage.at then
    -- A bucket stays up to a second longer, so that most charges to a busy one leave its expiry be.
    if usage.limit.algorithm.refills then
      ending = ending - ending % 5e5 + 1e6
    end
    return math.ceil(min(ending, LATEST_EXPIRY) / 1000)
  end
end

local function prepareLogs()
  for i = 1, #KEYS do
    local usage = usages[i]
    if usage and usage.log and usage.changed then
      local expiry = expiryOf(usage)
      usage.commands = expiry and Log.commands(usage.log, usage.at - usage.limit.period, whole(expiry))
    end
  end
end

local function write(key, usage)
  if usage.log then
    for _, command in ipairs(usage.commands or { { 'UNLINK', key } }) do
      call(unpack(command))
    end
    return
  end
  local expiry = expiryOf(usage)
  if expiry then
    local isAsSeen = usage.asSeen and usage.asSeen.usedNow == usage.used
    local state = usage.leases and packState(usage) .. Leases.pack(usage) or packState(isAsSeen and usage.asSeen or usage)
    if usage.inPlace and not usage.leases then
      call('SETRANGE', key, '0', state)
      call('PEXPIREAT', key, whole(expiry))
    else
      -- PXAT would need Redis 6.2.
      call('SET', key, state, 'PX', whole(max(1, expiry + 1 - floor(realNow / 1000))))
    end
  else
    call('UNLINK', key)
  end
end

local unreadable = readKeys()
if #unreadable == 0 then
  playOperations()
  if Log then
    prepareLogs()
  end
end
if #unreadable == 0 and Log then
  unreadable = Log.damaged
end
if #unreadable > 0 then
  -- Nothing has been written, so the node may send the rest again.
  return { unreadable }
end

for i = 1, #KEYS do
  local usage = usages[i]
  if not usage then
    call('UNLINK', KEYS[i])
  elseif usage.changed and usage.keep then
    write(KEYS[i], usage)
  end
end
reply[#reply + 1] = now
return reply
