use serde_json::{Value, json};

use crate::support::*;

fn devices(settings: &str) -> String {
    let properties = [
        "{name: id, primaryKey: true}",
        "{name: tag, unique: true, required: true}",
        "{name: rev, logicalType: integer}",
    ];
    contract("devices", "1.0.0", &format!("mode: upsert, partitions: 4, {settings}"), &properties)
}

fn device(id: &str, tag: &str, rev: i64) -> Value {
    json!({"id": id, "tag": tag, "rev": rev})
}

#[test]
fn the_last_record_of_a_key_wins_and_history_keeps_them_all() {
    let mut project = Project::serving(&[&devices("")]);
    project.push("devices", &[device("a", "t1", 0), device("b", "t2", 0), device("c", "t3", 0)]);
    project.stop();
    project.start();
    let changes = [
        device("a", "t9", 0),
        device("a", "t9", 0),
        json!({"id": "b", "_op": "delete"}),
        device("d", "t1", 0),
        device("e", "t3", 0),
    ];
    assert_eq!(counts(&project.push("devices", &changes)), [3, 1, 1]);
    project.across_restarts(|project| {
        assert_eq!(
            project.sql("select id, tag from devices order by id"),
            json!([["a", "t9"], ["c", "t3"], ["d", "t1"]])
        );
        let history = project.sql("select id, _op from history.devices where id < 'c' order by id, _offset");
        assert_eq!(history, json!([["a", "insert"], ["a", "update"], ["b", "insert"], ["b", "delete"]]));
        assert_eq!(counts(&project.push("devices", &changes)), [0, 1, 4]);
    });
}

#[test]
fn a_version_column_decides_what_is_newest_even_after_a_delete() {
    let mut project = Project::serving(&[&devices("version: rev")]);
    let changes = [
        device("a", "new", 5),
        device("a", "old", 3),
        json!({"id": "b", "rev": 7, "_op": "delete"}),
        device("b", "ghost", 6),
    ];
    assert_eq!(counts(&project.push("devices", &changes)), [4, 0, 0]);
    let unversioned = [json!({"id": "a", "tag": "x"}), json!({"id": "a", "_op": "delete"})];
    assert_eq!(counts(&project.push("devices", &unversioned)), [0, 2, 0]);
    project.across_restarts(|project| {
        assert_eq!(project.sql("select id, tag from devices"), json!([["a", "new"]]));
        assert_eq!(
            project.sql("select tag from history.devices where _op = 'stale' order by 1"),
            json!([["ghost"], ["old"]])
        );
        assert_eq!(counts(&project.push("devices", &changes)), [0, 0, 4]);
    });
}
