//! Rows are deleted only where a contract asks for it, and are still accounted for.

use serde_json::{Value, json};

use crate::support::*;

const ID: &str = "{name: id, logicalType: integer, primaryKey: true}";
const FIGURES: &str = "select accepted, rows, expired from system.streams";

fn days_ago(days: i64) -> chrono::DateTime<chrono::Utc> {
    chrono::Utc::now() - chrono::TimeDelta::days(days)
}

/// A clean stop writes what was pushed as one stretch, and tidies.
fn store(project: &mut Project, records: &[Value]) {
    project.push("things", records);
    project.stop();
    project.start();
}

#[test]
fn only_stretches_that_are_wholly_old_go() {
    for (logical_type, length) in [("timestamp", 25), ("date", 10)] {
        let at = format!("{{name: at, logicalType: {logical_type}}}");
        let things = |version, settings: &str| contract("things", version, settings, &[ID, &at]);
        let thing = |id: u32, days| json!({"id": id, "at": days_ago(days).format("%FT%T+00:00").to_string()[..length]});
        let promise = "slaProperties: [{property: retention, value: 1, unit: d}]\n";
        let mut project = Project::serving(&[&(things("1.0.0", "time: at, partitions: 4") + promise)]);
        store(&mut project, &[thing(1, 200), thing(2, 91)]);
        store(&mut project, &[thing(3, 200), thing(4, 88)]);
        store(&mut project, &[thing(5, 200), json!({"id": 6})]);
        store(&mut project, &[thing(7, 300), json!({"id": "bad"})]);
        assert_eq!(project.sql(FIGURES), json!([[7, 7, 0]]));

        let retaining = |version| things(version, "time: at, partitions: 4, retention: 90d");
        project.apply(&retaining("1.1.0")).expect(1).says("`retention` is set to `90d`");
        project.apply(&retaining("2.0.0")).expect(0);
        project.stop();
        project.start();
        assert_eq!(counts(&project.push("things", &[thing(1, 0), json!({"id": 6})])), [1, 0, 1]);
        project.across_restarts(|project| {
            assert_eq!(project.sql(FIGURES), json!([[8, 5, 3]]));
            assert_eq!(project.sql("select id from things order by id"), json!([[1], [3], [4], [5], [6]]));
            assert_eq!((project.count("history.things"), project.count("quarantine.things")), (5, 1));
        });
        project.run(&["doctor"]).expect(0);
    }
}

#[test]
fn with_no_event_time_rows_go_by_themselves_and_offsets_go_on() {
    let mut project = Project::new();
    project.write("t.odcs.yaml", contract("things", "1.0.0", "retention: 1s", &[ID]));
    project.start_with(&["serve", ".", "--flush-every", "50ms"]);
    project.push("things", &[json!({"id": 1}), json!({"id": 2})]);
    eventually("the rows to expire", || (project.sql(FIGURES) == json!([[2, 0, 2]])).then_some(()));
    project.stop();
    project.start();
    project.push("things", &[json!({"id": 1})]);
    assert_eq!(project.sql("select id, _offset from things"), json!([[1, 2]]));
    project.run(&["doctor"]).expect(0);
}

#[test]
fn the_current_row_of_an_upsert_key_stays() {
    let properties = [ID, "{name: at, logicalType: timestamp}"];
    let things = contract("things", "1.0.0", "mode: upsert, time: at, retention: 90d, partitions: 4", &properties);
    let (mut project, now) = (Project::serving(&[&things]), days_ago(0));
    let thing = |id: u32, days| json!({"id": id, "at": now - chrono::TimeDelta::days(days)});
    store(&mut project, &[thing(1, 300), thing(2, 300), thing(1, 200)]);
    // Enough stretches to be merged, across the offsets that have expired.
    for days in (0..8).rev() {
        store(&mut project, &[thing(2, days)]);
    }
    project.across_restarts(|project| {
        assert_eq!(project.sql(FIGURES), json!([[11, 2, 2]]));
        assert_eq!(
            project.sql("select id, count(*) from history.things group by 1 order by 1"),
            json!([[1, 1], [2, 8]])
        );
        assert_eq!(counts(&project.push("things", &[thing(1, 200), thing(2, 0)])), [0, 0, 2]);
    });
    project.run(&["doctor"]).expect(0);
}

#[test]
fn a_period_that_could_be_misread_is_refused() {
    let project = Project::new();
    for period in ["6m", "0d", "90", "-1d", "99999999999d"] {
        project.write("t.odcs.yaml", contract("things", "1.0.0", &format!("retention: {period}"), &[ID]));
        project.run(&["lint", "t.odcs.yaml"]).expect(1).says("such as 90d");
    }
}
