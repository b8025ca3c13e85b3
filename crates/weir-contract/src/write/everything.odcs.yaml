apiVersion: v3.2.0
kind: DataContract
id: dairy
name: 'Dairy: tanks'
version: '1.10'
status: active
description: {purpose: "Two lines,\nand a break at the end\n"}
team: {name: Process control}
servers:
  - {server: live, type: postgres, host: '${HOST}', port: 5432, database: '2024', schema: public}
schema:
  - name: tanks
    id: tank_table
    physicalName: TANKS
    customProperties:
      - property: weir
        value:
          {time: at, series: [code], every: 90s, stage: raw, mode: upsert, version: at, partitions: 4,
           deliveries: [{from: [a, b], by: ['12:00', '23:00:30'], days: mon-fri, except: 2027-01-01}, {by: '06:00'}],
           partner: code, partitionBy: [code], strict: true, formerly: vats, retention: 90d, archiveAfter: 36h,
           read: {format: csv, delimiter: tab, decimal: comma, encoding: latin1, rowsAfterHeader: 2,
                  columns: [a, b], comment: '#', sheet: '2024', missing: ['', '-9999'], newestFirst: true}}
    properties:
      - name: at
        logicalType: timestamp
        primaryKey: true
        primaryKeyPosition: 2
        logicalTypeOptions:
          {format: 'dd/MM/yyyy HH:mm', minimum: '01/01/2020 00:00', timezone: false, defaultTimezone: Europe/Oslo}
        customProperties: [{property: weir, value: {from: [day, hour]}}]
        quality:
          - {type: custom, engine: weir, implementation: {test: order, strictly: true, per: [code]}}
      - name: code
        logicalType: string
        primaryKey: true
        primaryKeyPosition: 1
        logicalTypeOptions: {minLength: 1, maxLength: 5, pattern: '^\w+$', format: hostname}
        enum: [{value: '00417'}, {value: 'NO'}]
        quality:
          - {metric: nullValues, mustBeLessThan: 2.5, unit: percent, severity: warning, dimension: conformity}
          - {metric: missingValues, arguments: {missingValues: [null, 'null', '']}, mustNotBe: 3}
          - {metric: invalidValues, arguments: {validValues: [a], pattern: '[a,b]'}, mustBe: 0, name: known}
          - {metric: duplicateValues, mustBeLessOrEqualTo: 1, customProperties: [{property: weir, value: {where: n > 1}}]}
          - {type: custom, engine: weir, implementation: {test: contains, values: [a]}}
          - {type: custom, engine: weir, implementation: {test: mostCommon, values: [a]}}
          - {type: custom, engine: weir, implementation: {test: drift, values: [a, b], weights: [1, 3], mustBeLessThan: 1}}
      - name: litres
        logicalType: number
        physicalType: numeric(10, 2)
        logicalTypeOptions: {exclusiveMinimum: 0, maximum: 99999999.99, multipleOf: 0.05}
        customProperties: [{property: weir, value: {unit: l, missing: [MM], formerly: volume}}]
        quality:
          - {type: custom, engine: weir, implementation: {test: range, exclusiveMaximum: 3.5e-12, where: n = 1}}
          - {type: custom, engine: weir, implementation: {test: min, mustBeGreaterThan: -1}}
          - {type: custom, engine: weir, implementation: {test: max, mustNotBeBetween: [1, 2]}}
          - {type: custom, engine: weir, implementation: {test: mean, mustBeBetween: [1, 2]}}
          - {type: custom, engine: weir, implementation: {test: median, mustBe: 0}}
          - {type: custom, engine: weir, implementation: {test: quantile, quantile: 0.5, mustBe: 1}}
          - {type: custom, engine: weir, implementation: {test: quantile, quantile: 0.9, mustBe: 1}}
          - {type: custom, engine: weir, implementation: {test: sum, mustBe: 1}}
          - {type: custom, engine: weir, implementation: {test: stddev, mustBe: 1}}
          - {type: custom, engine: weir, implementation: {test: count, mustBe: 1}}
          - {type: custom, engine: weir, implementation: {test: distinctCount, mustBe: 1}}
          - {type: custom, engine: weir, implementation: {test: distinctShare, mustBe: 1}}
          - {type: custom, engine: weir, implementation: {test: outliers, zScore: 3}}
          - {type: custom, engine: weir, implementation: {test: outliers, mustBeLessThan: 1, unit: percent}}
          - {type: custom, engine: weir, implementation: {test: drift, edges: [0, 1], weights: [1], measure: kl, mustBe: 0}}
          - {type: custom, engine: weir, implementation: {test: reconcile, with: 'b.yaml#sales', property: litres}}
      - {name: n, id: count, logicalType: integer, logicalTypeOptions: {format: u128, maximum: 9007199254740993}}
      - {name: ratio, logicalType: number, logicalTypeOptions: {format: f32}, unique: true}
      - {name: sent, logicalType: timestamp, customProperties: [{property: weir, value: {epoch: ms}}]}
      - {name: shift, logicalType: time, logicalTypeOptions: {defaultTimezone: '-03:30'}}
      - {name: open, logicalType: boolean, enum: [{value: true}], classification: restricted}
      - {name: photo, logicalType: string, physicalType: bytea, physicalName: Photo (JPEG)}
      - {name: extra, logicalType: object, logicalTypeOptions: {required: [a], maxProperties: 3}}
      - {name: anything}
      - {name: labels, logicalType: map, map: {key: {logicalType: string}, value: {}}}
      - name: probes
        logicalType: array
        logicalTypeOptions: {minItems: 1, uniqueItems: true}
        items:
          logicalType: object
          properties: [{name: fitted, logicalType: date, required: true, quality: [{metric: nullValues, mustBe: 0}]}]
    quality:
      - {metric: rowCount, mustBeGreaterOrEqualTo: 1, description: Never empty}
      - {metric: duplicateValues, arguments: {properties: [code, n]}, mustBe: 0}
      - {type: sql, query: "select count(*)\n\n  from ${object}", mustBe: 0}
      - {type: custom, engine: weir, implementation: {test: expression, condition: "code <> 'x'"}}
      - {type: custom, engine: weir, implementation: {test: columns, names: [at, code], ordered: true}}
      - {type: custom, engine: weir, implementation: {test: columns, mustBe: 13}}
      - {type: custom, engine: soda, implementation: 'checks: []'}
  - name: wash cycles
    id: washes
    properties:
      - {name: tank, relationships: [{to: tanks.code}, {to: 'b.yaml#schema/s/properties/p'}]}
      - {name: began at, id: began, logicalType: timestamp}
    relationships:
      - {id: of_tank, from: [schema/washes/properties/tank, schema/washes/properties/began], to: [tanks.code, tanks.at]}
  - name: tankers
    customProperties:
      - property: weir
        value:
          {time: at, series: [plate], masterData: 'b.yaml#fleet', everyFrom: period, active: ignition = 'on',
           learn: [flatLine, gap], window: 10m, hold: true,
           calendar: {timezone: Europe/Berlin, days: mon-fri, hours: [22:00-06:00], except: [2027-08-02..2027-08-15]}}
    properties:
      - {name: at, logicalType: timestamp}
      - {name: plate, logicalType: string}
      - {name: ignition, logicalType: string}
      - {name: odometer, logicalType: number, customProperties: [{property: weir, value: {learn: false}}]}
      - name: celsius
        logicalType: number
        quality:
          - {type: custom, engine: weir, implementation: {test: grossRange, suspect: [2, 6], fail: [lowest, null]}}
          - {type: custom, engine: weir, implementation: {test: spike, suspect: 5, method: differential, where: plate = 'a'}}
          - {type: custom, engine: weir, implementation: {test: flatLine, suspect: 3h, tolerance: 0.01}}
          - {metric: nullValues, mustBe: 0, scheduler: cron, schedule: 0 6 * * *}
    quality:
      - {type: custom, engine: weir, implementation: {test: silence, after: 1h}}
  - name: doors
    customProperties: [{property: weir, value: {time: at, every: event, monitor: false}}]
    properties: [{name: at, logicalType: timestamp}]
slaProperties:
  - {property: latency, value: 36, unit: h, element: tanks.at, description: By the next shift}
