apiVersion: v3.1.0
kind: DataContract
id: system.incidents
version: 1.0.0
status: active
schema:
  - name: system.incidents
    description: What is or was wrong with each stream.
    customProperties:
      - {property: weir, value: {mode: upsert}}
    properties:
      - {name: id, logicalType: string, primaryKey: true}
      - {name: stream, logicalType: string}
      - {name: source, logicalType: string, description: "`stream`, or the name of a check"}
      - {name: state, logicalType: string, description: "open, acknowledged, muted or resolved"}
      - {name: title, logicalType: string}
      - {name: test, logicalType: string, description: "The sensor test, monitor or rule that found it"}
      - {name: properties, logicalType: array, items: {logicalType: string}}
      - {name: series_count, logicalType: integer}
      - {name: series, logicalType: array, items: {logicalType: string}, description: The first of them}
      - {name: evidence, logicalType: array, items: {logicalType: string}}
      - {name: is_blocking, logicalType: boolean, description: It holds the stream's pipelines while it is open}
      - {name: owner, logicalType: string}
      - {name: started_at, logicalType: timestamp, description: When the fault began}
      - {name: last_onset_at, logicalType: timestamp, description: When it last spread or came back}
      - {name: ended_at, logicalType: timestamp, description: When the fault was over}
      - {name: opened_at, logicalType: timestamp}
      - {name: updated_at, logicalType: timestamp}
      - {name: resolved_at, logicalType: timestamp}
      - {name: resolved_by, logicalType: string, description: Null if it ended by itself}
      - {name: acknowledged_by, logicalType: string}
      - {name: muted_until, logicalType: timestamp}
      - {name: muted_by, logicalType: string, description: Null if it is muted with its stream}
      - {name: note, logicalType: string}
      - {name: connectors, logicalType: array, items: {logicalType: string}, description: Those that are told}
      - {name: announced_at, logicalType: timestamp, description: Null again once its end is told}
      - {name: notice, logicalType: string, description: "What this change tells the owner: firing, resolved or nothing"}
