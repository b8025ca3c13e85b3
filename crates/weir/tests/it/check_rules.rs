//! Service levels, filters, variables and `strict`, as `weir check` applies them.

use chrono::{TimeDelta, Utc};

use crate::support::*;

#[test]
fn freshness_and_latency_are_judged_by_the_newest_record() {
    let project = Project::new();
    let schema =
        "schema: [{name: t, properties: [{name: at, logicalType: timestamp}, {name: day, logicalType: date}]}]";
    let levels = "slaProperties:
      - {property: freshness, value: 2, unit: h, element: t.at}
      - {property: latency, value: 4, unit: d, element: t.day}";
    project.write("c.yaml", contract_of(&[schema, levels]));
    let broken_at = |hours: &[i64]| {
        let times = hours.iter().map(|hours| Utc::now() - TimeDelta::hours(*hours));
        let rows: String = times.map(|at| format!("{},{}\n", at.to_rfc3339(), at.date_naive())).collect();
        project.write("t.csv", format!("at,day\n{rows}"));
        project.check("c.yaml t.csv").broken_rules()
    };
    assert_eq!(broken_at(&[1, 900]), [""; 0]);
    assert_eq!(broken_at(&[900, 3]), ["t.at freshness fail 1"]);
    assert_eq!(broken_at(&[900]), ["t.at freshness fail 1", "t.day latency fail 1"]);
    assert_eq!(broken_at(&[]), ["t.at freshness fail 1", "t.day latency fail 1"]);
}

#[test]
fn a_filter_narrows_row_rules_and_table_rules_and_may_hold_a_variable() {
    let project = Project::new();
    let only = "customProperties: [{property: weir, value: {where: \"line = '${LINE}'\"}}]";
    let schema = format!(
        "schema:
  - name: t
    properties:
      - name: line
      - name: n
        logicalType: integer
        logicalTypeOptions: {{maximum: '${{MOST:-9}}'}}
        quality: [{{metric: nullValues, mustBe: 0, {only}}}, {{metric: duplicateValues, mustBe: 0, {only}}}]
    quality:
      - {{metric: rowCount, mustBe: 2, {only}}}
      - {{name: total, type: sql, query: 'select sum(n) from {{object}}', mustBe: 3, {only}}}"
    );
    project.write("c.yaml", contract_of(&[&schema]));
    project.write("t.csv", "line,n\na,1\na,2\nb,\nb,1\nb,1\n");
    let broken = |variables: &[_]| project.check_with("c.yaml t.csv", variables).broken_rules();
    assert_eq!(broken(&[("LINE", "a")]), [""; 0]);
    assert_eq!(broken(&[("LINE", "a"), ("MOST", "1")]), ["t.n maximum fail 1"]);
    let mut on_b = broken(&[("LINE", "b")]);
    on_b.sort();
    assert_eq!(on_b, ["t rowCount fail 1", "t total fail 1", "t.n duplicateValues fail 1", "t.n nullValues fail 1"]);
    project.check("c.yaml t.csv").expect(1).says("the variable LINE is not set");
}

#[test]
fn an_undeclared_column_is_drift_unless_the_object_is_strict() {
    let project = Project::new();
    project.write("t.csv", "id,note\n1,x\n");
    for (settings, status, bad_rows) in [("strict: false", 0, 0), ("strict: true", 1, 1)] {
        project.write("c.yaml", contract("t", "1.0.0", settings, &["{name: id}"]));
        let report = project.check("c.yaml t.csv").expect(status).json();
        assert_eq!(report["bad_rows"], bad_rows);
        assert_eq!(report["objects"][0]["undeclared_columns"][0], "note");
    }
}
