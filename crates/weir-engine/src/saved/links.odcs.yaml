apiVersion: v3.1.0
kind: DataContract
id: system.links
version: 1.0.0
status: active
schema:
  - name: system.links
    description: Links that give a saved query's answer to whoever has them.
    customProperties:
      - {property: weir, value: {mode: upsert}}
    properties:
      - {name: id, logicalType: string, primaryKey: true, description: The start of a hash of the link's secret}
      - {name: query, logicalType: string}
      - {name: note, logicalType: string}
      - {name: made_by, logicalType: string}
      - {name: made_at, logicalType: timestamp}
