use serde_json::{Value, json};

use super::mosquitto::Mosquitto;
use super::{Peer, QUALITY_FLAGS, port_of, tags};
use crate::support::*;

const EDGE_NODE: &str = include_str!("edge_node.py");

/// With a source on the listener or on a Mosquitto, and the arguments by which a node connects to that.
fn plant(has_broker: bool) -> (Project, Option<Mosquitto>, String) {
    let mut project = Project::new();
    let broker = has_broker.then(|| Mosquitto::start(&project, ""));
    project.write("c0.odcs.yaml", tags());
    let settings = broker.as_ref().map(|it| it.settings() + ", ").unwrap_or_default();
    project.source("plant", "sparkplug", &format!("{settings}host_id: weir"), "");
    let own = project.start_listening("127.0.0.1:0");
    project.connector_when("plant", |it| it["state"] == "ok");
    let way_in = format!("{}, '{}'", port_of(broker.as_ref().map_or(&own, |it| &it.address)), project.token);
    (project, broker, way_in)
}

fn edge_node(project: &Project, way_in: &str) -> Peer {
    let mut node = Peer::new(project, EDGE_NODE);
    node.ask(&format!("connect({way_in})"));
    node
}

fn entity_when(project: &Project, id: &str, is_silent: bool) -> Value {
    let path = format!("/ngsi-ld/v1/entities/urn:ngsi-ld:Device:{}?options=keyValues", id.replace('%', "%25"));
    eventually(id, || Some(answer(project.request("GET", &path)).1).filter(|it| it["isSilent"] == is_silent))
}

fn await_rebirth_request(node: &mut Peer) {
    let commands = eventually("a request for a rebirth", || Some(node.ask("commands")).filter(|it| it != &json!([])));
    assert_eq!(commands, json!([["Node Control/Rebirth", true]]));
}

#[test]
fn births_make_entities_and_readings_and_deaths_mark_silence() {
    for has_broker in [false, true] {
        let (project, _broker, way_in) = plant(has_broker);
        let mut node = Peer::new(&project, EDGE_NODE);
        node.ask(&format!("start_node({way_in})"));
        project.await_count("readings", 6);
        node.ask("node.update_device('pump', [metric('flow', 'FLOAT', 0.0, 1)])");
        project.await_count("readings", 7);
        let (line, pump) = ("plant:line%201", "plant:line%201:pump");
        assert_eq!(
            project.sql("select device, metric, value, text from readings order by 1, 2, time"),
            json!([
                [line, "on", 1.0, null],
                [pump, "bits", null, "[1,0,1]"],
                [pump, "flow", 0.1, null],
                [pump, "flow", 0.0, null],
                [pump, "mode", null, "auto"],
                [pump, "offset", -3.0, null],
                [pump, "wave", null, "[-1,2]"]
            ])
        );
        let entity = entity_when(&project, pump, false);
        assert_eq!(entity["edgeNode"], format!("urn:ngsi-ld:Device:{line}"));
        assert_eq!(entity["sparkplug"]["metrics"][1], json!({"name": "flow", "dataType": "Float"}));

        node.ask("node.deregister('pump')");
        entity_when(&project, pump, true);
        entity_when(&project, line, false);
        // On the listener it leaves in good order, and with the broker it is killed, so that its will is sent.
        if has_broker {
            drop(node)
        } else {
            _ = node.ask("node.disconnect()")
        }
        entity_when(&project, line, true);
    }
}

#[test]
fn integers_keep_their_sign_qualities_become_flags_and_a_gap_asks_for_a_rebirth() {
    for has_broker in [false, true] {
        let (project, _broker, way_in) = plant(has_broker);
        let mut node = edge_node(&project, &way_in);
        eventually("the host's state", || {
            (node.ask("[json.loads(it)['online'] for it in states]") == json!([true])).then_some(())
        });
        let udt = "dict(name='m', alias=9, datatype=19, template_value=dict(metrics=[dict(name='x', datatype=1, int_value=1)]))";
        let born = "dict(name='t', alias=7, datatype=3, int_value=0), dict(name='s', alias=8, datatype=2, int_value=0)";
        node.ask(&format!("send('NBIRTH', 0, {born}, {udt}, dict(name='bdSeq', datatype=4, long_value=5))"));
        node.ask(
            "send('NDATA', 1, dict(name='t', alias=7, int_value=4294967291), dict(alias=8, int_value=4294967294))",
        );
        node.ask("send('NDATA', 2, dict(alias=8, int_value=65534, properties=quality(192)))");
        node.ask("send('NDEATH', 2, dict(name='bdSeq', datatype=4, long_value=4))");
        node.ask("send('NDATA', 3, dict(alias=9, template_value=dict(metrics=[dict(name='x', int_value=255)])))");
        node.ask("send('NDATA', 4, dict(alias=7, int_value=9, properties=quality(500)))");
        node.ask("send('NDATA', 5, dict(alias=7, is_null=True, properties=quality(0)))");
        project.await_count("readings", 9);
        assert_eq!(
            project.sql("select metric, value from readings where time > '2026-01-01T00:00:00Z' order by time, 1"),
            json!([["s", -2.0], ["t", -5.0], ["s", -2.0], ["m/x", -1.0], ["t", 9.0], ["t", null]])
        );
        let flags = json!([
            ["t", "value", "suspect", "its source says STALE (500)"],
            ["t", "value", "fail", "its source says BAD (0)"]
        ]);
        assert_eq!(project.sql(QUALITY_FLAGS), flags);
        assert_eq!(project.count("readings where value = 9 and flagged(value)"), 1);
        entity_when(&project, "g:n", false);
        assert_eq!(node.ask("commands"), json!([]));

        node.ask("send('NDATA', 1, dict(alias=7, int_value=4294967291, properties=quality(0)))");
        node.ask("send('NDATA', 7, dict(alias=8, int_value=70000), dict(alias=7, int_value=1))");
        node.ask("client.publish('spBv1.0/g/NDATA/n', b'\\xff\\xff', 1).wait_for_publish()");
        node.ask("send('NDATA', 6, dict(alias=7, int_value=1), seq=99)");
        await_rebirth_request(&mut node);
        project.await_count("quarantine.readings", 4);
        let kept =
            project.sql("select _rule, encode(_raw_bytes, 'hex') = 'ffff' from quarantine.readings order by _offset");
        let rules: Vec<_> = kept.as_array().unwrap().iter().map(|it| &it[0]).collect();
        assert!(
            rules[0] == "primaryKey" && rules[1] != "payload" && rules[2..] == ["payload"; 2] && kept[2][1] == true,
            "{kept}"
        );
        assert_eq!([project.count("readings"), project.count("readings where value = -5 and flagged(value)")], [10, 1]);
    }
}

#[test]
fn after_a_restart_an_alias_waits_for_a_birth_that_says_what_the_last_one_said() {
    for (name, released) in [("rpm", 1), ("other", 0)] {
        let (mut project, _broker, way_in) = plant(true);
        let mut node = edge_node(&project, &way_in);
        let birth = |name: &str, second| {
            format!("send('NBIRTH', {second}, dict(name='{name}', alias=3, datatype=3, int_value=1))")
        };
        node.ask(&birth("rpm", 0));
        project.await_count("readings", 1);
        project.kill();
        eventually("the host's will", || (node.ask("json.loads(states[-1])['online']") == false).then_some(()));
        project.start();
        project.connector_when("plant", |it| it["state"] == "ok");
        node.ask("send('NDATA', 1, dict(alias=3, int_value=42))");
        project.await_count("quarantine.readings", 1);
        await_rebirth_request(&mut node);
        node.ask(&birth(name, 2));
        project.await_count("readings", 2);
        assert_eq!(project.run(&["replay", "readings", "--format", "json"]).json()["released"], released);
        assert_eq!(project.sql("select metric from readings where value = 42"), json!(vec![["rpm"]; released]));
    }
}

#[test]
fn metrics_get_the_verdicts_that_requests_get() {
    let (project, _, way_in) = plant(false);
    let (mut node, mut bodies) = (edge_node(&project, &way_in), Vec::new());
    for (kind, second, value) in
        [("NBIRTH", 0, 1), ("NDATA", 0, 1), ("NDATA", 0, 2), ("NDATA", 1, 260), ("NDATA", 1, 3)]
    {
        node.ask(&format!("send('{kind}', {second}, dict(name='t', datatype=3, int_value={value}))"));
        bodies.push(json!({"device": "g:n", "metric": "t", "time": time(second), "value": value}).to_string());
    }
    assert_eq!(project.verdicts(), Project::verdicts_by_http(&tags(), &bodies));
}

#[test]
fn under_load_kills_and_the_brokers_restart_lose_nothing_once_quarantine_is_replayed() {
    let (mut project, broker, way_in) = plant(true);
    let (mut broker, mut node) = (broker.unwrap(), edge_node(&project, &way_in));
    let await_more = |project: &Project| {
        let wanted = project.count("readings") + 100;
        eventually("more readings", || (project.count("readings") >= wanted).then_some(()));
    };
    node.ask("flood()");
    await_more(&project);
    project.kill();
    project.start();
    await_more(&project);
    broker.restart();
    await_more(&project);
    let sent = node.ask("end_flood()").as_u64().unwrap();
    node.ask(&format!("send('NBIRTH', {sent}, dict(name='rpm', alias=3, datatype=3, int_value=2))"));
    project.await_count("readings where value = 2", 1);
    project.run(&["replay", "readings"]).expect(0);
    assert_eq!(
        project.sql("select metric, count(*), count(distinct time) from readings group by 1"),
        json!([["rpm", sent + 1, sent + 1]])
    );
}
