//! What `weir import` writes must run: its SQL is generated, and only a check executes it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use weir_contract::{Document, Property, Type, variables};

use crate::support::*;

fn import(project: &Project, sample: &Path) -> String {
    let text = project.run(&["import", sample.to_str().unwrap()]).expect(0).out;
    project.write("c.yaml", &text);
    // The suite compares its row count with this table's.
    project.write("lots.odcs.yaml", contract("lots", "1.0.0", "", &["{name: lot}"]));
    text
}

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../weir-exchange/src/import/samples");

fn samples() -> Vec<PathBuf> {
    files_under(Path::new(SAMPLES), ".expected").into_iter().map(|path| path.with_extension("")).collect()
}

/// Of the property's type, though it may break its other rules.
fn value_of(property: &Property, n: u32) -> Value {
    match &property.data_type {
        Type::Integer(_) | Type::Number { .. } | Type::Decimal { .. } => json!(n),
        Type::String | Type::Any => json!(n.to_string()),
        Type::Boolean => json!(n > 1),
        Type::Date => json!(format!("2026-01-0{n}")),
        Type::Time => json!(format!("0{n}:00:00")),
        Type::Timestamp => json!(time(n)),
        Type::Binary => json!("AAAA"),
        Type::Object(members) => record_of(members, n),
        Type::Array(item) => json!([value_of(item, n)]),
        Type::Map { value, .. } => json!({"1": value_of(value, n)}),
        Type::FreeObject => json!({}),
    }
}

fn record_of(properties: &[Property], n: u32) -> Value {
    properties.iter().map(|it| (it.physical_name.as_ref().unwrap_or(&it.name).clone(), value_of(it, n))).collect()
}

#[test]
fn every_imported_sample_lints_and_all_its_rules_run() {
    assert!(samples().len() >= 9);
    for sample in samples() {
        let project = Project::new();
        let text = import(&project, &sample);
        project.run(&["lint", "c.yaml"]).expect(0).hides("cannot run");
        let objects = weir_contract::read(Document::new("c", text), &variables::none).contract.objects;
        for object in &objects {
            let records = [1, 2, 3].map(|n| record_of(&object.properties, n));
            project.write(&format!("{}.jsonl", object.name), lines(&records));
        }
        if objects[0].name == "suite" {
            project.write("lots.jsonl", "{\"lot\": \"a\"}");
        }
        let report = project.check("c.yaml *.jsonl").json();
        assert_eq!(report["rows"], 3 * objects.len(), "{sample:?}");
        for rule in report["rules"].as_array().unwrap() {
            assert!(rule["checked"] == true && rule["verdict"] != "error", "{sample:?}: {rule}");
            assert!(rule["rule"] != "type" || rule["verdict"] == "pass", "{sample:?}: {rule}");
        }
    }
}

/// For each expectation of the sample suite: its name, a CSV file that meets it, and one that breaks it.
/// Spaces part the three, `/` the lines of a file, and `//` is a slash.
const EXPECTATIONS: &str = "
column_distinct_values_to_be_in_set line/1/2 line/1/3
column_distinct_values_to_contain_set line/1/7 line/2/7
column_distinct_values_to_equal_set shift/day/night shift/day/day
column_kl_divergence_to_be_less_than fat/1/4/5/9 fat/1/1/1/4
column_max_to_be_between fat/0/9 fat/2/10
column_mean_to_be_between fat/0/18 fat/1/18
column_median_to_be_between fat/0/9/99 fat/0/10/11
column_min_to_be_between made/2024-01-01 made/2025-01-01/2023-12-31
column_most_common_value_to_be_in_set shift/day/day/night shift/day/night
column_pair_values_a_to_be_greater_than_b fat,protein/10,9/2,2 fat,protein/9,10
column_pair_values_to_be_equal fat,protein/2,2 fat,protein/2,
column_pair_values_to_be_in_set line,shift/1,day/2,night line,shift/1,night
column_proportion_of_non_null_values_to_be_between fat,a/1,1 fat,a/1,1/,1
column_proportion_of_unique_values_to_be_between fat/1/1/2 fat/1/2
column_quantile_values_to_be_between fat/1/3/8 fat/1/3/10
column_stdev_to_be_between fat/1/3 fat/1/2
column_sum_to_be_between fat/4/5 fat/5/5
column_to_exist lot/1 -
column_type_to_be line/1 line/1.5
column_unique_value_count_to_be_between fat/1/1/2/3/4/5/6/7/8/9 fat/0/1/2/3/4/5/6/7/8/9
column_value_lengths_to_be_between lot/000000001 lot/0000000001
column_value_lengths_to_equal shift/day/night shift/day/night/late
column_value_z_scores_to_be_less_than fat/0/0/0/9 fat/0/0/0/0/0/0/0/0/0/0/0/-9
column_values_to_be_between protein/1.1/9 protein/1
column_values_to_be_dateutil_parseable sent/2026-01-02T03:04:05 sent/soon
column_values_to_be_decreasing stock/10/9/9 stock/9/10
column_values_to_be_in_set lot,a/00417,1/,1 lot/417
column_values_to_be_in_type_list fat/1/1.5 fat/rich
column_values_to_be_increasing made/9/10 made/9/9
column_values_to_be_json_parseable extra/[1] extra/[1
column_values_to_be_null spare,a/,1 spare/x
column_values_to_be_of_type lot/00417 -
column_values_to_be_unique lot/1/2 lot/1/1
column_values_to_match_json_schema extra/{} extra/{
column_values_to_match_like_pattern lot/01 lot/10
column_values_to_match_like_pattern_list lot/017 lot/01
column_values_to_match_regex lot/007 lot/7a
column_values_to_match_regex_list shift/day/night shift/end
column_values_to_match_strftime_format packed/31//01//2026T06:30 packed/01//31//2026T06:30
column_values_to_not_be_in_set shift/day shift/o'clock
column_values_to_not_be_null lot/1 lot,a/,1
column_values_to_not_be_outliers fat/1/2/3/4/8 fat/1/2/3/4/9
column_values_to_not_match_like_pattern lot/19 lot/91
column_values_to_not_match_like_pattern_list lot/17 lot/71
column_values_to_not_match_regex line/10 line/01
column_values_to_not_match_regex_list lot/z lot/zy
compound_columns_to_be_unique line,made/1,a/1,b line,made/1,a/1,a
multicolumn_sum_to_equal fat,protein/3.5,4.5 fat,protein/4,5
multicolumn_values_to_be_equal fat,protein/2,2 fat,protein/2,3
multicolumn_values_to_be_unique fat,protein/2,3 fat,protein/2,2
query_results_to_match_comparison - -
select_column_values_to_be_unique_within_record fat,protein,stock/1,2,3 fat,protein,stock/1,2,1
table_column_count_to_be_between a/1 a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u
table_column_count_to_equal a,b,c,d,e,f,g,h,i,j,k a,b
table_columns_to_match_ordered_list lot,line/1,2 line,lot/1,2
table_columns_to_match_set line,lot/1,2 line,lot,a/1,2,3
table_row_count_to_be_between a/1 a
table_row_count_to_equal a/1/2/3/4/5 a/1
table_row_count_to_equal_other_table a/1/2 a/1
unexpected_rows_expectation fat/9 fat/10
";

#[test]
fn each_documented_expectation_passes_what_meets_it_and_fails_what_breaks_it() {
    let cases: Vec<Vec<_>> = EXPECTATIONS.trim().lines().map(|line| line.split(' ').collect()).collect();
    let rows = include_str!("../../../../docs/great-expectations.md").lines().filter_map(|it| it.strip_prefix("| `"));
    assert!(rows.map(|row| row.split('`').next().unwrap()).eq(cases.iter().map(|case| case[0])));

    let suite: Value = serde_json::from_slice(&std::fs::read(format!("{SAMPLES}/suite.json")).unwrap()).unwrap();
    let (project, mut wrong) = (Project::new(), Vec::new());
    project.write("lots.csv", "lot\na\nb\n");
    // A dash stands where no file can meet or break the expectation.
    for case in cases.iter().filter(|case| case[1] != "-") {
        // A query sees only declared columns.
        let declaration = (case[0] == "unexpected_rows_expectation").then_some("column_values_to_be_in_type_list");
        let mut expectations = suite["expectations"].as_array().unwrap().clone();
        expectations.retain(|it| {
            let name = it["type"].as_str().unwrap().trim_start_matches("expect_");
            name == case[0] || Some(name) == declaration
        });
        project.write("one.json", json!({"name": "one", "expectations": expectations}).to_string());
        let contract = import(&project, Path::new("one.json"));
        let data = if contract.contains("reconcile") { "c.yaml t.csv lots.csv" } else { "c.yaml t.csv" };
        for (status, file) in (0..).zip(&case[1..]).filter(|(_, file)| **file != "-") {
            project.write("t.csv", file.replace('/', "\n").replace("\n\n", "/"));
            let ran = project.check(data);
            wrong.extend((ran.status != status).then(|| format!("{} on {file}\n{contract}{ran:?}", case[0])));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}
