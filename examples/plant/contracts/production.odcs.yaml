apiVersion: v3.1.0
kind: DataContract
id: plant-production
name: Plant production
version: 1.0.0
status: active
description:
  purpose: When each part goes into a machine, and when it comes out.
schema:
  - name: part_inputs
    customProperties: &events
      - {property: weir, value: {time: at, series: [machine], stage: raw}}
    properties: &event
      - {name: machine, logicalType: string, primaryKey: true, primaryKeyPosition: 1}
      - {name: part, logicalType: integer, primaryKey: true, primaryKeyPosition: 2}
      - {name: at, logicalType: timestamp, required: true}
  - name: part_outputs
    customProperties: *events
    properties: *event
