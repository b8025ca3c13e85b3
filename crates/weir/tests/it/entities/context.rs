//! Context that records get from entities, and quality that entities get from records.

use super::*;
use crate::monitoring::{reading_now, sensor_test, watched};
use crate::pipelines::pipeline;

const PLANT: &str = "kind: Entities
name: plant
entities:
  - {id: 'urn:room:a', type: Room, name: Hall, address: {value: {city: Bern}}}
  - {id: 'urn:machine:1', type: Machine, room: {object: 'urn:room:a'}}
  - {id: 'urn:device:a', type: Device, most: 10, controlledAsset: {object: 'urn:machine:1'}}
  - {id: 'urn:device:b', type: Device, most: 100, controlledAsset: {object: 'urn:machine:2'}}
";

fn context(unknown: &str) -> String {
    format!("context: {{type: Device, id: device, prefix: 'urn:device:', unknown: {unknown}}}")
}

fn copied(name: &str, as_type: &str, path: &str) -> String {
    format!(
        "{{name: {name}, logicalType: {as_type}, customProperties: [{{property: weir, value: {{context: {path}}}}}]}}"
    )
}

fn with_context(unknown: &str) -> String {
    let more = [
        copied("room", "string", "controlledAsset.room.name"),
        copied("city", "string", "controlledAsset.room.address.city"),
        copied("most", "number", "most"),
    ];
    watched(&context(unknown), &[], &more.each_ref().map(String::as_str))
}

fn serving(contract: String, more: &[String]) -> Project {
    Project::with_pipelines(&[&[contract, PLANT.to_owned()], more].concat())
}

fn quality(project: &Project, device: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
    eventually("its quality", || Some(project.ld_get(&format!("entities/urn:device:{device}"))).filter(&is_ready))
}

#[test]
fn a_record_keeps_the_context_that_it_arrived_in() {
    let mut project = serving(with_context("quarantine"), &[]);
    let first = [reading("a", 0, 1), reading("b", 0, 1)];
    project.push("readings", &first);
    project.upsert(&[json!({"id": "urn:room:a", "type": "Room", "name": "Press hall"})]);
    project.push("readings", &[reading("a", 1, 1)]);
    project.upsert(&[json!({"id": "urn:machine:2", "type": "Machine", "room": {"object": "urn:room:a"}})]);
    project.push("readings", &[reading("b", 2, 1), json!({"device": "a", "at": time(3), "room": "Yard"})]);
    project.across_restarts(|project| {
        assert_eq!(counts(&project.push("readings", &first)), [0, 0, 2], "a retry is one whatever has changed");
        assert_eq!(
            project.sql("select device, room, city, most from readings order by at, device"),
            json!([
                ["a", "Hall", "Bern", 10.0],
                ["b", null, null, 100.0],
                ["a", "Press hall", "Bern", 10.0],
                ["b", "Press hall", "Bern", 100.0],
                ["a", "Yard", "Bern", 10.0],
            ])
        );
    });
    project.upsert(&[json!({"id": "urn:device:a", "type": "Device", "most": "ten"})]);
    let reply = project.push("readings", &[reading("a", 9, 1)]);
    assert_eq!(reply["rejections"][0]["message"], "most is not a number, in its entity", "a producer sees no value");
    project.ld("DELETE", "entities/urn:device:b", Value::Null, 204);
    assert_eq!(project.push("readings", &[reading("b", 9, 1)])["rejections"][0]["rule"], "context");
}

#[test]
fn an_unknown_device_is_quarantined_until_it_exists_or_flagged_or_registered() {
    let project = serving(with_context("quarantine"), &[]);
    let reply = project.push("readings", &[reading("c", 0, 1)]);
    assert_eq!(
        (counts(&reply), &reply["rejections"][0]["message"]),
        ([0, 1, 0], &json!("device: `c` is no known Device"))
    );
    project.upsert(&[json!({"id": "urn:device:c", "type": "Device", "most": 3})]);
    project.run(&["replay", "readings"]).expect(0).says("1 released");
    assert_eq!(project.sql("select device, most from readings"), json!([["c", 3.0]]));

    let project = serving(with_context("flag"), &[]);
    assert_eq!(counts(&project.push("readings", &[reading("c", 0, 1), reading("a", 0, 1)])), [2, 0, 0]);
    assert_eq!(project.sql("select device from readings where _warnings is not null"), json!([["c"]]));

    let mut project = serving(with_context("register"), &[]);
    assert_eq!(counts(&project.push("readings", &[reading("c", 0, 1), reading("d", 0, 1)])), [2, 0, 0]);
    project.ld("DELETE", "entities/urn:device:d", Value::Null, 204);
    project.across_restarts(|project| {
        assert_eq!(project.found(&format!("{LD}/entities"), &[("type", "Device")]), "device:a device:b device:c");
    });
}

#[test]
fn a_write_sees_the_context_that_its_own_batch_makes() {
    let properties = [
        "{name: id, logicalType: string, primaryKey: true}",
        "{name: device, logicalType: string, required: true}",
        &copied("room", "string", "controlledAsset.room.name"),
    ];
    let settings = format!("entity: {{type: Measurement}}, {}", context("quarantine"));
    let project = serving(contract("measurements", "1.0.0", &settings, &properties), &[]);
    let measurement = |id: &str, device: &str| json!({"id": id, "type": "Measurement", "device": {"object": device}});
    let device = json!({"id": "urn:device:new", "type": "Device", "controlledAsset": {"object": "urn:machine:1"}});
    project.upsert(&[device, measurement("urn:m:1", "urn:device:new")]);
    project.ld("POST", "entities", measurement("urn:m:2", "urn:device:nobody"), 400);
    assert_eq!(project.sql("select device, room from measurements"), json!([["new", "Hall"]]));
    project.push("measurements", &[json!({"id": "urn:m:3", "device": "a"})]);
    assert_eq!(project.ld_get("entities/urn:m:3")["device"], json!({"type": "Relationship", "object": "urn:device:a"}));
}

#[test]
fn a_check_says_that_it_could_not_look_at_entities() {
    let project = Project::new();
    project.write("c.odcs.yaml", with_context("quarantine").replace("name: room,", "name: room, required: true,"));
    project.write("readings.jsonl", lines(&[reading("a", 0, 1)]));
    project.run(&["check", "c.odcs.yaml", "readings.jsonl"]).expect(0).says("it needs entities");
    project.write("c.odcs.yaml", watched("", &[], &[&copied("room", "string", "room")]));
    project.run(&["lint", "c.odcs.yaml"]).expect(1).says("`room` has no entity to be copied from");
}

#[test]
fn limits_come_from_each_series_entity() {
    let settings = format!("{}, active: \"state = 'on'\"", context("quarantine"));
    let project = serving(watched(&settings, &[&sensor_test("test: grossRange, fail: [0, most]")], &[]), &[]);
    project.push("readings", &[reading("a", 0, 50), reading("b", 0, 50)]);
    project.status_when_current();
    let changed = |id: &str, state: &str| json!({"id": id, "type": "Device", "most": 20, "state": state});
    project.upsert(&[changed("urn:device:a", "off"), changed("urn:device:b", "on")]);
    eventually("rest", || (project.count("system.series where state = 'resting'") == 1).then_some(()));
    project.push("readings", &[reading("b", 60, 50)]);
    project.status_when_current();
    let reasons = json!([["a", "50 is above the limit of 10"], ["b", "50 is above the limit of 20"]]);
    assert_eq!(project.sql("select device, reason from flags.readings where test = 'grossRange' order by 1"), reasons);
}

#[test]
fn an_entity_shows_its_scores_and_statistics_and_where_its_data_goes() {
    let pipelines =
        [pipeline("hot", "select * from readings where value > 5", ""), pipeline("all", "select * from hot", "")];
    let project = serving(with_context("quarantine"), &pipelines);
    project.push(
        "readings",
        &[reading("a", 3590, 2), reading("a", 3600, 4), reading("a", 3610, 9), reading("a", 3620, 2000)],
    );
    let entity = quality(&project, "a", |it| it["dataQuality"]["value"]["records"] == 4);
    let shown = &entity["dataQuality"]["value"];
    assert_eq!(
        (&entity["isSilent"]["value"], &entity["dataQuality"]["datasetId"]),
        (&json!(false), &json!("urn:weir:readings"))
    );
    assert_eq!((&shown["lastValues"], &shown["quarantined"]), (&json!({"value": 9.0}), &json!(1)));
    assert_eq!((&shown["statistics"]["value"]["mean"], &shown["completeness"]), (&json!(5.0), &json!(1.0)));
    assert_eq!(shown["scores"]["validity"], 1.0 - 1.0 / 24.0);
    assert!(shown.get("accuracy").is_none(), "what is not measured has no score: {shown}");
    assert_eq!((&shown["streams"], &shown["pipelines"]), (&json!(["all", "hot", "readings"]), &json!(["all", "hot"])));

    let terms: Value = serde_json::from_str(include_str!("../../../../../docs/quality-context.jsonld")).unwrap();
    let members =
        [shown, &shown["scores"], &shown["statistics"]["value"], &shown["window"]].map(|it| it.as_object().unwrap());
    for term in members.into_iter().flat_map(|it| it.keys()) {
        assert!(terms["@context"].get(term).is_some(), "`{term}` is not mapped");
    }

    project.ld("PUT", "entities/urn:device:a", json!({"type": "Device", "most": 1}), 204);
    assert_eq!(project.ld_get("entities/urn:device:a")["dataQuality"], entity["dataQuality"]);
    let unwatched = with_context("quarantine").replace("time: at,", "monitor: false, time: at,");
    project.write("f0.yaml", unwatched.replace("1.0.0", "1.1.0"));
    project.run(&["apply", "."]).expect(0);
    assert_eq!(
        project.ld_get("entities/urn:device:a?format=simplified"),
        json!({"id": "urn:device:a", "type": "Device", "most": 1})
    );
}

#[test]
fn a_silent_device_is_marked_and_keeps_its_last_observation() {
    let bound = "entity: {type: Device, id: device, prefix: 'urn:device:'}, every: 1s";
    let (project, receiver) = (serving(watched(bound, &[], &[]), &[]), Receiver::new());
    let mut watch = subscription("silent", &receiver.url("/"));
    (watch["entities"], watch["watchedAttributes"]) = (json!([{"type": "Device"}]), json!(["isSilent"]));
    watch["q"] = json!("isSilent==true");
    project.ld("POST", "subscriptions", watch, 201);
    project.push("readings", &[reading_now("a", 61.0)]);
    let observed = project.ld_get("entities/urn:device:a")["value"].take();
    assert_eq!(observed["value"], 61.0);

    let told = receiver.awaited(1)[0].json()["data"][0].take();
    assert_eq!((&told["value"], &told["isSilent"]["value"]), (&observed, &json!(true)));
    assert_eq!(project.count("readings"), 1);
    project.push("readings", &[reading_now("a", 62.0)]);
    quality(&project, "a", |it| it["isSilent"]["value"] == false);
}

#[test]
fn context_has_the_master_data_that_was_acknowledged_before() {
    let properties = ["{name: device, logicalType: string, primaryKey: true}", "{name: most, logicalType: number}"];
    let settings = "mode: upsert, entity: {type: Device, id: device, prefix: 'urn:device:'}";
    let project = serving(with_context("quarantine"), &[contract("devices", "1.0.0", settings, &properties)]);
    project.push("devices", &Vec::from_iter((0..12_000).map(|it| json!({"device": format!("d{it}"), "most": it}))));
    assert_eq!(counts(&project.push("readings", &[reading("d11999", 0, 1)])), [1, 0, 0]);
    assert_eq!(project.sql("select most from readings"), json!([[11999.0]]));
}

#[test]
fn a_pipeline_cannot_steer_the_silence_that_it_reads() {
    let project = serving(watched(&format!("{}, active: running", context("flag")), &[], &[]), &[]);
    let settings = "inputs: {entities.Device: {attributes: {isSilent: boolean}}}\n\
        output: {entities: {type: Device, id: id, attributes: {running: running}}}";
    project.write("p.yaml", pipeline("steer", "select id, not isSilent as running from entities.Device", settings));
    project.run(&["apply", "p.yaml"]).expect(1).says("steer -> attribute `running` -> steer");
}
