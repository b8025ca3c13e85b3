kind: Pipeline
name: itsc_meteo
owner: traffic
sql: |
  select a.segment, a.minute, a.speed_kmh, a.vehicles, a.hazard, b.rain_mm
  from itsc_data a left join meteo b on a.segment = b.segment and a.minute = b.minute
output: {stage: curated}
