-- Records that lapse, and inboxes. redis-records.ts has the calls. An empty text stands for no
-- record. It uses only commands that decisions need too.
local key = KEYS[1]
local verb, text, keepMs, other = unpack(cjson.decode(ARGV[1]))
local found = redis.call('MGET', key)[1] or ''
local MAX_INBOX_BYTES = 262144

if verb == 'swap' and found == other then
  if text == '' then
    redis.call('UNLINK', key)
  else
    redis.call('SET', key, text, 'PX', keepMs)
  end
elseif verb == 'collect' and found ~= '' then
  redis.call('UNLINK', key)
elseif verb == 'post' then
  -- Only the inbox of a node that has gone fills up.
  if #found < MAX_INBOX_BYTES then
    redis.call('SET', key, found .. text .. '\n', 'PX', keepMs)
  end
  -- Without the right to publish, the message is still found at the next collection.
  if found == '' then
    redis.pcall('PUBLISH', other, '')
  end
  return ''
end
return found
