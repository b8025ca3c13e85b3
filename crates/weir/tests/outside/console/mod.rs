//! The console's flows in a browser. Each fails if the browser logs an error.

mod browser;

use serde_json::json;

use self::browser::Browser;
use crate::support::*;

fn serving_readings(records: &[serde_json::Value]) -> (Project, Browser) {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", records);
    project.status_when_current();
    let browser = Browser::signed_in(&project);
    (project, browser)
}

#[test]
fn a_dropped_file_becomes_a_stream() {
    let project = Project::serving(&[]);
    let value = |row| if row == 17 { "hot".to_owned() } else { format!("{},5", 20 + row % 7) };
    let rows: String = (1..=200).map(|row| format!("oven-{};{};{}\r\n", row % 2, time(row * 30), value(row))).collect();
    project.write("ovens.csv", format!("device;at;temperature\r\n{rows}"));
    let browser = Browser::signed_in(&project);
    browser.shows("Welcome to Weir");
    browser.leaving(|| browser.type_in("[type=file]", project.path("ovens.csv").to_str().unwrap()));
    browser.shows("199 rows would be accepted and 1 quarantined");
    browser.shows("row 17: hot");
    assert_eq!(project.count("system.streams"), 0);

    browser.replace("name: ovens", "name: kilns");
    browser.press("Check again");
    browser.press("Make the stream");
    browser.shows("Latest changes");
    assert_eq!(project.sql("select count(*), max(temperature) from kilns"), json!([[199, 26.5]]));
    assert_eq!(project.sql("select _row from quarantine.kilns"), json!([[17]]));
}

#[test]
fn quarantine_is_emptied_by_an_amendment_and_a_correction() {
    let (project, browser) =
        serving_readings(&[reading("a", 0, 1), reading("a", 1, 260), reading("a", 2, "ERR"), reading("a", 3, "ERR")]);
    browser.press("Quarantine");
    browser.press("readings");
    browser.press("value · maximum");
    assert_eq!(browser.evaluate("[...document.querySelectorAll('mark')].map(it => it.textContent)"), json!(["260"]));
    browser.press("amend the contract");
    browser.replace("maximum: 100", "maximum: 300");
    browser.press("Preview");
    browser.shows("would release 1 of 3 records");
    browser.press("Apply");
    browser.shows("at most 300");
    browser.press("replay the quarantine");
    browser.press("Preview");
    browser.shows("A replay would release 1 record; 2 still rejected");
    assert_eq!(project.count("readings"), 1);
    browser.press("Replay");

    browser.press("Correct");
    browser.click("[name=set] [value=value]");
    browser.fill("[name=value]", "7");
    browser.fill("[name=reason]", "read from the dial");
    browser.press("Replay");
    browser.shows("Released 1 record.");
    assert_eq!(project.sql("select value from readings order by 1"), json!([[1.0], [7.0], [260.0]]));
    assert_eq!(project.count("quarantine.readings"), 1);
}

#[test]
fn entities_are_added_edited_and_uploaded() {
    let project = Project::serving(&[]);
    let browser = Browser::signed_in(&project);
    let attribute = |line: u32, name, kind, value| {
        browser.fill(&format!("form tr:nth-child({line}) [name=name]"), name);
        browser.click(&format!("form tr:nth-child({line}) [value={kind}]"));
        browser.fill(&format!("form tr:nth-child({line}) [name=value]"), value);
    };
    browser.press("Entities");
    browser.press("New entity");
    browser.fill("[name=new_id]", "urn:pump:1");
    browser.fill("[name=type]", "Pump");
    attribute(1, "label", "text", "<script>alert(1)</script>");
    attribute(2, "power", "number", "lots");
    attribute(3, "room", "relationship", "urn:room:1");
    browser.press("Save");
    browser.shows("power: lots is not a valid number");
    assert_eq!(browser.complaints().len(), 1, "the refusal's status");
    attribute(2, "power", "number", "7.5");
    browser.press("Save");
    browser.shows("<script>alert(1)</script>");

    // The open form must not put the old power back.
    let patch = project.request("PATCH", "/ngsi-ld/v1/entities/urn:pump:1/attrs/power").json(&json!({"value": 8.5}));
    assert_eq!(answer(patch).0, 204);
    browser.fill("form tr:has([value=label]) [name=value]", "");
    browser.press("Save");
    browser.press("Entities");
    project.write("pumps.csv", "id,type,power,room\nurn:pump:2,Pump,3.5,urn:room:1\n");
    browser.type_in("[type=file]", project.path("pumps.csv").to_str().unwrap());
    browser.press("Upload");
    browser.fill("main [type=search]", "p:2");
    browser.press("Find");
    assert!(!browser.text().contains("urn:pump:1"));
    browser.press("urn:pump:2");
    browser.press("urn:pump:1");
    assert!(!browser.text().contains("label"));
    assert_eq!(
        project.sql("select power, room from entities.Pump order by id"),
        json!([[8.5, "urn:room:1"], [3.5, "urn:room:1"]])
    );
}

#[test]
fn a_template_s_form_previews_and_starts_a_pipeline() {
    let (project, browser) = serving_readings(&[reading("a", 0, 10), reading("a", 60, 15), reading("a", 600, 2)]);
    browser.press("Pipelines");
    browser.press("New pipeline");
    browser.fill("main [type=search]", "average");
    browser.press("Search");
    browser.press("rollup");
    browser.leaving(|| browser.click("[name='p.input'] [value=readings]"));
    browser.fill("[name=name]", "tens");
    browser.click("[name='p.time'] [value=at]");
    browser.click("[name='p.by'][value=device]");
    browser.click("[name='p.columns'][value=value]");
    browser.fill("[name='p.every']", "10m");
    browser.press("Preview");
    browser.shows("12.5");
    assert_eq!(project.count("system.pipelines"), 0);
    browser.press("Start");
    eventually("the rollup", || {
        (project.sql("select value_mean from tens order by 1") == json!([[2.0], [12.5]])).then_some(())
    });
    browser.press("Pause");
    assert_eq!(project.sql("select state from system.pipelines"), json!([["paused"]]));
    project.run(&["apply", "."]).expect(0).says("still in use: pipeline tens");

    browser.open("trace?stream=tens");
    browser.fill("[name=where]", "value_mean > 10");
    browser.press("Where from?");
    browser.shows("2 records of readings");
}

#[test]
fn an_incident_shows_up_by_itself_and_is_seen_to() {
    let (project, browser) = serving_readings(&Vec::from_iter((0..100).map(|second| reading("a", second, second % 7))));
    project.push("readings", &Vec::from_iter((100..120).map(|second| reading("a", second, 500))));
    eventually("the overview", || browser.text().contains("records are being rejected").then_some(()));
    let own = "system.incidents where test = 'rejected' and series_count = 1";
    browser.open(&format!("incident?id={}", project.sql(&format!("select id from {own}"))[0][0].as_str().unwrap()));
    browser.fill("[name=note]", "on my way");
    browser.press("Acknowledge");
    assert_eq!(project.sql(&format!("select state, note from {own}")), json!([["acknowledged", "on my way"]]));
    browser.press("Mute for");
    browser.shows("Muted until");

    browser.open("device?stream=readings&series=a&from=2026-01-01T00:00:00Z&to=2026-01-01T00:01:40Z");
    browser.shows("100 readings");
    browser.leaving(|| browser.drag("svg[data-from]", 100));
    let from = browser.evaluate("Date.parse(new URL(location).searchParams.get('from')) / 1000 % 3600");
    assert!((from.as_f64().unwrap() - 50.0).abs() < 1.0, "{from}");

    browser.press("SQL");
    browser.fill("textarea", "select count(*) * 1001 as n from readings");
    browser.leaving(|| browser.type_in("textarea", "\u{e009}\u{e007}"));
    browser.shows("100100");
}
