-- Sends each request with the key of one of the consumers, at random. The path is their number.
-- With `in-turn` in the path, it goes through them in order.
local head, tail, count, isInTurn
local sent = 0

function init()
  math.randomseed(os.time())
  count = tonumber(wrk.path:match('%d+'))
  isInTurn = wrk.path:find('in%-turn')
  wrk.headers['X-API-Key'] = 'key-NUMBER'
  head, tail = wrk.format():match('^(.*)NUMBER(.*)$')
end

function request()
  sent = sent + 1
  return head .. string.format('%07d', isInTurn and sent % count + 1 or math.random(count)) .. tail
end
