kind: Connector
name: maintenance_mail
type: mail
settings:
  host: 127.0.0.1
  port: 7425  # set by weir demo, while this comment is here
  tls: none
  from: weir@plant.example
  to: [maintenance@plant.example]
