//! Pipelines that ask an HTTP service about each key.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

fn looking_up(service: &Receiver, settings: &str, more: &str) -> Project {
    let mut project = Project::new();
    project.write("c0.odcs.yaml", readings("1.0.0", 500));
    project.connector("assets", "http", &format!("url: '{}', {settings}", service.url("/assets/{key}")));
    let fields = "{site: string, floor: {type: integer, path: /place/floor}}";
    project.write("sites.yaml", format!("kind: Pipeline\nname: sites\nlookup: {{connector: assets, from: readings, key: device, fields: {fields}, {more}}}"));
    project.start();
    project
}

fn site(name: &str) -> Reply {
    reply(200, json!({"site": name, "place": {"floor": 3}}))
}

fn push_devices(project: &Project, second: u32, devices: &[&str]) {
    project.push("readings", &devices.iter().map(|device| reading(device, second, 1)).collect::<Vec<_>>());
}

fn await_rows(project: &Project, query: &str, expected: Value) {
    eventually(&format!("{query} to give {expected}"), || (project.sql(query) == expected).then_some(()));
}

#[test]
fn each_key_is_asked_for_once_and_can_be_joined_to() {
    let service =
        Receiver::answering(|request| if request.path.ends_with("/b") { reply(404, "") } else { site("north") });
    let mut project = looking_up(&service, "", "");
    let sql = "select r.device, r.at, s.site, s.floor from readings r left join sites s on r.device = s.device";
    project.write("placed.yaml", format!("kind: Pipeline\nname: placed\nsql: {sql}"));
    project.run(&["apply", "."]).expect(0);
    push_devices(&project, 1, &["a", "b"]);
    push_devices(&project, 2, &["a", "b"]);
    await_rows(&project, "select device, _status from sites order by 1", json!([["a", "found"], ["b", "missing"]]));
    project.kill();
    project.start();
    push_devices(&project, 3, &["a", "b", "c"]);
    let placed = json!([["a", "north", 3, 3], ["b", null, null, 3], ["c", "north", 3, 1]]);
    await_rows(&project, "select device, site, floor, count(*) from placed group by 1, 2, 3 order by 1", placed);
    assert_eq!(service.requests().len(), 3);
}

#[test]
fn the_template_adds_the_answers_to_each_record() {
    let (project, service) = (Project::serving(&[&readings("1.0.0", 500)]), Receiver::answering(|_| site("north")));
    push_devices(&project, 1, &["a"]);
    project.connector("assets", "http", &format!("url: '{}'", service.url("/?id={key}")));
    let parameters = "{input: readings, key: device, connector: assets, fields: {site: string, floor: /place/floor}}";
    project.write(
        "placed.yaml",
        format!("kind: Pipeline\nname: placed\ntemplate: decorate_from_http\nparameters: {parameters}"),
    );
    project.run(&["apply", "."]).expect(0);
    await_rows(&project, "select device, site, floor from placed", json!([["a", "north", "3"]]));
    project.run(&["connectors", "delete", "assets"]).expect(2).says("placed_answers");
    project.run(&["pipelines", "delete", "placed"]).expect(0);
    project.run(&["connectors", "delete", "assets"]).expect(0);
    assert_eq!(project.run(&["connectors", "--format", "json"]).json(), json!([]));
}

#[test]
fn a_key_cannot_change_the_rest_of_the_url() {
    let service = Receiver::answering(|_| site("north"));
    let project = looking_up(&service, "", "");
    push_devices(&project, 1, &["../admin?x=1#y z&é", ".."]);
    await_rows(&project, "select _status from sites order by device", json!([["missing"], ["found"]]));
    let paths: Vec<_> = service.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/assets/..%2Fadmin%3Fx%3D1%23y%20z%26%C3%A9"]);
}

#[test]
fn failures_are_visible_hold_up_no_other_key_and_are_retried_after_a_restart() {
    let service = Receiver::answering(|request| match &request.path[8..] {
        "down" => reply(500, ""),
        "huge" => reply(200, " ".repeat(2 << 20)),
        "mute" => None,
        "html" => reply(200, "<html>"),
        _ => site("north"),
    });
    let mut project = looking_up(&service, "timeout: 2s", "");
    push_devices(&project, 1, &["down", "html", "huge", "mute", "ok"]);
    await_rows(&project, "select count(*), count(site) from sites", json!([[5, 1]]));
    let errors = project.sql("select _error from sites where _status = 'failed' order by device");
    for (at, complaint) in ["500", "not JSON", "more than 1048576 bytes", "no answer"].iter().enumerate() {
        assert!(errors[at][0].as_str().unwrap().contains(complaint), "{errors}");
    }
    project.connector_when("assets", |it| it["state"] == "failing" && it["lag"] == 4);
    project.kill();
    service.answer(|_| site("south"));
    project.start();
    await_rows(&project, "select site, count(*) from sites group by 1 order by 1", json!([["north", 1], ["south", 4]]));
    project.connector_when("assets", |it| it["state"] == "ok");
}

#[test]
fn an_old_answer_is_refreshed_and_stays_while_that_fails() {
    let service = Receiver::answering(|_| site("north"));
    let project = looking_up(&service, "", "refresh_after: 1ms");
    push_devices(&project, 1, &["a"]);
    await_rows(&project, "select site from sites", json!([["north"]]));
    service.answer(|_| reply(503, ""));
    push_devices(&project, 2, &["a"]);
    project.connector_when("assets", |it| it["state"] == "failing");
    assert_eq!(project.sql("select site from sites"), json!([["north"]]));
    service.answer(|_| site("south"));
    await_rows(&project, "select site from sites", json!([["south"]]));
}

#[test]
fn no_more_requests_run_at_once_than_the_connector_allows() {
    let [running, most] = [0, 0].map(|count| Arc::new(AtomicUsize::new(count)));
    let seen = most.clone();
    let service = Receiver::answering(move |_| {
        seen.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(100));
        running.fetch_sub(1, SeqCst);
        site("north")
    });
    let project = looking_up(&service, "concurrency: 3", "");
    project.push("readings", &(0..30).map(|number| reading(&format!("d{number}"), 1, 1)).collect::<Vec<_>>());
    await_rows(&project, "select count(site) from sites", json!([[30]]));
    assert_eq!((most.load(SeqCst), service.requests().len()), (3, 30));
}
