//! Sensor tests beside QARTOD's own implementation, on faults that technicians labelled, and on a week with none.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;
use crate::{corpus, python};

/// Writes a track with a value that has every kind of fault, and prints the rows to which `ioos_qc` gives each flag.
const QARTOD: &str = r#"
import json, sys
import numpy as np, pandas as pd
from ioos_qc import argo, qartod

random, n = np.random.default_rng(5), 6000
seconds = np.cumsum(random.choice([600, 1200, 7800], n, p=[0.98, 0.015, 0.005]))
at = pd.Timestamp("2024-05-20") + pd.to_timedelta(seconds, unit="s")
value = 15 + 8 * np.sin(seconds / 200_000) + random.normal(0, 0.3, n)
value[random.choice(n, 60)] += random.normal(0, 8, 60)
for start in random.choice(n - 60, 12):
    value[start:start + random.integers(3, 50)] = value[start] + random.choice([0, 0.004]) * random.normal(0, 1)
value[2000:2200] = 15 + random.normal(0, 0.04, 200)
value = value.round(3)
whole = value.copy()
value[random.choice(n, 50)] = np.nan
lat, lon = 54 + np.cumsum(random.normal(0, 0.02, n)), 7 + np.cumsum(random.normal(0, 0.02, n))
lat[random.choice(n, 20)] += 0.4
pd.DataFrame({"at": at, "value": value, "whole": whole, "north": lat, "east": lon}).to_csv(sys.argv[1], index=False)

seasons = [dict(tspan=(5, 5), vspan=(9, 21), fspan=(5, 26), period="month"), dict(tspan=(23, 25), vspan=(12, 20), period="week")]
found = {
    "value grossRange": qartod.gross_range_test(value, fail_span=(2, 28), suspect_span=(7, 23)),
    "value seasonalRange": qartod.climatology_test(seasons, value, at, np.full(n, np.nan)),
    "value spike": qartod.spike_test(value, 1.5, 6),
    "whole spike": qartod.spike_test(whole, 1.5, 6, method="differential"),
    "value rateOfChange": qartod.rate_of_change_test(value, at, 0.00251, 0.01001),
    "value flatLine": qartod.flat_line_test(value, at, 3300, 10800, tolerance=0.0505),
    "value attenuated": qartod.attenuated_signal_test(value, at, 0.15, 0.05, test_period=14400, min_obs=6),
    "whole attenuated": qartod.attenuated_signal_test(whole, at, 0.5005, 0.1005, test_period=14400, min_obs=6, check_type="range"),
    "north position": qartod.location_test(lon, lat, range_max=20000, range_method="wgs84"),
    "north speed": argo.speed_test(lon, lat, at, 9, 30),
    "at gap": qartod.time_gap_test(at.values, 2),
}
grades = {"suspect": 3, "fail": 4, "unknown": 2}
rows = lambda flags, grade: (np.flatnonzero(np.ma.filled(flags, 9) == grade) + 1).tolist()
out = {f"{test} {name}": rows(flags, grade) for test, flags in found.items() for name, grade in grades.items()}
# Weir writes no flag for a track's first position, which has no speed.
del out["north speed unknown"]
print(json.dumps(out | {"value missing missing": rows(found["value spike"], 9)}))
"#;

fn rows(flags: &[Value], is_wanted: impl Fn(&Value) -> bool) -> BTreeSet<u64> {
    flags.iter().filter(|flag| is_wanted(flag)).map(|flag| flag["row"].as_u64().unwrap()).collect()
}

#[test]
fn with_equal_limits_the_flags_are_those_of_ioos_qc() {
    let project = Project::new();
    let expected = python(QARTOD, &[project.path("track.csv").to_str().unwrap()]);
    let property = |name: &str, data_type: &str, tests: &[&str]| {
        let rules: Vec<_> =
            tests.iter().map(|it| format!("{{type: custom, engine: weir, implementation: {{test: {it}}}}}")).collect();
        format!("{{name: {name}, logicalType: {data_type}, quality: [{}]}}", rules.join(", "))
    };
    let of_value = [
        "grossRange, suspect: [7, 23], fail: [2, 28]",
        "seasonalRange, month: [5, 5], suspect: [9, 21], fail: [5, 26]",
        "seasonalRange, week: [23, 25], suspect: [12, 20]",
        "spike, suspect: 1.5, fail: 6",
        "rateOfChange, suspect: 0.00251, fail: 0.01001",
        "flatLine, suspect: 55m, fail: 3h, tolerance: 0.0505",
        "attenuated, suspect: 0.15, fail: 0.05, over: 4h, readings: 6",
    ];
    let of_whole = [
        "spike, suspect: 1.5, fail: 6, method: differential",
        "attenuated, suspect: 0.5005, fail: 0.1005, over: 4h, readings: 6, measure: range",
    ];
    let properties = [
        property("at", "timestamp", &["gap, fail: 2h"]),
        property("value", "number", &of_value),
        property("whole", "number", &of_whole),
        property(
            "north",
            "number",
            &["position, longitude: east, suspect: 20000", "speed, longitude: east, suspect: 9, fail: 30"],
        ),
        property("east", "number", &[]),
    ];
    project.write(
        "track.odcs.yaml",
        contract("track", "1.0.0", "time: at, every: 10m", &properties.each_ref().map(String::as_str)),
    );
    project.check("track.odcs.yaml track.csv --flags flags.jsonl").expect(0);

    let (flags, mut agreed) = (project.json_lines("flags.jsonl"), 0);
    for (name, theirs) in expected.as_object().unwrap() {
        let ours =
            rows(&flags, |flag| ["property", "test", "flag"].map(|it| flag[it].as_str().unwrap()).join(" ") == *name);
        let theirs: BTreeSet<u64> = serde_json::from_value(theirs.clone()).unwrap();
        assert!(
            ours == theirs,
            "{name} differs in the rows {:?}",
            ours.symmetric_difference(&theirs).collect::<Vec<_>>()
        );
        assert!(
            !ours.is_empty() || !name.ends_with("suspect") || name.starts_with("at"),
            "the data never tries {name}"
        );
        agreed += ours.len();
    }
    assert!(agreed > 3000, "{agreed}");
}

/// The flags that a file gets with nothing but `weir infer`.
fn unaided_flags(name: &str) -> (String, Vec<Value>) {
    let (project, file) = (Project::new(), corpus(&format!("real/{name}")));
    project.write("c.odcs.yaml", project.run(&["infer", file.to_str().unwrap()]).expect(0).out);
    project.run(&["check", "c.odcs.yaml", file.to_str().unwrap(), "--flags", "flags.jsonl"]).expect(0);
    (std::fs::read_to_string(file).unwrap(), project.json_lines("flags.jsonl"))
}

#[test]
fn most_faults_that_technicians_labelled_in_a_river_s_sensors_are_found_unaided() {
    let (text, flags) = unaided_flags("BlackSmithFork2015.csv");
    let table: Vec<Vec<_>> =
        text.lines().filter(|line| !line.trim().is_empty()).map(|line| line.trim().split(',').collect()).collect();
    let (mut episodes, mut found, mut unlabelled, mut wrongly) = (0, 0, 0, 0);
    for sensor in ["temp", "cond", "ph", "do", "turb", "stage"] {
        let flagged = rows(&flags, |flag| flag["property"] == sensor && flag["flag"] != "unknown");
        let label = table[0].iter().position(|name| *name == format!("{sensor}_qual")).unwrap();
        let readings: Vec<_> =
            table[1..].iter().zip(1..).map(|(row, n)| (row[label] != "NULL", flagged.contains(&n))).collect();
        for run in readings.chunk_by(|a, b| a.0 == b.0) {
            let count = run.iter().filter(|(_, is_flagged)| *is_flagged).count();
            match run[0].0 {
                true => (episodes, found) = (episodes + 1, found + usize::from(count > 0)),
                false => (unlabelled, wrongly) = (unlabelled + run.len(), wrongly + count),
            }
        }
    }
    println!("{found} of {episodes} episodes, and {wrongly} of {unlabelled} unlabelled readings");
    assert!(
        episodes == 41 && found >= 36 && wrongly * 100 <= unlabelled,
        "{found} of {episodes}, {wrongly} of {unlabelled}"
    );
}

#[test]
fn a_machine_s_temperature_has_flags_in_its_labelled_windows_and_few_outside() {
    let name = "machine_temperature_system_failure.csv";
    let (text, flags) = unaided_flags(name);
    let labels: Value = serde_json::from_slice(&std::fs::read(corpus("real/combined_windows.json")).unwrap()).unwrap();
    let windows: Vec<[String; 2]> = serde_json::from_value(labels[format!("realKnownCause/{name}")].clone()).unwrap();
    let times: Vec<_> = text.lines().map(|line| &line[..line.find(',').unwrap()]).collect();
    let window_of =
        |row: u64| windows.iter().position(|[first, last]| (&first[..19]..=&last[..19]).contains(&times[row as usize]));
    let places: Vec<_> = rows(&flags, |flag| flag["property"] == "value" && flag["flag"] != "unknown")
        .into_iter()
        .map(window_of)
        .collect();
    let (found, outside) =
        (places.iter().flatten().collect::<BTreeSet<_>>().len(), places.iter().filter(|it| it.is_none()).count());
    println!("{found} of {} windows, and {outside} readings outside them", windows.len());
    assert!(found >= 1 && outside < times.len() / 100, "{found}, {outside}");
}

#[test]
fn a_week_of_the_demo_s_clean_data_raises_no_incident() {
    let mut project = Project::new();
    project.start_with(&["demo", "--history", "7d", "--no-faults"]);
    for day in 1..=28 {
        eventually("the week", || {
            (project.sql("select accepted from system.streams where name = 'readings'")[0][0].as_u64()
                >= Some(day * 13 * 4320))
            .then_some(())
        });
    }
    project.await_scores("readings", "observed_at");
    assert!(project.count("system.scores where stream = 'readings' and accuracy > 0.99") > 1000);
    assert_eq!(project.sql("select title, evidence from system.incidents"), json!([]));
}
