kind: Pipeline
name: itsc_data
owner: traffic
sql: |
  select a.segment, a.minute, a.speed_kmh, a.vehicles, b.hazard
  from cam_datex a left join denm b on a.segment = b.segment and a.minute = b.minute
output: {stage: staging}
