kind: Test
name: a slow, hot and hungry machine needs service, and one with a silent sensor is not called well
given:
  part_inputs:
    - {machine: press-1, part: 1, at: 2026-01-05T08:00:00Z}
    - {machine: press-1, part: 2, at: 2026-01-05T08:01:00Z}
    - {machine: press-1, part: 3, at: 2026-01-05T08:01:15Z}
    - {machine: mixer-1, part: 1, at: 2026-01-05T08:00:00Z}
  part_outputs:
    - {machine: press-1, part: 1, at: 2026-01-05T08:00:06Z}
    - {machine: press-1, part: 2, at: 2026-01-05T08:01:08Z}
    - {machine: press-1, part: 3, at: 2026-01-05T08:01:24Z}
    - {machine: mixer-1, part: 1, at: 2026-01-05T08:00:09Z}
  readings:
    - {device_id: press-1-power, observed_at: 2026-01-05T08:00:05Z, metric: power, value: 42, unit: KWT}
    - {device_id: press-1-temp, observed_at: 2026-01-05T08:00:05Z, metric: temperature, value: 55, unit: CEL}
    - {device_id: press-1-dust, observed_at: 2026-01-05T08:00:05Z, metric: dust, value: 40, unit: GQ}
    - {device_id: press-1-power, observed_at: 2026-01-05T08:01:05Z, metric: power, value: 54, unit: KWT}
    - {device_id: press-1-temp, observed_at: 2026-01-05T08:01:05Z, metric: temperature, value: 70, unit: CEL}
    - {device_id: press-1-dust, observed_at: 2026-01-05T08:01:05Z, metric: dust, value: 45, unit: GQ}
    - {device_id: mixer-1-power, observed_at: 2026-01-05T08:00:05Z, metric: power, value: 18, unit: KWT}
expect:
  maintenance:
    - {machine: press-1, minute: 2026-01-05T08:00:00Z, cycle_seconds: 6, energy_kwh: 0.7, verdict: ok}
    - {machine: press-1, minute: 2026-01-05T08:01:00Z, cycle_seconds: 8.5, energy_kwh: 0.9, verdict: service}
    - {machine: mixer-1, minute: 2026-01-05T08:00:00Z, cycle_seconds: 9, energy_kwh: 0.3, verdict: unknown}
