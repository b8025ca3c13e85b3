apiVersion: v3.1.0
kind: DataContract
id: system.entity_changes
version: 1.0.0
status: active
schema:
  - name: system.entity_changes
    description: Every change to an entity. The entities are what these add up to.
    customProperties:
      - {property: weir, value: {time: at, series: [id]}}
    properties:
      - {name: id, logicalType: string, description: The entity's}
      - {name: serial, logicalType: integer, description: Tells apart entities that share an id}
      - {name: types, logicalType: string, description: "After the change, with spaces between them"}
      - {name: scopes, logicalType: string, description: "After the change, with spaces between them"}
      - {name: op, logicalType: string, description: "create, update, observe, delete, amend or erase"}
      - {name: at, logicalType: timestamp, description: The same for all changes of one request}
      - {name: observed_from, logicalType: timestamp, description: The earliest observation among its attributes}
      - {name: observed_to, logicalType: timestamp, description: The latest}
      - {name: attributes, logicalType: string, description: "Those that it sets or deletes, as JSON"}
      - {name: instance, logicalType: string, description: The instance that is amended}
      - {name: producer, logicalType: string, description: The name of the token that made it}
      - {name: subscribers, logicalType: string, description: The subscriptions that are notified of it}
      - {name: before, logicalType: string, description: "For them, the entity before it, as JSON"}
