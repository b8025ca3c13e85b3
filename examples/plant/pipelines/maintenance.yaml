kind: Pipeline
name: maintenance
description: A verdict on each machine for each whole minute. A worn one is slow, hungry, hot and dusty.
sql: |
  with measured as (
    select p.machine, m.id as machine_id, p.minute, p.parts, round(p.cycle_seconds, 1) as cycle_seconds,
      round(c.energy_kwh, 2) as energy_kwh, round(c.temperature, 1) as temperature, round(c.dust) as dust,
      cast(p.cycle_seconds > 1.2 * m.cycleSeconds as int) + cast(c.energy_ratio > 1.15 as int)
        + cast(c.temperature_ratio > 1.15 as int) + cast(c.dust_ratio > 1.4 as int) as signs
    from machine_pace p
    join machine_condition c on p.machine = c.machine and p.minute = c.minute
    join entities."ManufacturingMachine" m on p.machine = m.name
    where p._final and c._final)
  select *, case when signs >= 3 then 'service' when signs > 0 then 'watch' when signs = 0 then 'ok' else 'unknown' end
    as verdict, signs >= 3 as needs_service
  from measured
output:
  stage: curated
  entities: {type: ManufacturingMachine, id: machine_id, time: minute, attributes: {maintenance.isNeeded: needs_service}}
  alert:
    when: verdict = 'service'
    by: [machine]
    within: 5m
    title: "{machine} needs service"
    message: "A part takes {cycle_seconds} s, with {energy_kwh} kWh a minute, {temperature} °C and {dust} µg/m³ of dust."
    to: [maintenance_mail, maintenance_phone]
