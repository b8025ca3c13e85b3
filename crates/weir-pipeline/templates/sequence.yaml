kind: Template
name: sequence
description: Finds each event A that is followed by an event B within a time, and gives the times of A and of the first B.
tags: [pattern, correlate, alert]
parameters:
  first: {type: stream, description: The stream of A., example: alarms}
  first_where: {type: condition, optional: true, description: Which of its records are A., example: "level = 'high'"}
  then: {type: stream, default: "${first}", description: The stream of B., example: stops}
  then_where: {type: condition, optional: true, description: Which of its records are B.}
  time: {type: column, of: [first], description: When A happened., example: at}
  then_time: {type: column, of: [then], default: "${time}", description: When B happened. It must be later than A.}
  by: {type: columns, of: [first, then], optional: true, description: What A and B must share., example: [machine]}
  within: {type: duration, description: The longest time from A to B., example: 5m}
pipelines:
  - name: ${name}
    sql: |
      select ${#by}a.${by}, ${/by}a.first_at, b.then_at
      from (select ${#by}${by}, ${/by}${time} as first_at from ${first} ${?first_where}where ${first_where}${/first_where}) a
      asof join (select ${#by}${by}, ${/by}${then_time} as then_at from ${then} ${?then_where}where ${then_where}${/then_where}) b
        match_condition (a.first_at < b.then_at) on true${#by} and a.${by} = b.${by}${/by}
      where b.then_at <= a.first_at + ${within}
