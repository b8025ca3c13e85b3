apiVersion: v3.1.0
kind: DataContract
id: exchange_trades
version: 1.0.0
status: active
description: {purpose: "The exchange's own table. It changes when the exchange does, so only the pipeline reads it."}
schema:
  - name: exchange_trades
    customProperties:
      - {property: weir, value: {mode: upsert, stage: private}}
    properties:
      - {name: id, logicalType: integer, primaryKey: true}
      - {name: pair, logicalType: string}
      - {name: price, logicalType: number, physicalType: "decimal(18,6)"}
      - {name: traded_at, logicalType: timestamp}
      - {name: desk_note, logicalType: string}
