use serde_json::{Value, json};

use super::listening;
use crate::support::*;

const FROM_TOPIC: &str = "device: {topic: 1}";

fn map(project: &Project, mapping: &str) -> Ran {
    project.source("line", "mqtt", "topics: [site/#]", &format!("mapping: {{{mapping}}}"));
    project.run(&["apply", "."])
}

fn mapping(mapping: &str) -> (Project, Publisher) {
    let (project, address) = listening(&readings("1.0.0", 100));
    map(&project, mapping).expect(0);
    let publisher = Publisher::new(&address, &project.token);
    (project, publisher)
}

fn replayed(project: &Project) -> Value {
    let outcome = project.run(&["replay", "readings", "--format", "json"]).json();
    json!([outcome["released"], outcome["pending"]])
}

#[test]
fn a_bare_zero_is_a_reading_and_the_source_is_counted_and_in_the_lineage() {
    let (project, mut publisher) = mapping(&format!("fields: {{{FROM_TOPIC}, value: ., at: {{message: received}}}}"));
    publisher.publish("site/a/flow", "0.0");
    publisher.publish("site/b/flow", "n/a");
    assert_eq!(
        project.sql("select device, value, at > now() - interval '1 hour' from readings"),
        json!([["a", 0.0, true]])
    );
    assert_eq!(project.sql("select _raw, _source from quarantine.readings"), json!([["n/a", "site/b/flow"]]));

    let source = project.connector_when("line", |it| it["state"] == "ok")["source"].take();
    assert_eq!(counts(&source), [1, 1, 0]);
    project.run(&["connector"]).expect(0).says("| line | mqtt | readings | ok ");
    let (_, metrics) = answer(project.request("GET", "/metrics"));
    assert!(
        metrics
            .as_str()
            .unwrap()
            .contains(r#"connector_records_total{tenant="default",connector="line",outcome="accepted"} 1"#)
    );
    let flow = &answer(project.request("GET", "/api/v1/lineage")).1["flows"][0];
    assert_eq!([&flow["source"]["name"], &flow["target"]["name"]], ["line", "readings"]);
}

#[test]
fn messages_at_one_moment_keep_their_own_times_of_receipt() {
    let (project, mut publisher) = mapping(&format!("fields: {{{FROM_TOPIC}, value: ., at: {{message: received}}}}"));
    publisher.publish_all("site/a", &(0..100).map(|value| value.to_string()).collect::<Vec<_>>()).unwrap();
    assert_eq!(
        project.sql("select value from readings order by at"),
        (0..100).map(|it| json!([f64::from(it)])).collect::<Value>()
    );
}

#[test]
fn seconds_where_milliseconds_are_expected_cost_their_record_with_that_hint() {
    let (project, mut publisher) =
        mapping("records: data.r, fields: {device: $.id, at: {path: t, epoch: ms}, value: v.x}");
    let records = json!([{"t": 1_700_000_000_000_u64, "v": {"x": 1, "q": 9}}, {"t": 1_700_000_000, "v": {"x": 2}}]);
    publisher.publish("site", json!({"id": "a", "data": {"r": records}}).to_string());
    assert_eq!(
        project.sql("select at, value, _extra from readings"),
        json!([["2023-11-14T22:13:20Z", 1.0, r#"{"v":{"q":9}}"#]])
    );
    let reasons = project.sql("select _reasons from quarantine.readings").to_string();
    assert!(reasons.contains("as milliseconds since 1970; it may be in another unit"), "{reasons}");
}

#[test]
fn a_replay_maps_messages_anew_and_lets_each_record_in_once() {
    let (mut project, mut publisher) = mapping(&format!("fields: {{{FROM_TOPIC}, value: wrong}}"));
    let one = json!({"at": time(0), "v": 1}).to_string();
    let many = format!("{0},2\n{1},260\n{0},2", time(1), time(2));
    publisher.publish_all("site/a", &[&one, &many]).unwrap();
    assert_eq!(
        project.sql("select _raw, _rule from quarantine.readings order by _offset"),
        json!([[one, "required"], [many, "payload"]])
    );
    assert_eq!(replayed(&project), json!([0, 2]));

    project.kill();
    project.start_listening("127.0.0.1:0");
    map(&project, &format!("fields: {{{FROM_TOPIC}, value: v}}")).expect(0);
    assert_eq!(replayed(&project), json!([1, 1]));
    map(&project, &format!("format: csv, columns: [at, value], fields: {{{FROM_TOPIC}}}")).expect(0);
    assert_eq!(replayed(&project), json!([1, 1]));
    assert_eq!(project.sql("select _rule from quarantine.readings"), json!([["maximum"]]));
    project.apply(&readings("1.1.0", 500)).expect(0);
    assert_eq!([replayed(&project), replayed(&project)], [json!([1, 0]), json!([0, 0])]);
    assert_eq!(
        project.sql("select device, value from readings order by at"),
        json!([["a", 1.0], ["a", 2.0], ["a", 260.0]])
    );
}

#[test]
fn a_test_shows_verdicts_and_stores_nothing_in_the_stream() {
    let (project, address) = listening(&readings("1.0.0", 100));
    project.source("draft", "mqtt", "topics: [site/+]", &format!("mapping: {{fields: {{{FROM_TOPIC}}}}}"));
    let arguments = ["connector", "test", "connectors/draft.yaml", "--count", "1", "--wait", "2m"];
    std::thread::scope(|scope| {
        let test = scope.spawn(|| project.run(&arguments));
        let payload = json!([{"at": time(0), "value": 1}, {"at": time(1), "value": 260}]).to_string();
        eventually("the test", || {
            Publisher::new(&address, &project.token).publish("site/a", &payload);
            test.is_finished().then_some(())
        });
        let accepted = r#"accepted    {"device":"a","at":"2026-01-01T00:00:00Z","value":1"#;
        test.join().unwrap().expect(1).says("site/a").says(accepted).says("is above the maximum");
    });
    assert_eq!(project.verdicts(), json!([[0, 0, 0], [], []]));
}

#[test]
fn a_source_stops_with_pause_and_delete_and_its_faults_show_at_apply() {
    let (project, address) = listening(&readings("1.0.0", 100));
    let is_taken =
        || Publisher::new(&address, &project.token).publish_all("site", &[reading("a", 0, 1).to_string()]).is_ok();
    project.source("twin", "mqtt", "topics: [site]", "");
    map(&project, "fields: {valeu: v}").expect(0).says("did you mean `value`?");
    map(&project, "fields: {value: {topic: first}}").expect(1).says("connectors/line.yaml: mapping: fields: value");

    for (action, takes) in [("pause", false), ("resume", true)] {
        project.run(&["connectors", action, "line"]).expect(0);
        assert_eq!(is_taken(), takes, "{action}");
    }
    assert_eq!(project.verdicts()[0], json!([1, 0, 1]));
    project.run(&["delete", "readings", "--yes"]).expect(2).says("the source `line` writes to `readings`");
    project.run(&["connectors", "delete", "line"]).expect(0);
    Publisher::new(&address, &project.token).publish("site", b"\x1f\x8b\n\x08");
    assert_eq!(
        project.sql("select _rule, encode(_raw_bytes, 'hex') from quarantine.readings"),
        json!([["payload", "1f8b0a08"]])
    );

    let editor = project.run(&["token", "create", "--tenant", "default", "--role", "editor"]).expect(0).out;
    for (settings, fault) in [
        ("topics: [a#]", "not a topic filter"),
        ("topics: [o/+/flow, o/a/#]", "overlap"),
        ("topics: [a], hots: b", "unknown setting `hots`"),
        ("topics: [a], host: 127.0.0.1, port: 1", "is not granted"),
        ("topics: [a], host: 127.0.0.1, password: plain", "{secret: NAME}"),
    ] {
        project.source("line", "mqtt", settings, "");
        project.run(&["apply", ".", "--token", editor.trim()]).expect(1).says(fault);
    }
    project.write(
        "connectors/line.yaml",
        "kind: Connector\nname: line\ntype: mqtt\nstream: redings\nsettings: {topics: [a]}",
    );
    project.run(&["apply", "."]).expect(1).says("did you mean `readings`?");
}
