apiVersion: v3.1.0
kind: DataContract
id: plant-climate
name: Plant climate
version: 1.0.0
status: active
description:
  purpose: The air in the hall. Its sensor speaks NGSI-LD, and each write to its DeviceMeasurement is a record here.
team: {name: maintenance}
schema:
  - name: climate
    customProperties:
      - property: weir
        value:
          time: dateObserved
          series: [refDevice]
          every: 1m
          stage: raw
          entity: {type: DeviceMeasurement}
          context: {type: Device, id: refDevice}
    properties:
      - {name: refDevice, logicalType: string, primaryKey: true, primaryKeyPosition: 1}
      - {name: dateObserved, logicalType: timestamp, primaryKey: true, primaryKeyPosition: 2}
      - {name: id, logicalType: string, required: true}
      - {name: controlledProperty, logicalType: string, required: true}
      - {name: numValue, logicalType: number, required: true, logicalTypeOptions: {minimum: 0, maximum: 100}}
      - name: building
        logicalType: string
        customProperties: [{property: weir, value: {context: controlledAsset.name}}]
