apiVersion: v3.1.0
kind: DataContract
id: system.jobs
version: 1.0.0
status: active
schema:
  - name: system.jobs
    description: What each outside job has said of itself in OpenLineage events.
    customProperties:
      - {property: weir, value: {mode: upsert}}
    properties:
      - {name: name, logicalType: string, primaryKey: true, description: "Its namespace, a slash and its name"}
      - {name: owner, logicalType: string}
      - {name: run, logicalType: string, description: The latest run that named datasets}
      - {name: state, logicalType: string, description: The type of its latest event}
      - {name: event_time, logicalType: timestamp}
      - {name: inputs, logicalType: array, items: {logicalType: string}}
      - {name: outputs, logicalType: array, items: {logicalType: string}}
      - name: columns
        logicalType: array
        items:
          logicalType: object
          properties:
            - {name: source, logicalType: string}
            - {name: source_column, logicalType: string}
            - {name: target, logicalType: string}
            - {name: target_column, logicalType: string}
            - {name: is_copy, logicalType: boolean}
