//! A contract changes, and old records stay readable.

use serde_json::json;

use crate::support::*;

const ID: &str = "{name: id, logicalType: string, primaryKey: true}";

#[test]
fn a_breaking_change_needs_a_new_major_version() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("a", 0, 80), reading("b", 0, 10)]);
    project.apply(&readings("1.1.0", 50)).expect(1).says("raise its `version` to 2.0.0");
    project.run(&["plan"]).expect(1).says("breaks producers").says("would have rejected 1 of 2 rows");
    assert_eq!(counts(&project.push("readings", &[reading("a", 1, 80)])), [1, 0, 0]);
    project.apply(&readings("2.0.0", 50)).expect(0);
    assert_eq!(counts(&project.push("readings", &[reading("a", 2, 80), reading("a", 3, 1)])), [1, 1, 0]);
    assert_eq!(
        project.sql("select _contract, count(*) from readings group by 1 order by 1"),
        json!([["1.0.0", 3], ["2.0.0", 1]])
    );
    assert_eq!(project.sql("select version from system.contracts order by applied_at"), json!([["1.0.0"], ["2.0.0"]]));
    project.apply(&readings("3.0.0", 50).replace("partitions: 4", "partitions: 2")).expect(1).says("cannot change");
}

#[test]
fn columns_come_and_go_and_one_that_was_undeclared_gets_its_values() {
    let mut project = Project::serving(&[&contract("t", "1.0.0", "", &[ID, "{name: old, logicalType: integer}"])]);
    project.push("t", &[json!({"id": "a", "old": 1, "Humidity": 40, "other": true})]);
    project
        .apply(&contract(
            "t",
            "1.1.0",
            "",
            &[ID, "{name: old, logicalType: integer}", "{name: fresh, logicalType: string}"],
        ))
        .expect(0);
    assert_eq!(counts(&project.push("t", &[json!({"id": "a", "old": 1, "Humidity": 40, "other": true})])), [0, 0, 1]);
    project.apply(&contract("t", "2.0.0", "", &[ID, "{name: humidity, logicalType: number}"])).expect(0);
    project.push("t", &[json!({"id": "b", "humidity": 50})]);
    project.across_restarts(|project| {
        let rows = project.sql("select id, humidity, old, fresh, _extra from t order by id");
        assert_eq!(rows, json!([["a", 40.0, 1, null, r#"{"other":true}"#], ["b", 50.0, null, null, null]]));
    });
}

#[test]
fn a_new_type_key_or_mode_starts_a_generation_that_loses_nothing() {
    let mut project = Project::serving(&[&contract(
        "t",
        "1.0.0",
        "",
        &[ID, "{name: kind, logicalType: string}", "{name: n, logicalType: string}"],
    )]);
    let record = |id: &str, kind: &str, n: &str| json!({"id": id, "kind": kind, "n": n});
    project.push("t", &[record("a", "x", "1"), record("b", "x", "2"), record("c", "y", "n/a")]);
    let changed = [
        "{name: id, logicalType: string}",
        "{name: kind, logicalType: string, primaryKey: true}",
        "{name: n, logicalType: integer}",
    ];
    project.apply(&contract("t", "2.0.0", "mode: upsert", &changed)).expect(0);
    project.across_restarts(|project| {
        assert_eq!(
            project.sql("select id, n, _extra from t order by id"),
            json!([["b", 2, null], ["c", null, r#"{"n":"n/a"}"#]])
        );
        assert_eq!(
            project.sql("select generation, (select sum(n) from history.t) from system.streams"),
            json!([[2, 3]])
        );
        assert_eq!(counts(&project.push("t", &[record("b", "x", "2")])), [0, 0, 1]);
    });
}

#[test]
fn a_change_that_a_crash_cut_short_is_finished_at_the_next_start() {
    let mut project = Project::serving(&[&contract("t", "1.0.0", "", &[ID, "{name: n, logicalType: string}"])]);
    project.push("t", &[json!({"id": "a", "n": "1"})]);
    let manifest = ".weir/tables/default/t/_weir/manifest.json";
    let before = project.read(manifest);
    project.apply(&contract("t", "2.0.0", "", &[ID, "{name: n, logicalType: integer}"])).expect(0);
    project.kill();
    project.write(manifest, before);
    project.start();
    assert_eq!(project.sql("select n + 1 from t"), json!([[2]]));
}
