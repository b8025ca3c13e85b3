kind: Pipeline
name: machine_condition
description: Each machine's energy, temperature and air quality by the minute, and each as a multiple of what is normal.
sql: |
  select d.machine, date_bin(interval '1 minute', r.observed_at) as minute,
    avg(r.value) filter (where r.metric = 'power') / 60 as energy_kwh,
    avg(r.value) filter (where r.metric = 'temperature') as temperature,
    avg(r.value) filter (where r.metric = 'dust') as dust,
    avg(r.value / d.nominal) filter (where r.metric = 'power') as energy_ratio,
    avg(r.value / d.nominal) filter (where r.metric = 'temperature') as temperature_ratio,
    avg(r.value / d.nominal) filter (where r.metric = 'dust') as dust_ratio
  from readings r join devices d on r.device_id = d.device_id
  group by 1, 2
output: {stage: staging}
