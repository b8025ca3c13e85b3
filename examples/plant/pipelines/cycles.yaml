kind: Pipeline
name: cycles
description: How long each part was in its machine.
template: cycle_time
parameters: {start: part_inputs, end: part_outputs, time: at, by: [machine, part], within: 10m}
output: {stage: staging}
