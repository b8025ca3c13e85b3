apiVersion: v3.1.0
kind: DataContract
id: system.ngsi_documents
version: 1.0.0
status: active
schema:
  - name: system.ngsi_documents
    description: Subscriptions, registrations and stored @contexts.
    customProperties:
      - {property: weir, value: {mode: upsert}}
    properties:
      - {name: kind, logicalType: string, primaryKey: true}
      - {name: id, logicalType: string, primaryKey: true}
      - {name: document, logicalType: string, description: As JSON}
