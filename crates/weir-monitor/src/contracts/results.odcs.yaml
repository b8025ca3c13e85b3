apiVersion: v3.1.0
kind: DataContract
id: system.results
version: 1.0.0
status: active
schema:
  - name: system.results
    description: The rules and tests behind each row of system.scores.
    customProperties:
      - {property: weir, value: {mode: upsert, retention: 1h}}
    properties:
      - {name: stream, logicalType: string, primaryKey: true}
      - {name: source, logicalType: string, primaryKey: true}
      - {name: window_start, logicalType: timestamp, primaryKey: true}
      - {name: label, logicalType: string, primaryKey: true, description: The property and the rule}
      - {name: property, logicalType: string}
      - {name: rule, logicalType: string}
      - {name: dimension, logicalType: string}
      - {name: verdict, logicalType: string, description: "pass, warn, fail or error"}
      - {name: violations, logicalType: integer}
      - {name: measured, logicalType: number}
      - {name: message, logicalType: string}
