-- Sends each request with one of 100,000 keys, at random.
local head, tail

function init()
  math.randomseed(os.time())
  head, tail = wrk.format(nil, '/?key=KEY'):match('^(.*)KEY(.*)$')
end

function request()
  return head .. math.random(100000) .. tail
end
