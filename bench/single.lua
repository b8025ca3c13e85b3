-- One reading a request, for wrk: 10,000 devices that report once a second. The argument is the token, or `influxdb`.
local sent, token = 0, nil

function init(arguments)
  token = arguments[1]
end

function request()
  local device, second = string.format("urn:ngsi-ld:Device:%05d", sent % 10000), math.floor(sent / 10000)
  local value = 20 + sent % 1000 / 100
  sent = sent + 1
  if token == "influxdb" then
    local line = 'readings,device_id=%s metric="power",value=%.2f,unit="KWT",battery=80i,firmware="v1.2.3",site="plant-01" %d'
    return wrk.format("POST", nil, nil, line:format(device, value, 1767225600 + second))
  end
  local record = '{"device_id":"%s","observed_at":"2026-01-01T00:%02d:%02dZ","metric":"power","value":%.2f,'
    .. '"unit":"KWT","battery":80,"firmware":"v1.2.3","site":"plant-01"}'
  local headers = { ["Authorization"] = "Bearer " .. token, ["Content-Type"] = "application/json" }
  return wrk.format("POST", nil, headers, record:format(device, math.floor(second / 60), second % 60, value))
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(string.format("[%d, %d, %d, %d]", summary.requests, failed, summary.duration, latency:percentile(99)))
end
