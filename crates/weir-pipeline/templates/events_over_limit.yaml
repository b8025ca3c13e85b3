kind: Template
name: events_over_limit
description: >-
  Gives each record that is over a limit when its series has had at least N such events within a time, itself included.
tags: [pattern, threshold, alert, burst]
parameters:
  input: {type: stream, description: The stream to watch., example: readings}
  time: {type: column, of: [input], description: When a record happened., example: observed_at}
  by: {type: columns, of: [input], optional: true, description: What tells series apart., example: [device_id]}
  column: {type: column, of: [input], description: The number to compare., example: value}
  limit: {type: number, description: A greater value is an event., example: 240}
  count: {type: integer, description: How many events it takes., example: 3}
  within: {type: duration, description: The longest time from the first of them to the last., example: 1m}
pipelines:
  - name: ${name}
    sql: |
      select * from (
        select *, count(*) over (${?by}partition by ${by} ${/by}order by ${time}
          range between ${within} preceding and current row) as events_over_limit
        from ${input} where ${column} > ${limit})
      where events_over_limit >= ${count}
