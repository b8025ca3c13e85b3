kind: Template
name: statistics
description: >-
  Gives a column's count, mean, standard deviation, least and greatest for each time frame: a local day, week or month.
tags: [aggregate, window, calendar, daily, weekly, monthly, kpi]
parameters:
  input: {type: stream, description: The stream to describe., example: readings}
  time: {type: column, of: [input], description: When a record happened., example: observed_at}
  by: {type: columns, of: [input], optional: true, description: What tells series apart., example: [device_id]}
  column: {type: column, of: [input], description: The number to describe., example: value}
  frame: {type: enum, values: [day, week, month], default: day, description: A week begins on Monday.}
  timezone: {type: text, default: UTC, description: An IANA name or an offset., example: Europe/Berlin}
  starts_at: {type: text, default: "00:00", description: The local time at which a frame begins.}
pipelines:
  - name: ${name}
    sql: |
      select ${#by}${by}, ${/by}local_bin('${frame}', ${time}, ${timezone}, ${starts_at}) as frame_start,
        count(${column}) as count, avg(${column}) as mean, stddev(${column}) as stddev,
        min(${column}) as min, max(${column}) as max
      from ${input}
      group by ${#by}${by}, ${/by}local_bin('${frame}', ${time}, ${timezone}, ${starts_at})
