apiVersion: v3.1.0
kind: DataContract
id: system.alerts
version: 1.0.0
status: active
schema:
  - name: system.alerts
    description: The episodes of every alert.
    customProperties:
      - {property: weir, value: {mode: upsert}}
    properties:
      - {name: id, logicalType: string, primaryKey: true, description: The episode's own}
      - {name: pipeline, logicalType: string, description: The pipeline that has the alert}
      - {name: stream, logicalType: string, description: The stream that it watches}
      - {name: series, logicalType: string, description: "The values of the columns in `by`, as JSON"}
      - {name: state, logicalType: string, description: firing or resolved}
      - {name: notified, logicalType: boolean, description: False while only history has met the condition}
      - {name: title, logicalType: string, description: As it was sent}
      - {name: message, logicalType: string, description: As it was sent}
      - {name: record, logicalType: string, description: "The row that fired it, as JSON"}
      - {name: connectors, logicalType: string, description: "Those that are told, with commas between"}
      - {name: started_at, logicalType: timestamp, description: The event time of its first row}
      - {name: fired_at, logicalType: timestamp, description: When it was announced}
      - {name: resolved_at, logicalType: timestamp, description: When it was resolved}
