apiVersion: v3.1.0
kind: DataContract
id: system.runs
version: 1.0.0
status: active
schema:
  - name: system.runs
    description: Each time that a pipeline computed its whole answer, or failed.
    customProperties:
      - {property: weir, value: {time: started_at}}
    properties:
      - {name: pipeline, logicalType: string}
      - {name: cause, logicalType: string}
      - {name: started_at, logicalType: timestamp}
      - {name: ended_at, logicalType: timestamp}
      - {name: written, logicalType: integer}
      - {name: deleted, logicalType: integer}
      - {name: quarantined, logicalType: integer}
      - {name: error, logicalType: string}
