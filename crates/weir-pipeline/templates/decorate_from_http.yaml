kind: Template
name: decorate_from_http
description: >-
  Adds to each record what an HTTP service answers for its key. The service is asked once for each key, and its answers
  are cached in the stream NAME_answers. Until one comes, a record has nulls.
tags: [enrich, lookup, rest, api]
parameters:
  input: {type: stream, description: The stream to add to., example: readings}
  key: {type: column, of: [input], description: The column whose value goes into the URL., example: device_id}
  connector: {type: connector, of: [http], description: The service., example: asset_register}
  fields:
    type: fields
    description: The columns to add, each with its type or its JSON Pointer into the answer.
    example: {site: string, city: /address/city}
  refresh_after: {type: duration, optional: true, description: A key that comes again is asked for again after this.}
pipelines:
  - name: ${name}_answers
    lookup:
      connector: ${connector}
      from: ${input}
      key: ${key}
      fields: ${fields}
      refresh_after: ${refresh_after}
    output: {stage: staging}
  - name: ${name}
    sql: |
      select i.*${#fields}, a.${fields}${/fields}
      from ${input} i left join ${name}_answers a on i.${key} = a.${key}
