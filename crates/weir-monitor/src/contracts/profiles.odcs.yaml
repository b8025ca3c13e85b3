apiVersion: v3.1.0
kind: DataContract
id: system.profiles
version: 1.0.0
status: active
schema:
  - name: system.profiles
    description: Each property's figures in each window of a stream.
    customProperties:
      - {property: weir, value: {mode: upsert, retention: 1h}}
    properties:
      - {name: stream, logicalType: string, primaryKey: true}
      - {name: window_start, logicalType: timestamp, primaryKey: true}
      - {name: property, logicalType: string, primaryKey: true}
      - {name: rows, logicalType: integer}
      - {name: count, logicalType: integer, description: Rows with a value}
      - {name: minimum, logicalType: number}
      - {name: maximum, logicalType: number}
      - {name: mean, logicalType: number}
      - {name: deviation, logicalType: number}
      - {name: lower_quartile, logicalType: number}
      - {name: median, logicalType: number}
      - {name: upper_quartile, logicalType: number}
      - {name: missing_share, logicalType: number}
      - {name: outlier_share, logicalType: number, description: Beyond the quartiles by 1.5 times their distance}
      - {name: throughput, logicalType: number, description: Rows a second}
      - {name: latency, logicalType: number, description: Mean seconds from a record's time to its arrival}
