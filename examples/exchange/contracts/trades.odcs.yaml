apiVersion: v3.1.0
kind: DataContract
id: trades
version: 1.0.0
status: active
description: {purpose: What consumers of trades can rely on.}
schema:
  - name: trades
    customProperties:
      - {property: weir, value: {mode: upsert, stage: public}}
    properties:
      - {name: trade_id, logicalType: integer, primaryKey: true}
      - {name: pair, logicalType: string, required: true, logicalTypeOptions: {pattern: "^[A-Z]{3}/[A-Z]{3}$"}}
      - {name: price, logicalType: number, physicalType: "decimal(18,6)", required: true}
      - {name: traded_at, logicalType: timestamp, required: true}
