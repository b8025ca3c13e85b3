kind: Test
name: a minute with no weather keeps its traffic
given:
  cam:
    - {segment: A8-12, minute: 2026-01-05T08:00:00Z, speed_kmh: 96}
    - {segment: A8-12, minute: 2026-01-05T08:01:00Z, speed_kmh: 41}
  datex:
    - {segment: A8-12, minute: 2026-01-05T08:00:00Z, vehicles: 30}
    - {segment: A8-12, minute: 2026-01-05T08:01:00Z, vehicles: 52}
  denm:
    - {segment: A8-12, minute: 2026-01-05T08:01:00Z, hazard: standing water}
  meteo:
    - {segment: A8-12, minute: 2026-01-05T08:01:00Z, rain_mm: 1.4}
expect:
  itsc_meteo:
    - {minute: 2026-01-05T08:00:00Z, speed_kmh: 96, vehicles: 30, hazard: null, rain_mm: null}
    - {minute: 2026-01-05T08:01:00Z, speed_kmh: 41, vehicles: 52, hazard: standing water, rain_mm: 1.4}
