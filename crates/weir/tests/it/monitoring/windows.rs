use serde_json::{Value, json};

use super::*;

#[test]
fn scores_and_profiles_follow_late_records_and_lead_back_to_their_rules() {
    let rules = ["{metric: nullValues, mustBe: 0, severity: warning}", &sensor_test("test: mean, mustBeLessThan: 20")];
    let project = Project::with_pipelines(&[watched("window: 1m, learn: false", &rules, &[])]);
    let first = [
        ("a", 0, json!(1)),
        ("a", 10, json!(2)),
        ("a", 20, json!(3)),
        ("a", 30, Value::Null),
        ("b", 0, json!(4)),
        ("b", 10, json!(5000)),
        ("b", 20, json!("x")),
        ("b", 0, json!(9)),
    ];
    project.push("readings", &first.map(|(device, second, value)| reading(device, second, value)));
    project.push("readings", &[reading("a", 70, 1), reading("a", 200, 1)]);
    project.status_when_current();
    let scores = "\"rows\", rejected, round(validity, 4), round(completeness, 4), uniqueness, accuracy, timeliness";
    let in_first = "window_start = '2026-01-01T00:00:00Z'";
    assert_eq!(
        project.sql(&format!("select {scores} from system.scores where {in_first}")),
        json!([[8, 3, 0.9167, 0.9583, 0.875, 1.0, null]])
    );
    assert_eq!(
        project.sql(&format!("select series, {scores} from scores.readings where {in_first} order by 1")),
        json!([["a", 4, 0, 1.0, 0.9167, 1.0, null, null], ["b", 4, 3, 0.8333, 1.0, 0.75, null, null]])
    );
    let results = format!(
        "select label, dimension, verdict, violations, measured from system.results where {in_first} order by 1"
    );
    assert_eq!(
        project.sql(&results),
        json!([
            ["device, at: primaryKey", "uniqueness", "fail", 1, null],
            ["value: maximum", "validity", "fail", 1, null],
            ["value: mean", "accuracy", "pass", 0, 2.5],
            ["value: nullValues", "completeness", "warn", 1, null],
            ["value: type", "validity", "fail", 1, null],
        ])
    );

    project.push("readings", &[reading("b", 40, 100)]);
    project.run(&["replay", "readings", "--discard", "--reason", "a test"]).expect(0);
    project.status_when_current();
    assert_eq!(
        project.sql(&results),
        json!([["value: mean", "accuracy", "fail", 1, 22.0], ["value: nullValues", "completeness", "warn", 1, null]])
    );
    let figures = "count, minimum, maximum, mean, round(deviation, 2), median, round(missing_share, 2), outlier_share, throughput, latency > 86400";
    assert_eq!(
        project.sql(&format!("select {figures} from system.profiles where {in_first}")),
        json!([[5, 1.0, 100.0, 22.0, 43.62, 3.0, 0.17, 0.2, 0.1, true]])
    );
    assert_eq!(
        project.sql(&format!("select {figures} from profiles.readings where {in_first} and series = 'a'")),
        json!([[3, 1.0, 3.0, 2.0, 1.0, 2.0, 0.25, 0.0, 4.0 / 60.0, true]])
    );
}

#[test]
fn monitors_learn_what_is_normal_for_a_stream_of_events() {
    let properties = [
        "{name: at, logicalType: timestamp}",
        "{name: weight, logicalType: number}",
        "{name: carrier, logicalType: string}",
    ];
    let mut project = Project::with_pipelines(&[contract("parcels", "1.0.0", "time: at, learn: false", &properties)]);
    let parcel = |hour: u32, n: u32| {
        let mut parcel =
            json!({"at": time(hour * 3600 + n * n % 3600), "weight": wobble(hour * 1000 + n), "carrier": "road"});
        match hour {
            50 => parcel["weight"] = json!(wobble(n) * 2.2),
            60 => parcel["carrier"] = Value::Null,
            70 => parcel["weight"] = json!("20 kg"),
            79 => parcel["seal"] = json!(n),
            _ => {}
        }
        parcel
    };
    let count = |hour| {
        if hour == 30 {
            5
        } else if hour == 40 {
            300
        } else {
            60 + hour % 5
        }
    };
    for hours in [0..45, 45..80] {
        project.push(
            "parcels",
            &hours.flat_map(|hour| (0..count(hour)).map(move |n| parcel(hour, n))).collect::<Vec<_>>(),
        );
    }
    project.across_restarts(|project| {
        project.status_when_current();
        assert_eq!(
            project.sql("select title, state from system.incidents order by started_at"),
            json!([
                ["parcels: unusual volume", "resolved"],
                ["parcels: unusual volume", "resolved"],
                ["parcels, weight: the distribution has shifted", "resolved"],
                ["parcels, carrier: unusually many nulls", "resolved"],
                ["parcels, weight: values are of another type", "resolved"],
                ["parcels, seal: new field", "open"],
            ])
        );
    });
    project.write(
        "f0.yaml",
        contract(
            "parcels",
            "1.1.0",
            "time: at, learn: false",
            &[&properties[..], &["{name: seal, logicalType: integer}"]].concat(),
        ),
    );
    project.run(&["apply", "."]).expect(0);
    eventually("the field's incident to end", || {
        (project.status_when_current()["incidents"] == json!([])).then_some(())
    });
}

#[test]
fn master_data_is_judged_as_a_whole_and_a_deleted_stream_leaves_no_incident_open() {
    let rule = "    quality: [{metric: rowCount, mustBeGreaterThan: 2}]\n";
    let sites =
        contract("sites", "1.0.0", "mode: upsert, window: 2s", &["{name: id, logicalType: string, primaryKey: true}"])
            + rule;
    let project = Project::serving(&[&sites, &watched("", &[&sensor_test("test: grossRange, fail: [0, 9]")], &[])]);
    let open = || project.status_when_current()["incidents"].as_array().unwrap().len();
    project.push("sites", &[json!({"id": "a"}), json!({"id": "b"})]);
    assert_eq!(open(), 1);
    project.push("sites", &[json!({"id": "c"})]);
    assert_eq!(open(), 0);

    project.push("readings", &[reading("a", 0, 10)]);
    assert_eq!(open(), 1);
    project.run(&["delete", "readings", "--yes"]).expect(0);
    eventually("its incident to end", || (open() == 0).then_some(()));
    project.run(&["apply", "."]).expect(0);
    assert_eq!(project.count("flags.readings"), 0);
}
