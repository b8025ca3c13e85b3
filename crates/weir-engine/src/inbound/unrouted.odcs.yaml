apiVersion: v3.1.0
kind: DataContract
id: system.unrouted
version: 1.0.0
status: active
schema:
  - name: system.unrouted
    description: MQTT messages on topics that no source takes.
    properties:
      - {name: topic, logicalType: string}
      - {name: payload, logicalType: string, description: Null if it is not UTF-8.}
      - {name: payload_hex, logicalType: string, description: Only then.}
