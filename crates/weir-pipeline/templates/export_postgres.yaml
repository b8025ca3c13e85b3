kind: Template
name: export_postgres
description: Keeps a table in PostgreSQL up to date with a stream.
tags: [export, sink, database, warehouse]
parameters:
  input: {type: stream, description: The stream to export., example: readings}
  connector: {type: connector, of: [postgres], description: The database to write to., example: warehouse}
pipelines:
  - name: ${name}
    output: {stream: "${input}", sinks: ["${connector}"]}
