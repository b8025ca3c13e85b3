kind: Template
name: export_parquet
description: Writes every change of a stream to Parquet files in a folder.
tags: [export, sink, archive, lake]
parameters:
  input: {type: stream, description: The stream to export., example: readings}
  connector: {type: connector, of: [parquet], description: The folder to write to., example: archive}
pipelines:
  - name: ${name}
    output: {stream: "${input}", sinks: ["${connector}"]}
