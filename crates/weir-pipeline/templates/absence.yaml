kind: Template
name: absence
description: >-
  Finds each event A that no event B follows within a time, once that time is up. Until then A waits in the stream
  NAME_waiting. A late B takes the finding back.
tags: [pattern, sequence, timeout, missing, alert]
parameters:
  first: {type: stream, description: The stream of A., example: alarms}
  first_where: {type: condition, optional: true, description: Which of its records are A., example: "level = 'high'"}
  then: {type: stream, default: "${first}", description: The stream of B., example: acknowledgements}
  then_where: {type: condition, optional: true, description: Which of its records are B.}
  time: {type: column, of: [first], description: When A happened., example: at}
  then_time: {type: column, of: [then], default: "${time}", description: When B happened. It must be later than A.}
  by: {type: columns, of: [first, then], optional: true, description: What A and B must share., example: [machine]}
  within: {type: duration, description: How long B has to come., example: 5m}
  quiet: {type: duration, optional: true, description: How long to wait for late records if the streams fall silent.}
pipelines:
  - name: ${name}_waiting
    sql: |
      select ${#by}a.${by}, ${/by}a.first_at, a.first_at + ${within} as due_at
      from (select ${#by}${by}, ${/by}${time} as first_at from ${first} ${?first_where}where ${first_where}${/first_where}) a
      left join (select ${#by}${by}, ${/by}${then_time} as then_at from ${then} ${?then_where}where ${then_where}${/then_where}) b
        on ${#by}a.${by} = b.${by} and ${/by}b.then_at > a.first_at and b.then_at <= a.first_at + ${within}
      where b.then_at is null
    output: {stage: staging, quiet: "${quiet}"}
  - name: ${name}
    sql: select ${#by}${by}, ${/by}first_at, due_at from ${name}_waiting where _final
