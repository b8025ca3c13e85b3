use serde_json::json;

use super::*;
use crate::{Profile, profile};

fn profile_of(drafted: &Drafted) -> Profile {
    profile(&drafted.object, std::slice::from_ref(&drafted.data)).unwrap()
}

#[test]
fn a_small_file_s_figures_are_exact() {
    let profile = profile_of(&Drafted::csv("v,name\n1,ab\n2,ab\n2,c\n7,\n,c\noops,c\ninf,c\n1,2,3\n"));
    assert_eq!((profile.rows, profile.malformed_rows), (8, 1));
    let [v, name] = [0, 1].map(|index| json!(profile.columns[index]));
    let figures =
        ["values", "nulls", "faults", "not_finite", "distinct", "min", "max", "mean", "quartiles", "estimated"];
    assert_eq!(json!(figures.map(|it| &v[it])), json!([5, 1, 1, 1, 3, 1.0, 7.0, 3.0, [1.75, 2.0, 3.25], []]));
    assert!((v["stddev"].as_f64().unwrap() - (22.0_f64 / 3.0).sqrt()).abs() < 1e-12);
    assert_eq!(profile.columns[0].figures.histogram.iter().map(|bin| bin.count).sum::<u64>(), 4);
    assert_eq!(name["commonest"], json!([{"value": "c", "count": 4}, {"value": "ab", "count": 2}]));
    assert_eq!([&name["lengths"]["min"], &name["lengths"]["max"]], [1, 2]);
}

#[test]
fn a_large_file_s_estimates_are_close_and_marked() {
    let data = file("t.csv", table("v", 300_000, |at| at.to_string()));
    let profile = profile(&Drafted::csv("v\n1\n").object, &[data]).unwrap();
    let column = &profile.columns[0];
    assert_eq!(column.estimated, ["distinct", "quartiles", "histogram"]);
    assert!(column.distinct.unwrap().abs_diff(300_000) < 9_000, "{:?}", column.distinct);
    assert!((column.figures.quartiles.as_ref().unwrap()[1].as_f64().unwrap() - 150_000.0).abs() < 3_000.0);
    assert!(profile.to_string().contains("~ marks an estimate"));
}

#[test]
fn sensitive_values_and_control_characters_stay_out() {
    let line = r#"{"who":{"pin":4711.5},"note":"\u001b[31mred","days":["2024-03-01","2024-03-05"]}"#;
    let mut drafted = Drafted::of(file("t.jsonl", [line; 2].join("\n")), &Options::default());
    drafted.object.properties[0].classification = Some("restricted".into());
    let profile = profile_of(&drafted);
    let (text, json) = (profile.to_string(), json!(profile));
    assert!(!text.contains("4711") && !json.to_string().contains("4711") && !text.contains('\u{1b}'), "{text}");
    assert_eq!([&json["columns"][4]["name"], &json["columns"][4]["quartiles"][1]], ["days[]", "2024-03-03"]);
}
