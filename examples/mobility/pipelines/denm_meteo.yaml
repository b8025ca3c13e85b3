kind: Pipeline
name: denm_meteo
owner: traffic
sql: |
  select a.segment, a.minute, a.hazard, b.rain_mm
  from denm a left join meteo b on a.segment = b.segment and a.minute = b.minute
output: {stage: curated}
