apiVersion: v3.1.0
kind: DataContract
id: system.deliveries
version: 1.0.0
status: active
schema:
  - name: system.deliveries
    description: What was sent to each connector and subscription, and how it went.
    customProperties:
      - {property: weir, value: {mode: upsert}}
    properties:
      - {name: connector, logicalType: string, primaryKey: true, description: The connector or subscription}
      - {name: id, logicalType: string, primaryKey: true, description: The same at each attempt}
      - {name: pipeline, logicalType: string, description: Whose alert or output it is}
      - {name: state, logicalType: string, description: "delivered, retrying, split, refused or expired"}
      - {name: changes, logicalType: integer, description: How many changes it carries}
      - {name: attempts, logicalType: integer, description: Since the server started}
      - {name: at, logicalType: timestamp, description: When the last recorded attempt began}
      - {name: error, logicalType: string, description: "Why it failed, or which recipients were refused"}
      - {name: body, logicalType: string, description: "What was refused, as JSON"}
      - {name: stream, logicalType: string, description: The stream that it comes from}
      - {name: route, logicalType: string, description: Shared by one connector's deliveries from that stream}
      - {name: from_offset, logicalType: string, description: Where it starts in that stream}
      - {name: to_offset, logicalType: string, description: Where it ends}
