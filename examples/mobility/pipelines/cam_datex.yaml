kind: Pipeline
name: cam_datex
owner: traffic
sql: |
  select a.segment, a.minute, a.speed_kmh, b.vehicles
  from cam a join datex b on a.segment = b.segment and a.minute = b.minute
output: {stage: staging}
