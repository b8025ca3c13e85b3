use weir_contract::{Dimension, Document, variables};
use weir_format::{Format, Input, SourceOptions};

use super::*;

fn check_all(schema: &str, files: &[&str]) -> Report {
    let text = format!("{{apiVersion: v3.2.0, kind: DataContract, id: t, version: '1', schema: [{schema}]}}");
    let compiled = crate::compile(Document::new("t", text), &variables::none).unwrap();
    let dataset = |(gate, data): (Arc<Gate>, &&str)| {
        let format = if data.starts_with('{') { Format::JsonLines } else { Format::Csv };
        let (data, options) =
            (data.as_bytes().to_vec(), SourceOptions { chunk_bytes: 16, ..SourceOptions::new(format) });
        let open =
            Box::new(move |decoder: &Decoder| Source::open(Input::Memory(data.clone().into()), &options, decoder));
        Dataset { gate, inputs: vec![DataInput { name: "data".into(), open }], foreign_file: None }
    };
    check(&compiled.gates.into_iter().zip(files).map(dataset).collect::<Vec<_>>(), &mut RowFiles::default()).unwrap()
}

fn check_one(properties: &str, data: &str) -> Report {
    check_all(&format!("{{name: t, properties: [{properties}]}}"), &[data])
}

/// Each rule that did not pass, as `property rule: row=value ...`.
fn failures(report: &Report) -> Vec<String> {
    let describe = |rule: &RuleReport| {
        let samples = rule.samples.iter().map(|it| format!(" {}={}", it.row, it.value.as_deref().unwrap_or("null")));
        format!("{} {}:{}", rule.property.as_deref().unwrap_or("-"), rule.rule, samples.collect::<String>())
    };
    report.rules.iter().filter(|rule| rule.verdict != Verdict::Pass).map(describe).collect()
}

#[test]
fn inputs_that_have_tripped_other_tools() {
    let key = "{name: truck, primaryKey: true}, {name: leg, logicalType: integer, primaryKey: true}";
    let weight = "{name: id, logicalType: integer, logicalTypeOptions: {maximum: 1}},
        {name: weight, logicalType: number, required: true, logicalTypeOptions: {minimum: 0, maximum: 9}}";
    let cases: [(&str, &str, &[&str]); 11] = [
        ("{name: rpm, logicalType: integer, required: true}", "rpm\n900\nn/a\n1200", &["rpm type: 2=n/a"]),
        (
            "{name: load, logicalType: integer, logicalTypeOptions: {format: i8, maximum: 100}}",
            "load\n12\n260",
            &["load type: 2=260"],
        ),
        (
            "{name: bar, logicalType: number, logicalTypeOptions: {minimum: 0}}",
            "bar\n1.5\nNaN\n-0",
            &["bar minimum: 2=NaN"],
        ),
        ("{name: seal, unique: true}, {name: n}", "seal,n\nS1,1\n,2\n,3", &[]),
        (key, "truck,leg\nT1,1\nT1,2\nT1,2", &[r#"truck, leg primaryKey: 3={"truck":"T1","leg":2}"#]),
        (key, "truck,leg\nT1,1\nT1,2", &[]),
        ("{name: a, logicalType: string, logicalTypeOptions: {pattern: ^PLT}}", "a\nPLT-77", &[]),
        (r"{name: a, logicalType: string, logicalTypeOptions: {pattern: '^B\d{3}$'}}", "{\"a\":\"B042\"}", &[]),
        (weight, "id\n1", &["weight required:"]),
        (weight, "id\n1\n2", &["id maximum: 2=2", "weight required:"]),
        (
            "{name: sscc, logicalType: string, logicalTypeOptions: {minLength: 5, maxLength: 5}}",
            "sscc\n00417\nééééé",
            &[],
        ),
    ];
    for (properties, data, expected) in cases {
        assert_eq!(failures(&check_one(properties, data)), expected, "{properties}");
    }

    let absent = check_one("{name: id}, {name: humidity, logicalType: number}", "id\n1");
    assert_eq!((absent.verdict, absent.notices.len()), (Verdict::Pass, 1));
    let few = "{name: t, properties: [{name: a}], quality: [{metric: rowCount, mustBeGreaterOrEqualTo: 10, severity: warning}]}";
    assert_eq!(check_all(few, &["a\n1"]).verdict, Verdict::Warn);
}

#[test]
fn only_an_accepted_row_claims_its_key_but_every_repeat_is_counted() {
    let report = check_one("{name: k, primaryKey: true}, {name: n, logicalType: integer}", "k,n\na,x\na,1\na,1.0\na,2");
    assert_eq!((report.accepted, report.quarantined, report.duplicates, report.bad_rows), (1, 2, 1, 3));
    assert_eq!(failures(&report), ["k primaryKey: 2=a 3=a 4=a", "n type: 1=x"]);
    assert_eq!(report.scores[&Dimension::Uniqueness], Some(0.25));
    assert_eq!(report.scores[&Dimension::Validity], Some(7.0 / 8.0));
    assert_eq!(report.scores[&Dimension::Accuracy], None);
}

#[test]
fn nested_values_are_held_to_their_own_rules() {
    let properties = "{name: buyer, properties: [{name: id, required: true}]},
        {name: lines, logicalType: array, logicalTypeOptions: {maxItems: 2, uniqueItems: true},
         items: {properties: [{name: n, logicalType: integer, logicalTypeOptions: {minimum: 1, multipleOf: 2}}]}}";
    let data = r#"{"lines":[{"n":2},{"n":4}]}
        {"buyer":{},"lines":[{"n":2},{"n":0}]}
        {"lines":[{"n":3},{"n":3},{}]}"#;
    let lines = r#"3=[{"n":3},{"n":3},{"n":null}]"#;
    let expected = [
        "buyer.id required: 2=null".to_owned(),
        format!("lines maxItems: {lines}"),
        format!("lines uniqueItems: {lines}"),
        "lines[].n minimum: 2=0".to_owned(),
        "lines[].n multipleOf: 3=3".to_owned(),
    ];
    assert_eq!(failures(&check_one(properties, data)), expected);
}

#[test]
fn times_finer_than_a_microsecond_or_in_a_repeated_hour_stay_distinct_keys() {
    let at =
        "{name: at, logicalType: timestamp, primaryKey: true, logicalTypeOptions: {defaultTimezone: Europe/Berlin}}";
    assert_eq!(check_one(at, "at\n2026-01-01T00:00:00.000000001Z\n2026-01-01T00:00:00.000000002Z").bad_rows, 0);
    let night =
        ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"].map(|time| format!("2026-10-25 {time}\n")).concat();
    assert_eq!(check_one(at, &format!("at\n{night}")).bad_rows, 0);
    assert_eq!(check_one(at, &format!("at\n{night}{night}")).duplicates, 6);
}

#[test]
fn each_rule_over_a_table_measures_what_it_says() {
    let data = "n,g\n1,a\n2,a\n2,b\n3,a\n2,a\n50,b\n,b";
    for (rule, expected) in [
        ("test: mean, mustBe: 0", 10.0),
        ("test: sum, where: g = 'a', mustBe: 0", 8.0),
        ("test: median, mustBe: 0", 2.0),
        ("test: quantile, quantile: 0.9, mustBe: 0", 26.5),
        ("test: stddev, where: n < 3, mustBe: 0", 0.5),
        ("test: distinctShare, mustBe: 0", 4.0 / 6.0),
        ("test: order", 1.0),
        ("test: order, per: g, strictly: true, direction: decreasing", 3.0),
        ("test: outliers", 1.0),
        ("test: outliers, zScore: 2", 1.0),
        ("test: contains, values: [1, 7, 8]", 2.0),
        ("test: mostCommon, values: [1]", 1.0),
        (
            "test: drift, measure: kl, edges: [0, 3, 50], weights: [1, 1], mustBe: 0",
            (4.0_f64 / 3.0).ln() * 2.0 / 3.0 + (2.0_f64 / 3.0).ln() / 3.0,
        ),
        ("test: drift, values: [1, 2, 3, 50], weights: [1, 3, 1, 1], mustBe: 1", 0.0),
        ("test: expression, condition: 'n < 3 or g = ''b''', unit: percent, mustBeLessThan: 10", 100.0 / 7.0),
        ("test: columns, names: [g, n], ordered: true", 2.0),
    ] {
        let properties = format!(
            "{{name: n, logicalType: integer, quality: [{{type: custom, engine: weir, implementation: {{{rule}}}}}]}}, {{name: g}}"
        );
        let report = check_one(&properties, data);
        let found = report.rules.last().unwrap();
        assert!(found.measured.is_some_and(|measured| (measured - expected).abs() < 1e-9), "{rule}: {found:?}");
        assert_eq!((report.verdict, report.bad_rows), (Verdict::Fail, 0), "{rule}");
    }
}

#[test]
fn duplicate_values_counts_values_whether_or_not_it_rejects() {
    for (operator, bad_rows) in [("mustBe: 0", 3), ("mustBeLessThan: 2", 0)] {
        let report = check_one(
            &format!("{{name: a, quality: [{{metric: duplicateValues, {operator}}}]}}"),
            "a\nA\nA\nA\nB\nB\nC",
        );
        assert_eq!((failures(&report), report.bad_rows), (vec!["a duplicateValues: 2=A 5=B".to_owned()], bad_rows));
    }
}

#[test]
fn objects_are_checked_against_each_other() {
    let schema = "{name: lines, properties: [{name: order, logicalType: integer, relationships: [{to: orders.id}]},
          {name: price, physicalType: 'decimal(9,2)', quality: [{engine: weir, implementation: {test: reconcile, with: orders, property: total}}]}],
         quality: [{type: sql, query: 'select count(*) from {object} join Orders on cast(id as int) = \"order\"', mustBe: 2}]},
        {name: orders, properties: [{name: id, logicalType: string}, {name: total, physicalType: 'decimal(9,2)'}]}";
    let report = check_all(schema, &["order,price\n1,0.1\n1,0.2\n9,0\n,0", "id,total\n1,0.30"]);
    assert_eq!(failures(&report), ["order foreignKey: 3=9"]);
}

#[test]
fn a_rule_that_cannot_run_is_never_a_pass() {
    let verdict =
        |rule: &str, data| check_one(&format!("{{name: n, logicalType: integer, quality: [{rule}]}}"), data).verdict;
    assert_eq!(verdict("{type: sql, query: select nope from t, mustBe: 0}", "n\n1"), Verdict::Error);
    assert_eq!(verdict("{type: custom, engine: soda, implementation: x}", "n\n1"), Verdict::Warn);
    assert_eq!(verdict("{engine: weir, implementation: {test: mean, mustBeLessThan: 5}}", "n\n"), Verdict::Fail);
    assert_eq!(verdict("{metric: nullValues, unit: percent, mustBeLessThan: 5}", "n\n"), Verdict::Pass);
}

#[test]
fn sensitive_values_stay_out_of_the_report() {
    let report = check_one(
        "{name: pin, logicalType: integer, classification: restricted, unique: true}",
        "pin\nsecret\n77123\n77123",
    );
    let json = serde_json::to_string(&report).unwrap();
    assert!(report.bad_rows == 2 && !json.contains("secret") && !json.contains("77123"), "{json}");
}
