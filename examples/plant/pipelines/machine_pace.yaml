kind: Pipeline
name: machine_pace
description: Each machine's parts and mean cycle time, by the minute.
sql: |
  select machine, date_bin(interval '1 minute', ended_at) as minute, count(*) as parts, avg(seconds) as cycle_seconds
  from cycles group by 1, 2
output: {stage: staging}
