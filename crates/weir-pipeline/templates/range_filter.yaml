kind: Template
name: range_filter
description: Keeps the records whose value is inside a range, or outside it. A record with no value is never kept.
tags: [filter, limit, threshold]
parameters:
  input: {type: stream, description: The stream to filter., example: readings}
  column: {type: column, of: [input], description: The number to compare., example: value}
  min: {type: number, optional: true, description: The least value that is inside., example: 0}
  max: {type: number, optional: true, description: The greatest value that is inside., example: 250}
  keep: {type: enum, values: [inside, outside], default: inside, description: Which records to keep. NaN is outside.}
pipelines:
  - name: ${name}
    sql: |
      select * from ${input}
      where ${column} is not null and ('${keep}' = 'inside') = (not isnan(cast(${column} as double))
        ${?min}and ${column} >= ${min}${/min} ${?max}and ${column} <= ${max}${/max})
