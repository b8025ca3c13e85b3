//! FIWARE's clients, unchanged. Each is driven by a script beside this file, which prints what it saw.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;
use crate::{in_repository, installed};

/// The script is given the server's URL and token, and then `last`.
fn drive(mut command: Command, script: &str, project: &Project, last: &str) -> Value {
    command.arg(in_repository("crates/weir/tests/outside/ngsi").join(script)).args([
        &project.url,
        &project.token,
        last,
    ]);
    let ran = run(command.env("no_proxy", "127.0.0.1"), b"").expect(0);
    serde_json::from_str(ran.out.lines().last().unwrap()).unwrap_or_else(|_| panic!("{ran:?}"))
}

fn with_python(client: &str, script: &str) -> (Value, Value) {
    let (project, receiver) = (Project::serving(&[]), Receiver::new());
    let python = Command::new(format!("{}/bin/python", installed("python-env", client)));
    (drive(python, script, &project, &receiver.url("/")), receiver.awaited(1)[0].json()["data"][0].take())
}

#[test]
fn filip_works_in_ngsi_v2() {
    let (seen, notified) = with_python("filip", "filip_v2.py");
    let expected = json!({
        "warm": ["Room3", "Room2"], "value": 30.5, "attributes": ["humidity", "temperature"], "types": [["Room", 4]],
        "queried": ["Room0", "Room1"], "sent": 1, "registered": ["heat"], "left": [],
    });
    assert_eq!(seen, expected);
    assert_eq!((&notified["id"], &notified["temperature"]["value"]), (&json!("Room1"), &json!(30.5)));
}

#[test]
fn filip_works_in_ngsi_ld() {
    let (seen, notified) = with_python("filip", "filip_ld.py");
    let expected = json!({
        "warm": ["urn:room:2", "urn:room:3"], "value": 30.5, "in": "urn:building:1", "subscriptions": 1, "left": 1,
    });
    assert_eq!(seen, expected);
    assert_eq!((&notified["id"], &notified["temperature"]["value"]), (&json!("urn:room:1"), &json!(30.5)));
}

#[test]
fn ngsildclient_works() {
    let (seen, notified) = with_python("ngsildclient", "ngsildclient_ld.py");
    let expected = json!({
        "count": 120, "busy": 19, "flow": 4.25, "history": [4, 4.25], "with_history": 1, "types": ["Pump", "__NGSILD-Tenant__"], "left": 0,
    });
    assert_eq!(seen, expected);
    assert_eq!((&notified["flow"]["value"], &notified["flow"]["unitCode"]), (&json!(4.25), &json!("MQH")));
}

#[test]
fn an_iot_agent_provisions_a_device_sends_its_measures_and_takes_its_commands() {
    let modules = format!("{}/node_modules", installed("node-env", "iot-agent"));
    for version in ["v2", "ld"] {
        let mut project = Project::new();
        project.start_with(&["serve", "--anonymous", "editor", "--grant-address", "127.0.0.1"]);
        let mut node = Command::new("node");
        node.env("NODE_PATH", &modules);
        let seen = drive(node, "iot_agent.js", &project, version);
        assert_eq!(seen, json!({"commands": [["open", 50]], "status": 204}), "{version}");
        let flows = project
            .sql("select number, unit_code from entity_history.valve where attribute = 'flow' order by observed_at");
        assert_eq!(flows, json!([[4.0, "MQH"], [4.25, "MQH"]]), "{version}");
        assert_eq!(project.count("entities.valve where open_info like '%half open%'"), 1, "{version}");
    }
}
