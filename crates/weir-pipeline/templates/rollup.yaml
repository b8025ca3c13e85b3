kind: Template
name: rollup
description: Gives the number of records, and each column's mean, least, greatest and sum, for windows of one length.
tags: [aggregate, window, downsample, average]
parameters:
  input: {type: stream, description: The stream to roll up., example: readings}
  time: {type: column, of: [input], description: When a record happened., example: observed_at}
  by: {type: columns, of: [input], optional: true, description: What tells series apart., example: [device_id]}
  columns: {type: columns, of: [input], description: The numbers to sum up., example: [value]}
  every: {type: duration, description: The length of a window., example: 10m}
pipelines:
  - name: ${name}
    sql: |
      select ${#by}${by}, ${/by}date_bin(${every}, ${time}) as window_start, count(*) as records${#columns},
        avg(${columns}) as ${columns}_mean, min(${columns}) as ${columns}_min,
        max(${columns}) as ${columns}_max, sum(${columns}) as ${columns}_sum${/columns}
      from ${input}
      group by ${#by}${by}, ${/by}date_bin(${every}, ${time})
