-- Sends each request with the key of one of the consumers, at random. The path is their number.
local head, tail, count

function init()
  math.randomseed(os.time())
  count = tonumber(wrk.path:match('%d+'))
  wrk.headers['X-API-Key'] = 'key-NUMBER'
  head, tail = wrk.format():match('^(.*)NUMBER(.*)$')
end

function request()
  return head .. string.format('%07d', math.random(count)) .. tail
end
