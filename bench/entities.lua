-- For wrk: over 10,000 devices, one NGSI-LD upsert a request, or one read by id if the URL ends in a slash.
dofile((debug.getinfo(1).source:sub(2):gsub("entities.lua$", "single.lua")))
local sent, headers = 0, nil

function init(arguments)
  headers = { ["Authorization"] = "Bearer " .. arguments[1], ["Content-Type"] = "application/json" }
end

function request()
  local id, minute = string.format("urn:ngsi-ld:Device:%05d", sent % 10000), math.floor(sent / 10000)
  sent = sent + 1
  if wrk.path:sub(-1) == "/" then
    return wrk.format("GET", wrk.path .. id, headers)
  end
  local at = os.date("!%Y-%m-%dT%H:%M:%SZ", 1767225600 + minute * 60)
  local batch = '[{"id":"%s","type":"Device","temperature":{"type":"Property","value":%.2f,"unitCode":"CEL",'
    .. '"observedAt":"%s"},"batteryLevel":{"type":"Property","value":%.2f,"observedAt":"%s"}}]'
  return wrk.format("POST", nil, headers, batch:format(id, sent % 997 / 10, at, sent % 100 / 100, at))
end
