apiVersion: v3.1.0
kind: DataContract
id: mobility-sources
name: Mobility sources
version: 1.0.0
status: active
description:
  purpose: What four providers know of each road segment, by the minute.
team: {name: traffic}
tags: [mobility]
schema:
  - name: cam
    description: Vehicles' cooperative awareness messages, summed up.
    customProperties: &by_minute
      - {property: weir, value: {time: minute, series: [segment], stage: raw}}
    properties:
      - &segment {name: segment, logicalType: string, primaryKey: true, primaryKeyPosition: 1}
      - &minute {name: minute, logicalType: timestamp, primaryKey: true, primaryKeyPosition: 2}
      - {name: speed_kmh, logicalType: number, required: true, logicalTypeOptions: {minimum: 0, maximum: 250}}
  - name: denm
    description: The hazard that vehicles report.
    customProperties: *by_minute
    properties:
      - *segment
      - *minute
      - {name: hazard, logicalType: string, required: true}
  - name: datex
    description: The road operator's counts, from DATEX II.
    customProperties: *by_minute
    properties:
      - *segment
      - *minute
      - {name: vehicles, logicalType: integer, required: true, logicalTypeOptions: {minimum: 0}}
  - name: meteo
    description: The weather.
    customProperties: *by_minute
    properties:
      - *segment
      - *minute
      - {name: rain_mm, logicalType: number, required: true, logicalTypeOptions: {minimum: 0}}
