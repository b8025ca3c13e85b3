use serde_json::{Value, json};

use super::mosquitto::Mosquitto;
use super::{Peer, certificate, port_of};
use crate::support::*;

const PAHO: &str = include_str!("paho_client.py");

fn project() -> Project {
    let project = Project::new();
    project.write("c0.odcs.yaml", readings("1.0.0", 100));
    project
}

fn connected(project: &Project) {
    project.connector_when("line", |it| it["state"] == "ok");
}

#[test]
fn paho_publishes_to_the_listener_over_tls_at_each_qos_and_hears_why_in_version_5() {
    let (mut project, address) = (project(), unused_address());
    certificate(&project, "server");
    project.source("line", "mqtt", "topics: [site]", "mapping: {fields: {device: {header: unit}}}");
    let options = ["--mqtt-tls", &address, "--mqtt-certificate", "server.pem", "--mqtt-key", "server.key"];
    project.start_granting(&[], &options);
    let mut paho = Peer::new(&project, PAHO);
    let connect =
        |version, password: &str| format!("connect({}, {version}, '{password}', 'server.pem')", port_of(&address));
    assert_eq!(paho.ask(&connect(5, "wrong")), 134);
    for version in [4, 5] {
        assert_eq!(paho.ask(&connect(version, &project.token)), 0);
        for qos in 0..3 {
            paho.ask(&format!("publish('weir/readings', '{}', {qos})", reading("a", version * 3 + qos, 1)));
        }
    }
    assert_eq!(project.count("readings"), 6);

    let refusal = paho.ask(&format!("publish('weir/readings', '{}')", reading("a", 0, 260)));
    assert!(refusal[0] == 0x99 && refusal[1].as_str().unwrap().contains("quarantined: value: `260.0`"), "{refusal}");
    let refusal = paho.ask("publish('weir/redings', '{}')");
    assert!(refusal[0] == 0x90 && refusal[1].as_str().unwrap().contains("did you mean `readings`?"), "{refusal}");
    let latin = format!("b'device,at,value\\n\\xe9,{},1', ContentType='text/csv; charset=latin1'", time(0));
    assert_eq!(paho.ask(&format!("publish('weir/readings', {latin})"))[0], 0);
    paho.ask(&format!("publish('site', '{}', UserProperty=('unit', 'h'))", json!({"at": time(0), "value": 1})));
    assert_eq!(project.sql("select distinct device from readings order by 1"), json!([["a"], ["h"], ["é"]]));
}

#[test]
fn a_source_survives_kills_and_its_brokers_restarts_under_load() {
    for version in ["5", "3.1.1"] {
        let mut project = project();
        let mut broker = Mosquitto::start(&project, "");
        project.source("line", "mqtt", &format!("{}, topics: [site/+], version: {version}", broker.settings()), "");
        project.start();
        connected(&project);
        let flood = Flood::new(&broker.address, "none", "site/a");
        for _ in 0..2 {
            flood.await_more();
            project.kill();
            flood.await_more();
            project.start();
            project.connector_when("line", |it| it["source"]["accepted"] != 0);
            broker.restart();
        }
        flood.await_more();
        let sent = flood.end();
        project.await_count("readings", sent);
        assert_eq!(project.sql("select count(distinct concat(device, at)) from readings"), json!([[sent]]));
        assert_eq!(project.count("quarantine.readings"), 0);
    }
}

#[test]
fn a_brokers_messages_get_the_verdicts_that_requests_get_and_a_test_takes_none_away() {
    let mut project = project();
    let broker = Mosquitto::start(&project, "");
    let mut paho = Peer::new(&project, PAHO);
    paho.ask(&format!("connect({}, 4)", port_of(&broker.address)));
    paho.ask(&format!("publish('site/a', '{}', retain=True)", reading("retained", 0, 1)));
    let subscribe =
        |project: &Project, more: &str| project.source("line", "mqtt", &format!("{}, {more}", broker.settings()), "");
    subscribe(&project, "topics: [site/+, old]");
    project.start();
    connected(&project);
    subscribe(&project, "topics: [site/+]");
    project.run(&["apply", "."]).expect(0);
    connected(&project);

    project.run(&["connectors", "pause", "line"]).expect(0);
    let mut publisher = Publisher::new(&broker.address, "none");
    publisher.publish("old", reading("old", 0, 1).to_string());
    publisher.publish_all("site/b", &mixed_messages()).unwrap();
    subscribe(&project, "topics: [site/+], retained: true");
    project
        .run(&["connectors", "test", "connectors/line.yaml", "--count", "1"])
        .expect(0)
        .says(r#""device":"retained""#);
    project.run(&["connectors", "resume", "line"]).expect(0);
    let wanted = Project::verdicts_by_http(&readings("1.0.0", 100), &mixed_messages());
    let received = |counts: &Value| counts.as_array().unwrap().iter().flat_map(Value::as_u64).sum::<u64>();
    eventually("the messages", || (received(&project.verdicts()[0]) >= received(&wanted[0])).then_some(()));
    assert_eq!(project.verdicts(), wanted);
    project.run(&["connectors", "delete", "line"]).expect(0);
}

#[test]
fn a_broker_must_have_the_named_certificate_and_can_ask_for_weirs_and_a_password() {
    let mut project = project();
    let ((server, _), (own, key)) = (certificate(&project, "server"), certificate(&project, "weir"));
    project.write("passwords", "line:right\n");
    run(std::process::Command::new("mosquitto_passwd").arg("-U").arg(project.path("passwords")), b"").expect(0);
    let secured =
        "password_file passwords\ncertfile server.pem\nkeyfile server.key\ncafile weir.pem\nrequire_certificate true";
    let broker = Mosquitto::start(&project, secured);
    project
        .start_granting(&[("CA", &server), ("OWN", &own), ("KEY", &key), ("RIGHT", "right"), ("WRONG", "wrong")], &[]);
    for (ca, password, fault) in
        [("OWN", "RIGHT", "certificate"), ("CA", "WRONG", "refused the connection"), ("CA", "RIGHT", "")]
    {
        let tls = format!("tls: {{ca: {{secret: {ca}}}, certificate: {{secret: OWN}}, key: {{secret: KEY}}}}");
        let settings = format!(
            "host: localhost, port: {}, {tls}, user: line, password: {{secret: {password}}}",
            port_of(&broker.address)
        );
        project.source("line", "mqtt", &format!("{settings}, topics: [site]"), "");
        project.run(&["apply", "."]).expect(0);
        if fault.is_empty() { connected(&project) } else { project.await_error("line", fault) }
    }
}

#[test]
fn a_sink_publishes_each_change_and_goes_on_after_its_broker_restarts() {
    for version in ["5", "3.1.1"] {
        let mut project = project();
        let mut broker = Mosquitto::start(&project, "");
        let settings = format!("{}, version: {version}, topic: 'out/{{device}}', retain: true", broker.settings());
        project.connector("out", "mqtt", &settings);
        project.follower("feed", "stream: readings, sinks: [out]");
        project.start();
        project.push("readings", &(0..100).map(|number| reading(&format!("d{number}"), 0, number)).collect::<Vec<_>>());
        project.connector_when("out", |it| it["delivered"] == 100);
        broker.restart();
        project.push("readings", &[reading("a/#", 0, 7)]);
        project.connector_when("out", |it| it["delivered"] == 101);

        let mut paho = Peer::new(&project, PAHO);
        paho.ask(&format!("connect({}, 5, subscribe='out/+')", port_of(&broker.address)));
        eventually("the messages", || (paho.ask("len(inbox)") == 101).then_some(()));
        let change = paho.ask("json.loads(dict(inbox)['out/a%2F%23'])");
        assert_eq!(json!([change["device"], change["value"], change["_op"]]), json!(["a/#", 7.0, "insert"]));
        assert_eq!(paho.ask("len({json.loads(it)['_id'] for _, it in inbox})"), 101);
    }
}
