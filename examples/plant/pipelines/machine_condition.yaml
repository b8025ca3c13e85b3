kind: Pipeline
name: machine_condition
description: Each machine's energy, temperature and air quality by the minute, and each as a multiple of what is normal.
sql: |
  select machine, date_bin(interval '1 minute', observed_at) as minute,
    avg(value) filter (where metric = 'power') / 60 as energy_kwh,
    avg(value) filter (where metric = 'temperature') as temperature,
    avg(value) filter (where metric = 'dust') as dust,
    avg(value / nominal) filter (where metric = 'power') as energy_ratio,
    avg(value / nominal) filter (where metric = 'temperature') as temperature_ratio,
    avg(value / nominal) filter (where metric = 'dust') as dust_ratio
  from readings
  group by 1, 2
output: {stage: staging}
