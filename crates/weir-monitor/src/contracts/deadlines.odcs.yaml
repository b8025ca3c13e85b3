apiVersion: v3.1.0
kind: DataContract
id: system.deadlines
version: 1.0.0
status: active
schema:
  - name: system.deadlines
    description: Each partner's deadlines so far, and its next one.
    customProperties:
      - {property: weir, value: {mode: upsert}}
    properties:
      - {name: stream, logicalType: string, primaryKey: true}
      - {name: partner, logicalType: string, primaryKey: true}
      - {name: due_at, logicalType: timestamp, primaryKey: true}
      - {name: state, logicalType: string, description: "due, on_time, missed or late"}
      - {name: delivered_at, logicalType: timestamp}
      - {name: receipt, logicalType: string, description: The id of the first delivery that counted}
      - {name: opens_at, logicalType: timestamp, description: The deadline before this one}
      - {name: follows_miss, logicalType: boolean, description: That one was missed}
