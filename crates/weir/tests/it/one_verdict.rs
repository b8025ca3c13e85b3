//! The same records in the same order have the same outcome in `check` and on a stream, however they are batched.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

/// Few keys and values, so that repeats, conflicts and corrected resends are all common.
fn records(random: &mut StdRng) -> Vec<Value> {
    let values = [json!(1), json!(1), json!(2.5), json!(999), json!(null), json!("n/a")];
    let clock = ["01:30", "02:00", "02:30", "03:00"];
    let mut record = |_| {
        let (device, at) = (["a", "b", "c, \"d\"", "e\nf"].choose(random).unwrap(), clock.choose(random).unwrap());
        let day = ["2026-10-24", "2026-10-25"].choose(random).unwrap();
        json!({"device": device, "at": format!("{day} {at}:00"), "value": values.choose(random).unwrap()})
    };
    (0..120).map(&mut record).collect()
}

fn csv(records: &[Value]) -> String {
    let cell = |value: &Value| {
        value
            .as_str()
            .map_or(value.to_string().replace("null", ""), |text| format!("\"{}\"", text.replace('"', "\"\"")))
    };
    let rows = records.iter().map(|record| ["device", "at", "value"].map(|name| cell(&record[name])).join(",") + "\n");
    format!("device,at,value\n{}", rows.collect::<String>())
}

#[test]
fn check_and_push_agree_in_any_batches_formats_and_restarts() {
    for (seed, mode) in [(1, "append"), (2, "upsert")] {
        let contract = readings("1.0.0", 100).replace("partitions: 4", &format!("partitions: 4, mode: {mode}"));
        let contract =
            contract.replace("timestamp,", "timestamp, logicalTypeOptions: {defaultTimezone: Europe/Berlin},");
        let (mut project, mut random) = (Project::serving(&[&contract]), StdRng::seed_from_u64(seed));
        let records = records(&mut random);
        project.write("all.csv", csv(&records));
        let report = project
            .run(&["check", "c0.odcs.yaml", "all.csv", "--format", "json", "--good-rows", "good.jsonl"])
            .expect(1)
            .json();

        let (mut rest, mut total) = (&records[..], [0; 3]);
        while let Some(batch) =
            rest.split_off(..random.random_range(1..15).min(rest.len())).filter(|batch| !batch.is_empty())
        {
            let (content_type, body) = match random.random_range(0..3) {
                0 => ("text/csv", csv(batch)),
                1 => ("application/json", serde_json::to_string_pretty(batch).unwrap()),
                _ => ("application/x-ndjson", lines(batch)),
            };
            let reply = counts(&answer(project.push_request("readings", content_type).body(body)).1);
            total = [0, 1, 2].map(|outcome| total[outcome] + reply[outcome]);
            if let Some(end) = [Project::kill, Project::stop].get(random.random_range(0..6)) {
                end(&mut project);
                project.start();
            }
        }
        assert_eq!(total, counts(&report), "{mode}");
        assert!(total.iter().all(|count| *count > 0));
        let stored =
            project.run(&["sql", "select device, at, value from history.readings", "--format", "jsonl"]).expect(0).out;
        let sorted = |text: &str| text.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
        assert_eq!(sorted(&stored), sorted(&project.read("good.jsonl")), "{mode}");
    }
}

#[test]
fn a_rule_that_could_not_run_is_no_pass_and_what_was_not_measured_has_no_score() {
    let project = Project::new();
    let rule = "{name: n, logicalType: integer, quality: [{type: sql, query: select nope from t, mustBe: 0}]}";
    project.write("t.odcs.yaml", contract("t", "1.0.0", "", &[rule]));
    project.write("t.csv", "n\n1\n");
    let report = project.run(&["check", "t.odcs.yaml", "t.csv", "--format", "json"]).expect(2).json();
    assert_eq!(report["verdict"], "error");
    let scores = json!({"accuracy": null, "completeness": null, "consistency": null, "timeliness": null, "uniqueness": null, "validity": 1.0});
    assert_eq!(report["scores"], scores);
}
