apiVersion: v3.1.0
kind: DataContract
id: plant-devices
name: Plant devices
version: 1.0.0
status: active
description:
  purpose: The sensors on the production line, and the machines that they sit on.
schema:
  - name: devices
    id: devices
    customProperties:
      - {property: weir, value: {mode: upsert, stage: curated}}
    properties:
      - {name: device_id, id: device_id, logicalType: string, primaryKey: true}
      - {name: machine, logicalType: string, required: true}
      - {name: metric, logicalType: string, required: true}
      - {name: unit, logicalType: string, required: true, description: A UN/CEFACT common code.}
      - {name: nominal, logicalType: number, required: true, description: The value when all is well.}
