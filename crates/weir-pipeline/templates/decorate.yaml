kind: Template
name: decorate
description: >-
  Adds columns of master data to each record, and follows changes to that data. A record with no match stays, with nulls.
tags: [enrich, join, dimension]
parameters:
  input: {type: stream, description: The stream to add to., example: readings}
  key: {type: column, of: [input], description: The column that finds a record's master data., example: device_id}
  master: {type: stream, description: "The master data, with one record for each key.", example: devices}
  master_key: {type: column, of: [master], default: "${key}", description: The key's name in the master data.}
  columns: {type: columns, of: [master], description: The columns to add., example: [machine]}
pipelines:
  - name: ${name}
    sql: |
      select i.*${#columns}, m.${columns}${/columns}
      from ${input} i left join ${master} m on i.${key} = m.${master_key}
