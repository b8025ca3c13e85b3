//! Wrong data that was accepted can be put right.

use serde_json::json;

use crate::support::*;

#[test]
fn retracted_records_leave_the_view_free_their_keys_and_stay_in_history() {
    let mut project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("a", 0, 1), reading("b", 0, 2)]);
    project.stop();
    project.start();
    project.push("readings", &[reading("a", 1, 3)]);
    let retract = ["retract", "readings", "--where", "Device = 'a'"];
    project.run(&retract).expect(2).says("2 records would be withdrawn").says("--reason");
    project
        .run(&["retract", "readings", "--where", "true) union all (select * from readings", "--reason", "x"])
        .expect(2);
    assert_eq!(project.count("readings"), 3);
    project.run(&[&retract[..], &["--reason", "loose probe"]].concat()).expect(0).says("2 records withdrawn");
    assert_eq!(counts(&project.push("readings", &[reading("a", 0, 9)])), [1, 0, 0]);
    project.across_restarts(|project| {
        assert_eq!(project.sql("select device, value from readings order by 1"), json!([["a", 9.0], ["b", 2.0]]));
        let withdrawn = project.sql("select value, _reason from history.readings where _op = 'delete' order by 1");
        assert_eq!(withdrawn, json!([[1.0, "loose probe"], [3.0, "loose probe"]]));
        assert_eq!(counts(&project.push("readings", &[reading("a", 0, 9), reading("a", 0, 1)])), [0, 1, 1]);
    });
}

#[test]
fn a_replacing_push_supersedes_only_what_differs() {
    let mut project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("a", 0, 1), reading("b", 0, 2)]);
    project.write("fixed.jsonl", lines(&[reading("a", 0, 5), reading("b", 0, 2), reading("c", 0, 3)]));
    let replace = ["push", "readings", "fixed.jsonl", "--replace"];
    project.run(&replace).expect(2).says("(preview): 2 accepted (1 in place of earlier ones)");
    assert_eq!(project.sql("select sum(value) from readings"), json!([[3.0]]));
    project.run(&[&replace[..], &["--reason", "recalibrated"]].concat()).expect(0);
    project.across_restarts(|project| {
        assert_eq!(project.sql("select value from readings order by device"), json!([[5.0], [2.0], [3.0]]));
        let history =
            project.sql("select value, _op, _reason from history.readings where device = 'a' order by _offset");
        assert_eq!(history, json!([[1.0, "insert", null], [5.0, "update", "recalibrated"]]));
    });
}
