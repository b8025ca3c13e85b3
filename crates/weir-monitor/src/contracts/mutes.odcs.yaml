apiVersion: v3.1.0
kind: DataContract
id: system.mutes
version: 1.0.0
status: active
schema:
  - name: system.mutes
    description: Maintenance, during which incidents page nobody and count as no downtime.
    customProperties:
      - {property: weir, value: {mode: upsert}}
    properties:
      - {name: stream, logicalType: string, primaryKey: true}
      - {name: series, logicalType: string, primaryKey: true, description: "A pattern; `*` is the whole stream"}
      - {name: since, logicalType: timestamp}
      - {name: until, logicalType: timestamp}
      - {name: muted_by, logicalType: string}
      - {name: note, logicalType: string}
