use serde_json::json;

use super::{Peer, QUALITY_FLAGS, certificate, port_of, tags};
use crate::support::*;

const PUMP: &str = "nodes: {pump: 'nsu=urn:plant;s=Pump'}";
const FLOW: &str = "nodes: {pump/flow: 'nsu=urn:plant;s=flow'}";

fn server(project: &Project, address: &str, arguments: &str) -> Peer {
    let mut server = Peer::new(project, include_str!("opcua_server.py"));
    server.ask(&format!("wait(start({}, {arguments}))", port_of(address)));
    server
}

fn subscribe(project: &Project, address: &str, settings: &str) {
    project.write("c0.odcs.yaml", tags());
    project.source("plc", "opcua", &format!("url: 'opc.tcp://{address}', every: 50ms, {settings}"), "");
}

#[test]
fn an_objects_variables_become_readings_and_their_statuses_flags() {
    let (mut project, address) = (Project::new(), unused_address());
    let mut server = server(&project, &address, "0");
    subscribe(&project, &address, &format!("security: none, {}", PUMP.replace('}', ", gone: 'ns=2;s=Gone'}")));
    project.start();
    project.await_count("readings", 3);
    project.await_error("plc", "`gone` (BadNodeIdUnknown)");
    project.run(&["connectors", "test", "plc", "--count", "3"]).expect(0).says("duplicate").says("pump/Motor/on");
    server.ask("wait(write('flow', 1, 4.25, 'UncertainSensorNotAccurate'))");
    server.ask("wait(write('flow', 2, 5.0, 'BadSensorFailure'))");
    project.await_count("readings", 5);
    assert_eq!(
        project.sql("select device, metric, value, text, quality from readings order by time, 2"),
        json!([
            ["pump", "Motor/on", 1.0, null, null],
            ["pump", "flow", 0.0, null, null],
            ["pump", "mode", null, "auto", null],
            ["pump", "flow", 4.25, null, "UncertainSensorNotAccurate"],
            ["pump", "flow", null, null, "BadSensorFailure"]
        ])
    );
    let flag = |grade, status| json!(["flow", "value", grade, format!("its source says {status}")]);
    assert_eq!(
        project.sql(QUALITY_FLAGS),
        json!([flag("suspect", "UncertainSensorNotAccurate"), flag("fail", "BadSensorFailure")])
    );
}

#[test]
fn changes_get_the_verdicts_that_requests_get() {
    let (mut project, address) = (Project::new(), unused_address());
    let (mut server, changes) = (server(&project, &address, "0"), [(0, 0.0), (0, 2.0), (0, 0.0), (1, 260.0), (1, 3.0)]);
    subscribe(&project, &address, &format!("security: none, {FLOW}"));
    project.start();
    project.await_count("readings", 1);
    changes[1..]
        .iter()
        .for_each(|(second, value)| _ = server.ask(&format!("wait(write('flow', {second}, {value:?}))")));
    project.await_count("readings", 2);
    let bodies = changes.map(|(second, value)| {
        json!({"device": "pump", "metric": "flow", "time": time(second), "value": value}).to_string()
    });
    assert_eq!(project.verdicts(), Project::verdicts_by_http(&tags(), &bodies));
}

#[test]
fn a_secured_session_needs_the_servers_fingerprint_and_the_right_password() {
    let (mut project, address) = (Project::new(), unused_address());
    let (_, (own, key)) = (certificate(&project, "server"), certificate(&project, "weir"));
    let mut server = server(&project, &address, "0, True");
    let secrets = [("OWN", &*own), ("KEY", &key), ("RIGHT", "p4ss"), ("WRONG", "wrong")];
    project.start_granting(&secrets, &[]);
    let apply = |password: &str, more: &str| {
        let own =
            format!("certificate: {{secret: OWN}}, key: {{secret: KEY}}, user: weir, password: {{secret: {password}}}");
        subscribe(&project, &address, &format!("{FLOW}, {own}, {more}"));
        project.run(&["apply", "."]).expect(0);
    };
    let mut openssl = std::process::Command::new("openssl");
    let printed =
        run(openssl.args(["x509", "-noout", "-fingerprint", "-sha256", "-in"]).arg(project.path("server.pem")), b"")
            .out;
    let fingerprint = printed.trim().split_once('=').unwrap().1;
    apply("RIGHT", "security: none");
    project.await_error("plc", "it offers SignAndEncrypt with Basic256Sha256");
    apply("RIGHT", "server_fingerprint: 'AA:BB'");
    project.await_error("plc", &fingerprint.replace(':', "").to_lowercase());
    apply("WRONG", &format!("server_fingerprint: '{fingerprint}'"));
    project.await_error("plc", "BadUserAccessDenied");
    assert_eq!(project.count("readings"), 0);
    for (second, security) in [(1, "encrypt"), (2, "sign")] {
        apply("RIGHT", &format!("server_fingerprint: '{fingerprint}', security: {security}"));
        project.connector_when("plc", |it| it["state"] == "ok");
        server.ask(&format!("wait(write('flow', {second}, {second}.0))"));
        project.await_count(&format!("readings where value = {second}"), 1);
    }

    project.kill();
    [3, 4].iter().for_each(|second| _ = server.ask(&format!("wait(write('flow', {second}, {second}.0))")));
    project.start_granting(&secrets, &[]);
    project.await_count("readings where value > 2", 2);
}

#[test]
fn a_subscription_outlives_kills_and_pauses_and_a_new_one_follows_the_servers_restart() {
    let (mut project, address) = (Project::new(), unused_address());
    let mut plc = server(&project, &address, "0");
    subscribe(&project, &address, &format!("security: none, queue: 100000, {FLOW}"));
    project.start();
    project.await_count("readings", 1);
    let await_more = |plc: &mut Peer| {
        let wanted = plc.ask("written").as_u64().unwrap() + 50;
        eventually("more changes", || (plc.ask("written").as_u64()? >= wanted).then_some(()));
    };
    plc.ask("start_flood(0)");
    for _ in 0..3 {
        await_more(&mut plc);
        project.kill();
        await_more(&mut plc);
        project.start();
    }
    for action in ["pause", "resume"] {
        project.connector_when("plc", |it| it["state"] != "connecting");
        project.run(&["connectors", action, "plc"]).expect(0);
        await_more(&mut plc);
    }
    let written = plc.ask("end_flood()").as_u64().unwrap();
    project.await_count("readings", written + 1);
    assert_eq!(project.verdicts()[0], json!([written + 1, 0, 0]));

    drop(plc);
    project.connector_when("plc", |it| it["state"] == "failing");
    let mut plc = server(&project, &address, &(written + 1).to_string());
    project.await_error("plc", "it subscribed anew");
    plc.ask(&format!("start_flood({})", written + 1));
    await_more(&mut plc);
    let written = plc.ask("end_flood()").as_u64().unwrap();
    project.await_count("readings", written + 1);
    project.run(&["connectors", "delete", "plc"]).expect(0);
    assert_eq!(plc.ask("len(server.iserver.subscription_service.subscriptions)"), 0);
}
