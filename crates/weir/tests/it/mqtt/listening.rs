use std::io::Write;

use rumqttc::*;
use serde_json::json;

use super::listening;
use crate::support::*;

fn record(second: u32) -> String {
    reading("a", second, 1).to_string()
}

#[test]
fn messages_get_the_verdicts_that_requests_get() {
    for contract in [readings("1.0.0", 100), readings("1.0.0", 100).replace("partitions: 4", "mode: upsert")] {
        let (project, address) = listening(&contract);
        Publisher::new(&address, &project.token).publish_all("weir/readings", &mixed_messages()).unwrap();
        assert_eq!(project.verdicts(), Project::verdicts_by_http(&contract, &mixed_messages()));
    }
}

#[test]
fn a_message_can_be_any_body_and_what_is_none_waits_in_quarantine() {
    let (project, address) = listening(&readings("1.0.0", 100));
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(lines(&[reading("z", 0, 1), reading("z", 1, 1)]).as_bytes()).unwrap();
    let (csv, cut_short) = (format!("device,at,value\nc,{},1\n", time(0)), format!("[{}", record(0)));
    let large = lines(&(0..6000).map(|second| reading("large", second, 1)).collect::<Vec<_>>());
    let bodies: [&[u8]; 7] =
        [csv.as_bytes(), b"\xff\x00", &zipped.finish().unwrap(), b"", b"21.5", cut_short.as_bytes(), large.as_bytes()];
    Publisher::new(&address, &project.token).publish_all("weir/readings", &bodies).unwrap();
    assert_eq!(
        project.sql("select device, count(*) from readings group by 1 order by 1"),
        json!([["c", 1], ["large", 6000], ["z", 2]])
    );
    let kept =
        "select coalesce(encode(_raw_bytes, 'hex'), _raw), _rule, _source from quarantine.readings order by _offset";
    let row = |raw: &str| json!([raw, "payload", "weir/readings"]);
    assert_eq!(project.sql(kept), json!([row("ff00"), row("21.5"), row(&cut_short)]));
    assert_eq!(project.run(&["replay", "readings", "--format", "json"]).json()["pending"], 3);
}

#[test]
fn a_token_is_the_password_and_what_is_not_stored_is_not_acknowledged() {
    let (project, address) = listening(&readings("1.0.0", 100));
    let token = |tenant, role| {
        project
            .run(&["token", "create", "--tenant", tenant, "--role", role, "--name", "gate"])
            .expect(0)
            .out
            .trim()
            .to_owned()
    };
    let code = |password: &str| Publisher::greet(&address, greeting("a", password)).unwrap().1.code;
    assert_eq!([code(""), code("wrong")], [ConnectReturnCode::BadUserNamePassword; 2]);
    assert_eq!(code(&token("default", "viewer")), ConnectReturnCode::NotAuthorized);

    project.run(&["tenant", "create", "other"]).expect(0);
    let (own, other) = (token("default", "producer"), token("other", "producer"));
    for (password, topic) in [(&other, "weir/readings"), (&own, "weir/missing"), (&own, "weir/#")] {
        assert!(Publisher::new(&address, password).publish_all(topic, &[record(0)]).is_err(), "{topic}");
    }
    let mut publisher = Publisher::new(&address, &own);
    publisher.send(Packet::Publish(Publish::new("weir/missing", QoS::AtMostOnce, record(1)))).unwrap();
    publisher.publish_all("gw/status", &[&b"up"[..], b"\xff"]).unwrap();
    publisher.send(Packet::Publish(Publish::new("weir/readings", QoS::AtMostOnce, record(2)))).unwrap();
    publisher.publish("weir/readings", record(3));
    assert_eq!(project.sql("select _producer, count(*) from readings group by 1"), json!([["gate", 2]]));
    let unrouted = project.sql("select topic, payload, payload_hex from system.unrouted order by _offset");
    assert_eq!(unrouted, json!([["gw/status", "up", null], ["gw/status", null, "ff"]]));

    publisher.send(Packet::Subscribe(Subscribe { pkid: 9, ..Subscribe::new("#", QoS::AtMostOnce) })).unwrap();
    assert_eq!(publisher.next().unwrap(), Packet::SubAck(SubAck::new(9, vec![SubscribeReasonCode::Failure])));
    // The start of a packet of 32 MiB.
    publisher.socket.write_all(&[0x30, 0x80, 0x80, 0x80, 0x10]).unwrap();
    assert!(publisher.is_closed());
}

#[test]
fn a_partner_sends_only_its_own_records_on_any_topic_until_its_token_is_revoked() {
    let (project, address) = listening(&readings("1.0.0", 100).replace("partitions: 4", "partner: device"));
    project.write("c1.odcs.yaml", contract("events", "1.0.0", "", &["{name: n, logicalType: integer}"]));
    project.source("line", "mqtt", "topics: [site/+]", "mapping: {fields: {device: {topic: 1}}}");
    project.source("plant", "sparkplug", "", "");
    project.run(&["apply", "."]).expect(0);
    let token = project.run(&["token", "create", "--partner", "a", "--stream", "readings"]).expect(0).out;
    for topic in ["weir/events", "spBv1.0/g/NBIRTH/n"] {
        assert!(Publisher::new(&address, token.trim()).publish_all(topic, &["{}"]).is_err(), "{topic}");
    }
    let mut publisher = Publisher::new(&address, token.trim());
    publisher.publish_all("weir/readings", &[record(0), reading("b", 0, 1).to_string()]).unwrap();
    ["site/a", "site/b"].iter().for_each(|topic| publisher.publish(topic, record(1)));
    assert_eq!(project.run(&["replay", "readings", "--format", "json"]).json()["released"], 0);
    assert_eq!(project.sql("select device, _producer from readings"), json!(vec![["a", "partner:a"]; 2]));
    assert_eq!(project.sql("select _rule from quarantine.readings"), json!(vec![["partner"]; 2]));

    let id = project.run(&["token", "list", "--format", "json"]).json()[0]["id"].take();
    project.run(&["token", "revoke", id.as_str().unwrap()]).expect(0);
    assert!(publisher.publish_all("weir/readings", &[record(2)]).is_err());
    assert_eq!(project.count("readings"), 2);
}

#[test]
fn qos_2_stores_an_event_with_no_key_once() {
    let (project, address) = listening(&contract("events", "1.0.0", "", &["{name: n, logicalType: integer}"]));
    let lasting =
        || Publisher::greet(&address, Connect { clean_session: false, ..greeting("a", &project.token) }).unwrap();
    let send = |publisher: &mut Publisher, n: u32, dup| {
        let publish = Publish::new("weir/events", QoS::ExactlyOnce, json!({"n": n}).to_string());
        publisher.send(Packet::Publish(Publish { pkid: 7, dup, ..publish })).unwrap();
        assert_eq!(publisher.next().unwrap(), Packet::PubRec(PubRec::new(7)));
    };
    let (mut first, welcome) = lasting();
    send(&mut first, 1, false);
    let (mut second, again) = lasting();
    assert!(!welcome.session_present && again.session_present && first.is_closed());
    send(&mut second, 1, true);
    // As from a device that restarted, and counts from the same id.
    send(&mut second, 2, false);
    second.send(Packet::PubRel(PubRel::new(7))).unwrap();
    assert_eq!(second.next().unwrap(), Packet::PubComp(PubComp::new(7)));
    send(&mut second, 2, true);
    assert_eq!(project.sql("select n from events order by _offset"), json!([[1], [2], [2]]));
}

#[test]
fn a_will_is_stored_when_its_client_vanishes_or_falls_silent_but_not_when_it_leaves() {
    let (project, address) = listening(&readings("1.0.0", 100));
    let join = |device: &str, keep_alive| {
        let last_will =
            Some(LastWill::new("weir/readings", reading(device, 0, 0).to_string(), QoS::AtLeastOnce, false));
        Publisher::greet(&address, Connect { last_will, keep_alive, ..greeting(device, &project.token) }).unwrap().0
    };
    let mut leaving = join("leaving", 600);
    leaving.send(Packet::PingReq).and(leaving.send(Packet::Disconnect)).unwrap();
    assert!(leaving.next().unwrap() == Packet::PingResp && leaving.is_closed());
    drop(join("vanishing", 600));
    assert!(join("silent", 1).is_closed());
    project.await_count("readings", 2);
    assert_eq!(project.sql("select device from readings order by 1"), json!([["silent"], ["vanishing"]]));
}

#[test]
fn killed_under_load_it_loses_nothing_acknowledged_and_doubles_nothing() {
    let (mut project, address) = (Project::new(), unused_address());
    project.write("c0.odcs.yaml", readings("1.0.0", 100));
    project.start_listening(&address);
    let flood = Flood::new(&address, &project.token, "weir/readings");
    for end in [Project::kill, Project::stop, Project::kill] {
        flood.await_more();
        end(&mut project);
        project.start_listening(&address);
    }
    let sent = flood.end();
    assert_eq!(project.sql("select count(*), count(distinct concat(device, at)) from readings"), json!([[sent, sent]]));
    assert_eq!(project.count("quarantine.readings"), 0);
}
