kind: Pipeline
name: cam_meteo
owner: traffic
sql: |
  select a.segment, a.minute, a.speed_kmh, b.rain_mm
  from cam a left join meteo b on a.segment = b.segment and a.minute = b.minute
output: {stage: curated}
