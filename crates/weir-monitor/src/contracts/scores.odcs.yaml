apiVersion: v3.1.0
kind: DataContract
id: system.scores
version: 1.0.0
status: active
schema:
  - name: system.scores
    description: The six scores of each window of a stream, and of each published check.
    customProperties:
      - {property: weir, value: {mode: upsert, retention: 1h}}
    properties:
      - {name: stream, logicalType: string, primaryKey: true}
      - {name: source, logicalType: string, primaryKey: true, description: "`stream`, or the name of a check"}
      - {name: window_start, logicalType: timestamp, primaryKey: true}
      - {name: window_end, logicalType: timestamp}
      - {name: rows, logicalType: integer, description: Accepted and rejected}
      - {name: rejected, logicalType: integer}
      - {name: accuracy, logicalType: number}
      - {name: completeness, logicalType: number}
      - {name: consistency, logicalType: number}
      - {name: timeliness, logicalType: number}
      - {name: uniqueness, logicalType: number}
      - {name: validity, logicalType: number}
