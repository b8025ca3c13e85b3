kind: Template
name: deadband
description: Passes a record on only when its value has moved by more than a width from the last one that was passed on.
tags: [filter, compress, change, exception]
parameters:
  input: {type: stream, description: The stream to thin out., example: readings}
  time: {type: column, of: [input], description: When a record happened., example: observed_at}
  by: {type: columns, of: [input], optional: true, description: What tells series apart., example: [device_id]}
  column: {type: column, of: [input], description: The number to compare., example: value}
  width: {type: number, description: The greatest change that is held back., example: 0.5}
  heartbeat: {type: duration, default: 1h, description: The first record of each such period is passed on in any case.}
pipelines:
  - name: ${name}
    sql: |
      select * from ${input}
      qualify deadband(${column}, ${width}) over (partition by ${?by}${by}, ${/by}date_bin(${heartbeat}, ${time}) order by ${time})
