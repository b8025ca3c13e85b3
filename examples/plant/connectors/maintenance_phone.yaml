kind: Connector
name: maintenance_phone
owners: [maintenance]
type: ntfy
settings:
  url: http://127.0.0.1:7480  # set by weir demo, while this comment is here
  topic: maintenance
