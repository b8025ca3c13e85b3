use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::pipelines::pipeline;

fn paging(contract: &str, receiver: &Receiver) -> Project {
    let mut project = Project::new();
    project.write("c0.odcs.yaml", contract);
    project.write(
        "pager.yaml",
        format!(
            "kind: Connector\nname: pager\nowners: [Care]\ntype: webhook\nsettings: {{url: '{}'}}\n",
            receiver.url("/")
        ),
    );
    project.start();
    project
}

fn told(receiver: &Receiver, count: usize) -> Vec<String> {
    let line =
        |notice: Value| format!("{} {}", notice["type"].as_str().unwrap(), notice["data"]["title"].as_str().unwrap());
    receiver.awaited(count).iter().map(|request| line(request.json())).collect()
}

#[test]
fn a_gateway_that_takes_500_sensors_down_is_one_incident_and_its_owner_is_told() {
    let receiver = Receiver::new();
    let mut project = paging(&watched("every: 1s, window: 2s", &[], &[]), &receiver);
    let send = |project: &Project, devices: u32| {
        project.push("readings", &(0..devices).map(|n| reading_now(&format!("d{n:03}"), 1.0)).collect::<Vec<_>>());
        std::thread::sleep(Duration::from_millis(500));
    };
    (0..3).for_each(|_| send(&project, 520));
    eventually("the notice", || (send(&project, 20), (!receiver.requests().is_empty()).then_some(())).1);
    assert_eq!(told(&receiver, 1), ["alert.firing readings, 500 series: silent"]);
    assert_eq!(project.count("flags.readings where test = 'silence'"), 500);
    project.run(&["status"]).expect(0).says("520, 500 silent").says("500 series: silent");

    project.kill();
    project.start();
    send(&project, 20);
    let status = project.status_when_current();
    let [incident] = &status["incidents"].as_array().unwrap()[..] else { panic!("{status}") };
    let id = incident["id"].as_str().unwrap();
    project
        .run(&["incidents", "ack", id, "--note", "on my way"])
        .expect(0)
        .says("Acknowledged by: admin")
        .says("nothing has come for");
    eventually("its end", || (send(&project, 520), (receiver.requests().len() > 1).then_some(())).1);
    assert_eq!(told(&receiver, 2)[1..], ["alert.resolved readings, 500 series: silent"]);
    assert_eq!(project.sql("select id, state, note from system.incidents"), json!([[id, "resolved", "on my way"]]));
    assert_eq!(project.sql("select downtime_day >= 5, open_incidents from system.status"), json!([[true, 0]]));
}

#[test]
fn maintenance_pages_nobody_until_it_is_over_and_a_resolved_incident_stays_so() {
    let receiver = Receiver::new();
    let mut project = paging(&watched("", &[&sensor_test("test: grossRange, fail: [0, 100]")], &[]), &receiver);
    project.run(&["mute", "readings", "--series", "press-*", "--for", "2h"]).expect(0).says("Muted until");
    project.push("readings", &[reading_now("press-1", 500.0)]);
    project.across_restarts(|project| {
        let status = project.status_when_current();
        assert_eq!(
            [&status["incidents"][0]["state"], &status["streams"][0]["state"], &status["streams"][0]["downtime_day"]],
            [&json!("muted"), &json!("ok"), &json!(0)]
        );
    });
    assert!(receiver.requests().is_empty());
    project.run(&["mute", "readings", "--series", "press-*", "--for", "0s"]).expect(0);
    assert_eq!(told(&receiver, 1), ["alert.firing readings, press-1, value: out of range"]);

    let id = project.sql("select id from system.incidents")[0][0].as_str().unwrap().to_owned();
    let viewer = project.run(&["token", "create", "--role", "viewer"]).expect(0).out;
    project.run(&["incidents", "resolve", &id, "--token", viewer.trim()]).expect(2).says("editor");
    project.run(&["incidents", "resolve", &id]).expect(0);
    project.across_restarts(|project| {
        project.push("readings", &[reading_now("press-1", 500.0)]);
        assert_eq!(project.status_when_current()["incidents"], json!([]));
    });
    project.run(&["incidents", "ack", &id]).expect(2).says("resolved already");
    project.run(&["incidents", "show", "nothing"]).expect(2).says("there is no incident");
    assert_eq!(project.count("system.incidents"), 1);
}

#[test]
fn pipelines_wait_while_a_blocking_rule_fails_and_lose_nothing() {
    let rule = "{metric: nullValues, mustBeLessThan: 20, unit: percent}";
    let files = [
        watched("hold: true, learn: false", &[rule], &[]),
        pipeline("copy", "select device, at, value from readings", ""),
    ];
    let mut project = Project::with_pipelines(&files);
    let send = |project: &Project, seconds: std::ops::Range<u32>, value: Value| {
        project.push("readings", &seconds.map(|second| reading("a", second, value.clone())).collect::<Vec<_>>());
    };
    let held = |project: &Project| {
        eventually("the hold", || (project.pipelines()[0]["state"] == "held").then_some(()));
        project.run(&["status"]).expect(0).says("holding").says("fails the rule nullValues");
    };
    send(&project, 0..10, json!(1));
    project.assert_converged("while all is well");
    send(&project, 10..20, Value::Null);
    project.across_restarts(|project| {
        held(project);
        assert_eq!(project.count("copy"), 10, "no bad record got through before the verdict");
    });
    send(&project, 3600..3620, json!(2));
    project.assert_converged("once a later window passes");
    assert_eq!(project.count("copy"), 40);

    send(&project, 20_000..20_010, Value::Null);
    held(&project);
    let id = project.sql("select id from system.incidents where state = 'open'");
    project.run(&["incidents", "ack", id[0][0].as_str().unwrap()]).expect(0);
    project.assert_converged("once someone has acknowledged it");
    assert_eq!(project.count("copy"), 50);
}

#[test]
fn service_levels_and_scheduled_rules_are_judged_by_the_clock() {
    let properties = ["{name: at, logicalType: timestamp}"];
    let fresh = contract("fresh", "1.0.0", "time: at", &properties)
        + "slaProperties: [{property: latency, value: 3, unit: s}]\n";
    let often =
        contract("often", "1.0.0", "", &properties) + "slaProperties: [{property: frequency, value: 3, unit: s}]\n";
    let rule = "    quality: [{metric: rowCount, mustBeGreaterThan: 1, scheduler: cron, schedule: '* * * * * *'}]\n";
    let project = Project::serving(&[&fresh, &often, &(contract("counted", "1.0.0", "", &properties) + rule)]);
    let titles = || project.sql("select title from system.incidents where state = 'open' order by 1");
    let send =
        || ["fresh", "often", "counted"].map(|stream| project.push(stream, &[json!({"at": chrono::Utc::now()})]));
    send();
    let all = json!([["counted: fails the rule rowCount"], ["fresh: data is late"], ["often: data is late"]]);
    eventually("the incidents", || (titles() == all).then_some(()));
    eventually("their end", || (send(), (titles() == json!([])).then_some(())).1);
    assert_eq!(project.count("system.incidents"), 3);
}

#[test]
fn published_and_scheduled_checks_trend_and_alert() {
    let (receiver, key) = (Receiver::new(), "{name: id, logicalType: integer, required: true}");
    let orders = contract("orders", "1.0.0", "", &[key])
        + "team: {name: care}\nservers: [{server: erp, type: local, path: orders.csv}]\n";
    let mut project = paging(&orders, &receiver);
    let producer = project.run(&["token", "create", "--role", "producer"]).expect(0).out;
    let check = |project: &Project, rows: &str, status| {
        project.write("orders.csv", rows);
        project.run(&["check", "c0.odcs.yaml", "--publish=ci", "--token", producer.trim()]).expect(status);
    };
    check(&project, "id,note\n1,a\n,b\n", 1);
    check(&project, "id\n1\n2\n", 0);
    assert_eq!(
        told(&receiver, 2),
        ["firing", "resolved"].map(|it| format!("alert.{it} orders, ci, id: fails the rule required"))
    );
    assert_eq!(
        project.sql("select source, completeness, accuracy from system.scores order by window_start"),
        json!([["ci", 0.5, null], ["ci", 1.0, null]])
    );
    assert_eq!(
        project.sql("select label, violations from system.results where verdict = 'fail'"),
        json!([["id: required", 1]])
    );
    assert_eq!(answer(project.request("POST", "/api/v1/checks/ci").json(&json!({}))).0, 400);

    project.stop();
    project.write(
        "checks/often.yaml",
        "kind: Check\nname: often\ncontract: ../c0.odcs.yaml\nschedule: {cron: '* * * * * *'}\n",
    );
    project.start();
    eventually("a scheduled check", || {
        (project.count("system.scores where source = 'often' and completeness = 1") > 0).then_some(())
    });
    std::fs::remove_file(project.path("orders.csv")).unwrap();
    assert_eq!(told(&receiver, 3)[2], "alert.firing orders, often: the check could not run");
}
