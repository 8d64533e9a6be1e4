-- Asks Weirgate about each request, for a policy with `forwardAuth: haproxy`.
-- It sets txn.weirgate to "admitted", "answered" or "down", and haproxy.cfg acts on that.
-- If the call fails in any other way it sets nothing, and the request is refused.

local ADDRESS = "abns@weirgate"
-- The timeouts that count are those of the `listen weirgate` section, so this must be longer.
local TIMEOUT_SECONDS = 3600

local function set_of(names)
  local set = {}
  for name in names:gmatch("%S+") do set[name] = true end
  return set
end

-- The call has no body, and a caller must not say which request it is about.
local NOT_ASKED = set_of([[
  connection content-length expect transfer-encoding upgrade x-original-method x-original-uri]])
local NOT_PASSED_ON = set_of("connection keep-alive x-weirgate-status")
local FOR_THE_API = set_of("x-request-id x-weirgate-consumer x-weirgate-tenant x-weirgate-plan")

local function is_quota(name)
  return name:find("^x%-ratelimit%-") or name:find("^ratelimit") or name:find("^x%-budget%-")
end

local function each_header(head)
  return head:gmatch("([^:\r\n]+): ?([^\r\n]*)\r\n")
end

local function call_about(txn)
  local lines = { "GET / HTTP/1.1" }
  local function add(name, value) lines[#lines + 1] = name .. ": " .. value end
  for name, value in each_header(txn.f:req_hdrs()) do
    -- Weirgate refuses a request that asks the next proxy to drop its headers.
    local drops_ours = name == "connection" and value:lower():find("x-weirgate-", 1, true)
    if drops_ours or not NOT_ASKED[name] then add(name, value) end
  end
  -- HTTP/1.0 needs no Host.
  if txn.f:req_fhdr_cnt("host") == 0 then add("host", "localhost") end
  add("x-original-method", txn.f:method())
  -- The whole target, since a host in it counts for more than Host.
  add("x-original-uri", txn.f:url())
  add("x-forwarded-for", txn.f:src())
  add("connection", "close")
  return table.concat(lines, "\r\n") .. "\r\n\r\n"
end

local function send(call)
  local socket = core.tcp()
  socket:settimeout(TIMEOUT_SECONDS)
  local text = socket:connect(ADDRESS) and socket:send(call) and socket:receive("*a")
  socket:close()
  local status, head, body = (text or ""):match("^HTTP/1%.%d (%d+)[^\n]*\n(.-\r\n)\r\n(.*)$")
  if not status then return nil end
  local answer = { status = tonumber(status), headers = {}, body = body }
  for name, value in each_header(head) do
    if name == "x-weirgate-status" then answer.own_status = tonumber(value) end
    if name == "x-weirgate-down" then answer.is_down = true end
    if not NOT_PASSED_ON[name] then table.insert(answer.headers, { name = name, value = value }) end
  end
  return answer
end

core.register_action("weirgate_ask", { "http-req" }, function(txn)
  local answer = send(call_about(txn))
  if not answer then return end
  if answer.is_down then
    txn:set_var("txn.weirgate", "down")
    return
  end
  txn:set_priv(answer)
  if answer.status ~= 200 then
    txn:set_var("txn.weirgate", "answered")
    return
  end
  for _, header in ipairs(answer.headers) do
    if FOR_THE_API[header.name] and header.value ~= "" then
      txn.http:req_set_header(header.name, header.value)
    end
  end
  txn:set_var("txn.weirgate", "admitted")
end)

-- Gives the caller a refusal, or its balances, as Weirgate wrote them.
core.register_service("weirgate_answer", "http", function(applet)
  local answer = applet:get_priv()
  applet:set_status(answer.own_status or answer.status)
  for _, header in ipairs(answer.headers) do applet:add_header(header.name, header.value) end
  applet:start_response()
  applet:send(answer.body)
end)

-- The caller gets one set of quota headers, and it is Weirgate's.
core.register_action("weirgate_quota", { "http-res" }, function(txn)
  local answer = txn:get_priv()
  if not answer then return end
  for name in pairs(txn.http:res_get_headers()) do
    if is_quota(name) then txn.http:res_del_header(name) end
  end
  for _, header in ipairs(answer.headers) do
    if is_quota(header.name) or header.name == "x-request-id" then
      txn.http:res_set_header(header.name, header.value)
    end
  end
end)
