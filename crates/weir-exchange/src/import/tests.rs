use serde_json::{Value, json};
use weir_contract::{Check, Comparison, Rule, Severity, write};

use crate::{ImportFormat, Imported, import};

pub(crate) const SAMPLES: [(&str, &str); 9] = [
    ("delivery.json", include_str!("samples/delivery.json")),
    ("batch.avsc", include_str!("samples/batch.avsc")),
    ("pump.proto", include_str!("samples/pump.proto")),
    ("postgres.sql", include_str!("samples/postgres.sql")),
    ("mysql.sql", include_str!("samples/mysql.sql")),
    ("sqlserver.sql", include_str!("samples/sqlserver.sql")),
    ("sqlite.sql", include_str!("samples/sqlite.sql")),
    ("schema.yml", include_str!("samples/schema.yml")),
    ("suite.json", include_str!("samples/suite.json")),
];

pub(crate) fn sample(name: &str) -> Imported {
    let (_, text) = SAMPLES.into_iter().find(|(known, _)| *known == name).unwrap();
    import(ImportFormat::guess(name, text).unwrap(), name, text).unwrap()
}

/// `samples/NAME.expected` holds the contract, and then a comment for each thing left out.
#[test]
fn each_sample_gives_its_expected_contract() {
    for (name, _) in SAMPLES {
        let Imported { contract, left_out } = sample(name);
        let found = left_out.iter().fold(write(&contract), |text, line| format!("{text}# {line}\n"));
        let path = format!("{}/src/import/samples/{name}.expected", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("UPDATE_EXPECTED").is_some() {
            std::fs::write(&path, &found).unwrap();
        }
        assert_eq!(found, std::fs::read_to_string(&path).unwrap(), "set UPDATE_EXPECTED=1 to accept {name}");
    }
}

#[test]
fn the_docs_list_each_core_expectation() {
    let suite: Value = serde_json::from_str(include_str!("samples/suite.json")).unwrap();
    let expectations = suite["expectations"].as_array().unwrap();
    let docs = include_str!("../../../../docs/great-expectations.md");
    assert_eq!(expectations.len(), 60);
    for kind in expectations.iter().map(|expectation| expectation["type"].as_str().unwrap()) {
        assert!(docs.contains(&format!("| `{}` |", kind.trim_start_matches("expect_"))), "{kind}");
    }
}

fn not_null_with(mut arguments: Value) -> (Vec<Rule>, Vec<String>) {
    arguments["column"] = "lot".into();
    let kind = "expect_column_values_to_not_be_null";
    let suite = json!({"expectations": [{"expectation_type": kind, "kwargs": arguments, "severity": "warning"}]});
    let Imported { mut contract, left_out } =
        import(ImportFormat::GreatExpectations, "t.json", &suite.to_string()).unwrap();
    (contract.objects.remove(0).rules, left_out)
}

#[test]
fn mostly_and_severity_carry_over() {
    let (rules, _) = not_null_with(json!({"mostly": 0.93}));
    assert_eq!((&rules[0].check, rules[0].severity), (&Check::NullValues, Severity::Warning));
    assert_eq!((rules[0].threshold.comparison, rules[0].threshold.percent), (Comparison::AtMost(7.0), true));
}

#[test]
fn row_conditions_become_filters_or_leave_the_expectation_out() {
    let among = json!({"type": "comparison", "column": {"name": "a\"b"}, "operator": "IN", "parameter": ["x'", "y"]});
    let nullity = json!({"type": "nullity", "column": {"name": "c"}, "is_null": true});
    for (condition, filter) in [
        (json!(r#"col("Line No") >= 2"#), r#""Line No" >= 2"#),
        (json!(r#"col("a").notnull()"#), r#"("a" is not null)"#),
        (json!(r#"(a=="it's") & ~(`b c` in [1, 2])"#), r#"("a" = 'it''s') and not ("b c" in (1, 2))"#),
        (json!("a.isin(['x']) | b.isna()"), r#""a" in ('x') or ("b" is null)"#),
        (json!({"type": "or", "conditions": [among, nullity]}), r#""a""b" in ('x''', 'y') or ("c" is null)"#),
    ] {
        let (rules, left_out) = not_null_with(json!({"row_condition": condition}));
        assert_eq!(rules.first().and_then(|it| Some(&*it.filter.as_ref()?.text)), Some(filter), "{left_out:?}");
    }
    let (rules, left_out) = not_null_with(json!({"row_condition": "a.str.startswith('x')"}));
    assert!(rules.is_empty() && left_out[0].contains("cannot be translated"));
}

fn refusal(format: ImportFormat, text: &str) -> String {
    import(format, "t", text).unwrap_err().message
}

#[test]
fn types_that_multiply_are_refused() {
    let pair = |level: usize| json!({"$ref": format!("#/$defs/{level}")});
    let mut schema = json!({"$ref": "#/$defs/0", "$defs": {"40": {"type": "string"}}});
    let mut union = schema.clone();
    let mut record = json!({"type": "enum", "name": "R40", "symbols": ["A"]});
    let mut proto = "syntax = 'proto3'; message M40 { bool a = 1; }".to_owned();
    for level in (0..40).rev() {
        let next = level + 1;
        schema["$defs"][level.to_string()] = json!({"properties": {"a": pair(next), "b": pair(next)}});
        union["$defs"][level.to_string()] = json!({"allOf": [pair(next.max(15)), pair(next.max(15))]});
        let fields = json!([{"name": "a", "type": record}, {"name": "b", "type": format!("R{next}")}]);
        record = json!({"type": "record", "name": format!("R{level}"), "fields": fields});
        proto += &format!("message M{level} {{ M{next} a = 1; M{next} b = 2; }}");
    }
    for (format, text) in [
        (ImportFormat::JsonSchema, schema.to_string()),
        (ImportFormat::JsonSchema, union.to_string()),
        (ImportFormat::Avro, record.to_string()),
        (ImportFormat::Protobuf, proto),
    ] {
        assert!(refusal(format, &text).contains("too many properties"), "{format}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    let around = |open: &str, close: &str, times| format!("{}{}", open.repeat(times), close.repeat(times));
    let chain: String = (0..500).map(|at| format!("message M{at} {{ optional M{} m = 1; }}", at + 1)).collect();
    let arrays = format!("{}true{}", r#"{"items":"#.repeat(100), "}".repeat(100));
    for (format, text) in [
        (ImportFormat::JsonSchema, format!(r#"{{"properties": {{"a": {arrays}}}}}"#)),
        (ImportFormat::JsonSchema, r##"{"$ref": "#"}"##.to_owned()),
        (ImportFormat::Protobuf, format!("{chain} message M500 {{}}")),
        (ImportFormat::Protobuf, format!("option (a) = {};", around("{a:", "}", 50_000))),
        (ImportFormat::Sql, format!("create table t (a int check {})", around("(", ")", 50_000))),
        (ImportFormat::Sql, format!("create table t (a int check (a{} > 0))", "+a".repeat(50_000))),
        (ImportFormat::Sql, format!("create table t (a int{})", "[]".repeat(5_000))),
        (ImportFormat::Sql, format!("create table t (a int check ({}))", around("cast(", ")", 40))),
        (ImportFormat::Sql, format!("create table t (a int check ({}))", around("position(", ")", 8))),
        (ImportFormat::Sql, format!("create table t (a int check ({}))", around("interval ", "", 22))),
        (ImportFormat::Dbt, around("[", "]", 200)),
    ] {
        assert!(refusal(format, &text).contains("nested"), "{format}: {}", refusal(format, &text));
    }
}

#[test]
fn protobuf_has_required_fields_in_proto2_and_imports_nothing_from_disk() {
    let imported = import(ImportFormat::Protobuf, "t", "message A { required sint32 n = 1; }").unwrap();
    assert!(imported.contract.objects[0].properties[0].required);
    let error = import(ImportFormat::Protobuf, "t", "import 'src/import/samples/pump.proto';").unwrap_err();
    assert!(error.hint.unwrap().contains("google/protobuf/"));
}

#[test]
fn a_sample_with_a_line_or_its_end_missing_imports_or_is_refused_by_name() {
    for (name, text) in SAMPLES {
        let format = ImportFormat::guess(name, text).unwrap();
        let lines: Vec<_> = text.lines().collect();
        let gaps = (0..lines.len()).map(|at| [&lines[..at], &lines[at + 1..]].concat().join("\n"));
        for damaged in gaps.chain((0..text.len()).step_by(37).map(|end| text[..end].to_owned())) {
            if let Err(error) = import(format, name, &damaged) {
                assert!(error.message.starts_with(name), "{error}");
            }
        }
    }
}
