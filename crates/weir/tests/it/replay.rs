//! Reject, see why, fix the contract or the data, replay, nothing lost.

use serde_json::json;

use crate::support::*;

#[test]
fn a_looser_contract_releases_each_record_once_and_the_rest_stay() {
    let mut project = Project::serving(&[&readings("1.0.0", 100)]);
    project.write("day.csv", format!("Value;Device;At\n150,5;a;{0}\n900;b;{0}\n120;c;{0}\n", time(0)));
    project.run(&["push", "readings", "day.csv"]).expect(1).says("3 quarantined");
    project.push("readings", &[reading("d", 0, 199), reading("c", 0, 12)]);
    project.stop();
    project.start();

    project.write("c0.odcs.yaml", readings("1.1.0", 200));
    project.run(&["plan"]).expect(0).says("would have rejected 0 of 1 row, would release 2 of 4 in quarantine");
    project.run(&["apply"]).expect(0);
    project.run(&["replay", "readings", "--dry-run"]).expect(1).says("2 released");
    assert_eq!(project.count("readings"), 1);
    std::thread::scope(|scope| {
        let replays = [(); 3].map(|()| scope.spawn(|| project.run(&["replay", "readings", "--format", "json"]).json()));
        assert_eq!(replays.map(|replay| replay.join().unwrap()["released"].as_u64().unwrap()).iter().sum::<u64>(), 2);
    });
    project.across_restarts(|project| {
        project.run(&["replay", "readings"]).expect(1).says("0 released, 2 still failing");
        assert_eq!(
            project.sql("select device, value from readings order by 1"),
            json!([["a", 150.5], ["c", 12.0], ["d", 199.0]])
        );
        assert_eq!(
            project.sql("select _row, _rule from quarantine.readings order by 1"),
            json!([[2, "maximum"], [3, "primaryKey"]])
        );
        assert_eq!(project.count("quarantine_history.readings where _op = 'released'"), 2);
    });
}

#[test]
fn records_can_be_corrected_or_given_up_with_a_reason() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("a", 0, "broken"), reading("b", 0, 999)]);
    let correct = ["replay", "readings", "--where", "_rule = 'type'", "--set", "value=7"];
    project.run(&correct).expect(2).says("needs a reason");
    project.run(&[&correct[..], &["--reason", "read off the dial"]].concat()).expect(0).says("1 released");
    assert_eq!(project.sql("select value, _reason from history.readings"), json!([[7.0, "read off the dial"]]));
    project.run(&["replay", "readings", "--discard", "--reason", "a test signal"]).expect(0).says("1 discarded");
    assert_eq!(project.count("quarantine.readings"), 0);
    assert_eq!(project.count("quarantine_history.readings where _reason = 'a test signal' and _raw like '%999%'"), 1);
}

#[test]
fn a_replayed_record_never_passes_a_newer_one() {
    let stock = |version, maximum| {
        let level = format!("{{name: level, logicalType: integer, logicalTypeOptions: {{maximum: {maximum}}}}}");
        contract("stock", version, "mode: upsert", &["{name: id, primaryKey: true}", &level])
    };
    let mut project = Project::serving(&[&stock("1.0.0", 10)]);
    let level = |id: &str, level: u32| json!({"id": id, "level": level});
    project
        .push("stock", &[level("a", 50), level("a", 1), level("b", 1), level("b", 50), level("c", 1), level("c", 50)]);
    project.push("stock", &[json!({"id": "c", "_op": "delete"})]);
    // The last word on `d` is a duplicate, which is newer all the same.
    project.push("stock", &[level("d", 1), level("d", 1), level("d", 50)]);
    assert_eq!(counts(&project.push("stock", &[level("d", 1)])), [0, 0, 1]);
    project.stop();
    project.start();
    project.apply(&stock("1.1.0", 99)).expect(0);
    project.run(&["replay", "stock"]).expect(0).says("1 released, 3 older than what is stored");
    assert_eq!(project.sql("select id, level from stock order by id"), json!([["a", 1], ["b", 50], ["d", 1]]));
}

#[test]
fn equal_rejected_rows_of_a_stream_with_no_key_are_each_kept() {
    let events = |version, most| {
        contract(
            "events",
            version,
            "",
            &[&format!("{{name: n, logicalType: integer, logicalTypeOptions: {{maximum: {most}}}}}")],
        )
    };
    let project = Project::serving(&[&events("1.0.0", 1)]);
    for _ in 0..2 {
        assert_eq!(counts(&project.push("events", &[json!({"n": 5}), json!({"n": 5})])), [0, 2, 0]);
    }
    project.apply(&events("1.1.0", 9)).expect(0);
    project.run(&["replay", "events"]).expect(0).says("2 released");
}

#[test]
fn a_repeated_hour_survives_a_second_push_and_a_replay() {
    let local = |version, most| {
        readings(version, most)
            .replace("timestamp,", "timestamp, logicalTypeOptions: {defaultTimezone: Europe/Berlin},")
    };
    let project = Project::serving(&[&local("1.0.0", 100)]);
    let night = [("01:30", 1), ("02:00", 1), ("02:30", 1), ("02:00", 500), ("02:30", 1)];
    let night = night.map(|(clock, value)| json!({"device": "a", "at": format!("2026-10-25 {clock}"), "value": value}));
    assert_eq!(counts(&project.push("readings", &night[..3])), [3, 0, 0]);
    assert_eq!(counts(&project.push("readings", &night)), [1, 1, 3]);
    project.apply(&local("1.1.0", 999)).expect(0);
    project.run(&["replay", "readings"]).expect(0).says("1 released");
    assert_eq!(
        project.sql("select a.at, b.at from readings a join readings b on a.value = 500 and b.at > a.at"),
        json!([["2026-10-25T01:00:00Z", "2026-10-25T01:30:00Z"]])
    );
}

#[test]
fn bytes_that_are_not_utf8_are_kept_until_the_contract_names_their_encoding() {
    let sites = |version, settings| contract("sites", version, settings, &["{name: city, logicalType: string}"]);
    let project = Project::serving(&[&sites("1.0.0", "")]);
    project.write("sites.csv", b"city\nK\xf6ln\nBonn\n");
    project.run(&["push", "sites", "sites.csv"]).expect(1).says("1 accepted").says("read.encoding");
    project.apply(&sites("2.0.0", "read: {encoding: windows-1252}")).expect(0);
    project.run(&["replay", "sites"]).expect(0);
    assert_eq!(project.sql("select city from sites order by 1"), json!([["Bonn"], ["Köln"]]));
}
