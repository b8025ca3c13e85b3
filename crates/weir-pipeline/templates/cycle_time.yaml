kind: Template
name: cycle_time
description: >-
  Pairs each start event with the first end event after it, and gives the seconds between them. A start that another
  start follows before any end has no cycle.
tags: [duration, pair, takt, kpi]
parameters:
  start: {type: stream, description: The stream of start events., example: part_inputs}
  start_where: {type: condition, optional: true, description: Which of its records are starts.}
  end: {type: stream, default: "${start}", description: The stream of end events., example: part_outputs}
  end_where: {type: condition, optional: true, description: Which of its records are ends.}
  time: {type: column, of: [start], description: When a start happened., example: at}
  end_time: {type: column, of: [end], default: "${time}", description: When an end happened.}
  by: {type: columns, of: [start, end], optional: true, description: What a pair must share., example: [machine, part]}
  within: {type: duration, default: 1d, description: Events that are further apart are not a pair.}
pipelines:
  - name: ${name}
    sql: |
      select ${#by}e.${by}, ${/by}s.started_at, min(e.ended_at) as ended_at,
        (cast(min(e.ended_at) as bigint) - cast(s.started_at as bigint)) / 1e6 as seconds
      from (select ${#by}${by}, ${/by}${end_time} as ended_at from ${end} ${?end_where}where ${end_where}${/end_where}) e
      asof join (select ${#by}${by}, ${/by}${time} as started_at from ${start} ${?start_where}where ${start_where}${/start_where}) s
        match_condition (e.ended_at > s.started_at) on true${#by} and e.${by} = s.${by}${/by}
      where e.ended_at <= s.started_at + ${within}
      group by ${#by}e.${by}, ${/by}s.started_at
