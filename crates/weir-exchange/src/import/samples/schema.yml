version: 2
sources:
  - name: plant
    loaded_at_field: loaded
    freshness: {error_after: {count: 12, period: hour}}
    tables:
      - {name: farms, identifier: FARM_MASTER}
seeds:
  - name: grades
    columns:
      - {name: code, data_type: varchar(5), constraints: [{type: primary_key}]}
models:
  - name: farms
    description: One row for each farm
    constraints:
      - {type: check, expression: cows >= heifers * 2}
    data_tests:
      - dbt_utils.unique_combination_of_columns: {arguments: {combination_of_columns: [grade, cows]}}
      - dbt_utils.expression_is_true: {expression: "{{ var('rule') }}"}
      - dbt_utils.equal_rowcount: {compare_model: "source('plant', 'farms')"}
    columns:
      - name: id
        tests:
          - unique
          - not_null
          - relationships: {to: "source('plant', 'farms')", field: farm_id}
      - name: grade
        data_tests:
          - accepted_values: {arguments: {values: [00417, 'NO']}}
          - not_null: {config: {severity: warn, where: cows > 10, warn_if: '>5'}}
          - relationships: {arguments: {to: ref('grades'), field: CODE}}
          - our_own_test
      - name: cows
        data_type: int
        tests:
          - dbt_utils.accepted_range: {min_value: 0, max_value: 900, inclusive: false}
          - dbt_utils.not_null_proportion: {at_least: 0.95}
