//! `weir rename` keeps all that a stream has.

use serde_json::{Value, json};

use crate::support::*;

const ID: &str = "{name: id, logicalType: string, primaryKey: true}";

fn positions(project: &Project, stream: &str, from: &str) -> Vec<Value> {
    let tail = project.run(&["tail", stream, "--from", from, "--no-follow"]).expect(0).out;
    let position = |change: Value| json!([change["_partition"], change["_offset"]]);
    let mut positions: Vec<_> = tail.lines().map(|line| position(serde_json::from_str(line).unwrap())).collect();
    positions.sort_by_key(Value::to_string);
    positions
}

#[test]
fn rows_keys_quarantine_and_offsets_survive_two_renames_and_restarts() {
    let mut project = Project::serving(&[&readings("1.0.0", 100)]);
    let good = [reading("a", 0, 1), reading("a", 1, 2), reading("b", 0, 3), reading("c", 0, 4)];
    project.push("readings", &[&good[..], &[reading("d", 0, 150)]].concat());
    let before = ["0", "1,1,0,0"].map(|from| positions(&project, "readings", from));
    assert_eq!(before.each_ref().map(Vec::len), [4, 2]);

    for [old, new] in [["readings", "samples"], ["samples.value", "level"], ["samples.device", "sensor"]] {
        project.run(&["rename", old, new]).expect(0).says("with all its data");
    }
    project.kill();
    project.start();
    for [old, new] in [["samples", "plant.levels"], ["plant.levels.level", "depth"], ["plant.levels.at", "seen"]] {
        project.run(&["rename", old, new]).expect(0);
    }
    project.across_restarts(|project| {
        let rows = project.sql(r#"select sensor, depth from "plant.levels" where seen is not null order by depth"#);
        assert_eq!(rows, json!([["a", 1.0], ["a", 2.0], ["b", 3.0], ["c", 4.0]]));
        assert_eq!(project.sql("select name, version from system.streams"), json!([["plant.levels", "7.0.0"]]));
        assert_eq!(["0", "1,1,0,0"].map(|from| positions(project, "plant.levels", from)), before);
        assert_eq!(counts(&project.push("plant.levels", &good)), [0, 0, 4]);
        let in_new_names = json!({"sensor": "a", "seen": time(0), "depth": 1});
        assert_eq!(counts(&project.push("plant.levels", &[in_new_names, reading("d", 0, 150)])), [0, 1, 1]);
        assert_eq!(project.count(r#"quarantine."plant.levels""#), 1);
    });
    project.apply(&project.read("c0.odcs.yaml").replace("maximum: 100", "maximum: 200")).expect(0);
    project.run(&["replay", "plant.levels"]).expect(0).says("1 released");
    assert_eq!(counts(&project.push("plant.levels", &[reading("a", 0, 9), reading("e", 0, 5)])), [1, 1, 0]);
    assert_eq!(project.sql(r#"select sum(depth) from "plant.levels""#), json!([[165.0]]));
}

#[test]
fn history_and_foreign_keys_in_other_files_follow() {
    let key = "{name: site, logicalType: string, relationships: [{to: 'c0.odcs.yaml#sites.id'}]}";
    let sites = contract("sites", "1.0.0", "mode: upsert", &[ID, "{name: n, logicalType: integer}"]);
    let mut project = Project::serving(&[&sites, &contract("visits", "1.0.0", "", &[ID, key])]);
    project.push("sites", &[json!({"id": "a", "n": 1}), json!({"id": "a", "n": 2})]);
    project.run(&["rename", "sites", "places"]).expect(0);
    project.run(&["rename", "places", "code", "--column", "id"]).expect(0);
    assert!(project.read("c1.odcs.yaml").contains("'c0.odcs.yaml#places.code'"));
    project.across_restarts(|project| {
        assert_eq!(project.sql("select code, n from places"), json!([["a", 2]]));
        assert_eq!(project.sql("select code, n from history.places order by n"), json!([["a", 1], ["a", 2]]));
    });
    let visits = [json!({"id": "1", "site": "a"}), json!({"id": "2", "site": "b"})];
    assert_eq!(counts(&project.push("visits", &visits)), [1, 1, 0]);
}

#[test]
fn the_quarantine_of_a_wide_table_can_be_replayed() {
    let properties = [
        ID,
        "{name: sensor, logicalType: string, primaryKey: true}",
        "{name: n, logicalType: integer, logicalTypeOptions: {maximum: 5}}",
    ];
    let project =
        Project::serving(&[&contract("t", "1.0.0", "read: {unpivot: {name: sensor, value: n}}", &properties)]);
    project.write("wide.csv", "id,left,right\na,1,9\n");
    project.run(&["push", "t", "wide.csv"]).expect(1);
    project.run(&["rename", "t.n", "level"]).expect(0);
    project.run(&["rename", "t.sensor", "side"]).expect(0);
    project.apply(&project.read("c0.odcs.yaml").replace("maximum: 5", "maximum: 9")).expect(0);
    project.run(&["replay", "t"]).expect(0).says("1 released");
    assert_eq!(project.sql("select side, level from t order by 1"), json!([["left", 1], ["right", 9]]));
}

#[test]
fn a_column_may_take_the_name_of_one_that_was_dropped() {
    let (kept, dropped) = ("{name: a, logicalType: integer}", "{name: b, logicalType: integer}");
    let project = Project::serving(&[&contract("t", "1.0.0", "", &[ID, kept, dropped])]);
    project.push("t", &[json!({"id": "x", "a": 1, "b": 2})]);
    project.apply(&contract("t", "2.0.0", "", &[ID, kept])).expect(0);
    project.run(&["rename", "t.a", "b"]).expect(0);
    assert_eq!(project.sql("select b, b_3 from t"), json!([[1, 2]]));
}

#[test]
fn a_rename_that_cannot_be_made_changes_nothing() {
    let rule = "{name: n, logicalType: integer, quality: [{type: custom, engine: weir, implementation: {test: expression, condition: n > 0}}]}";
    let text = contract("t", "1.0.0", "", &[ID, rule]);
    let mut project = Project::serving(&[&text, &contract("gone", "1.0.0", "", &[ID])]);
    std::fs::remove_file(project.path("c1.odcs.yaml")).unwrap();
    let viewer = project.run(&["token", "create", "--role", "viewer"]).expect(0).out;

    project.run(&["rename", "t", "u", "--dry-run"]).expect(0).says("+   - name: u").says("Nothing was changed");
    project.run(&["rename", "t.m", "u"]).expect(2).says("no top-level property `m`");
    project.run(&["rename", "t.n", "id"]).expect(2).says("already has");
    project.run(&["rename", "t.id", "_offset"]).expect(1).says("a column that Weir adds");
    project.run(&["rename", "t.n", "m"]).expect(1).says("SQL is not rewritten: c0.odcs.yaml:12: n > 0");
    project.run(&["rename", "t", "gone"]).expect(2).says("on the server only");
    project.run(&["rename", "t", "u", "--token", viewer.trim()]).expect(2).says("no file was changed");
    assert_eq!(project.read("c0.odcs.yaml"), text);
    project.write("c0.odcs.yaml", text.replace("n > 0", "n > 5"));
    project.run(&["rename", "t", "u"]).expect(2).says("run `weir apply` first");
    assert_eq!(project.sql("select version from system.streams where name = 't'"), json!([["1.0.0"]]));

    // As if the server's reply had been lost.
    project.write("c0.odcs.yaml", &text);
    project.run(&["rename", "t", "u"]).expect(0);
    project.write("c0.odcs.yaml", &text);
    project.run(&["rename", "t", "u"]).expect(0);

    project.stop();
    let edit = project.run(&["rename", "u", "v", "--no-apply", "--format", "json"]).expect(0).json();
    assert_eq!((&edit["written"], &edit["applied"]), (&json!(true), &json!(false)));
    project.start();
    assert_eq!(project.sql("select name from system.streams order by 1"), json!([["gone"], ["v"]]));
}
