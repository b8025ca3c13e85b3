//! Streams that are bound to entities.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::pipelines::pipeline;

const FLOW: &str = "{name: flow, logicalType: number, required: true, logicalTypeOptions: {maximum: 100}}";
const PUMPS: &str = "entity: {type: Pump, id: device, prefix: 'urn:pump:'}";

fn flows(settings: &str) -> String {
    let properties = [
        "{name: device, logicalType: string, primaryKey: true}",
        "{name: observed_at, logicalType: timestamp, primaryKey: true}",
        FLOW,
        "{name: is_running, logicalType: boolean}",
    ];
    contract("flows", "1.0.0", &format!("series: [device], partitions: 4, {PUMPS}, {settings}"), &properties)
}

fn flow(device: u32, second: u32, value: impl Into<Value>) -> Value {
    json!({"device": device.to_string(), "observed_at": time(second), "flow": value.into()})
}

fn shown(project: &Project, number: u32) -> Value {
    let flow = project.ld_get(&format!("entities/urn:pump:{number}"))["flow"].take();
    json!([flow["value"], flow["observedAt"]])
}

const HISTORY: &str = "select number from entity_history.\"Pump\" where attribute = 'flow' order by observed_at";

#[test]
fn a_value_that_gains_a_fraction_is_in_the_stream_and_in_history() {
    let project = Project::serving(&[&flows("")]);
    project.upsert(&[pump(1, 4, 0), pump(1, 4.25, 1)]);
    assert_eq!(project.sql("select avg(flow), min(_producer) from flows"), json!([[4.125, "ngsi:admin"]]));
    assert_eq!(project.sql(HISTORY), json!([[4.0], [4.25]]));

    // A patch with no time of its own is a new reading, and no correction of the last.
    project.ld("PATCH", "entities/urn:pump:1/attrs/flow", json!({"value": 5}), 204);
    let (status, reply) = project.call("PATCH", "/v2/entities/urn:pump:1/attrs", &[], json!({"flow": {"value": 6}}));
    assert_eq!(status, 204, "{reply}");
    assert_eq!(project.sql("select flow from flows order by observed_at"), json!([[4.0], [4.25], [5.0], [6.0]]));
    // An attribute that the contract does not know makes no record.
    project.ld("POST", "entities/urn:pump:1/attrs", json!({"name": "Feed pump"}), 204);
    assert_eq!(project.count("flows"), 4);
}

#[test]
fn the_newest_by_event_time_wins_however_it_arrives() {
    let mut project = Project::serving(&[&flows("")]);
    project.push("flows", &[flow(1, 20, 8), flow(1, 10, 5)]);
    assert_eq!(shown(&project, 1), json!([8.0, "2026-01-01T00:00:20Z"]));
    project.upsert(&[pump(1, 6, 15)]);
    project.push("flows", &[flow(2, 1, 1)]);
    project.upsert(&[pump(2, 2, 30)]);
    project.push("flows", &[flow(2, 25, 3)]);
    project.across_restarts(|project| {
        assert_eq!([shown(project, 1)[0].take(), shown(project, 2)[0].take()], [json!(8.0), json!(2)]);
        assert_eq!(project.sql(HISTORY), json!([[1.0], [5.0], [6.0], [8.0], [3.0], [2.0]]));
        assert_eq!(project.count("flows"), 6);
    });
}

#[test]
fn a_write_is_judged_as_its_entity_would_be_and_a_refused_one_can_be_replayed() {
    let project = Project::serving(&[&flows("")]);
    let running = json!({"isRunning": {"value": true, "observedAt": time(5)}});
    let reply = project.ld("POST", "entities", json!({"id": "urn:pump:1", "type": "Pump", "isRunning": true}), 400);
    assert!(reply["detail"].as_str().unwrap().contains("`flows` refuses this: flow"), "{reply}");
    project.upsert(&[pump(1, 4, 0)]);
    project.ld("POST", "entities/urn:pump:1/attrs", running, 204);
    assert_eq!(
        project.sql("select flow, is_running from flows order by observed_at"),
        json!([[4.0, null], [4.0, true]])
    );
    project.ld("DELETE", "entities/urn:pump:1/attrs/flow", Value::Null, 400);
    project.ld("POST", "entities", json!({"id": "urn:other:1", "type": "Pump", "flow": 1}), 400);

    let reply =
        project.ld("POST", "entityOperations/upsert?options=update", json!([pump(1, 150, 9), pump(2, 7, 9)]), 207);
    assert_eq!((&reply["success"], &reply["errors"][0]["entityId"]), (&json!(["urn:pump:2"]), &json!("urn:pump:1")));
    assert_eq!(shown(&project, 1)[0], 4);
    let rules = project.sql("select _rule from quarantine.flows order by 1");
    assert_eq!(rules, json!([["maximum"], ["required"], ["required"]]));

    project.apply(&flows("").replace("maximum: 100", "maximum: 200").replace("1.0.0", "2.0.0")).expect(0);
    project.run(&["replay", "flows"]).says("1 released");
    let entity = project.ld_get("entities/urn:pump:1");
    assert_eq!(json!([entity["flow"]["value"], entity["flow"]["unitCode"]]), json!([150.0, "MQH"]));
    assert!(entity.get("is_running").is_none(), "the attribute keeps its own spelling: {entity}");
}

#[test]
fn each_instance_of_a_temporal_write_is_a_record() {
    let project = Project::serving(&[&flows("")]);
    let instances = |values: [u32; 3]| values.map(|value| pump(1, value, value)["flow"].take());
    let body = |values| json!({"id": "urn:pump:1", "type": "Pump", "flow": instances(values)});
    project.ld("POST", "temporal/entities", body([3, 1, 2]), 201);
    project.ld("POST", "temporal/entities", body([4, 500, 5]), 400);
    assert_eq!(project.sql("select flow from flows order by observed_at"), json!([[1.0], [2.0], [3.0]]));
    assert_eq!(shown(&project, 1)[0], 3);
}

#[test]
fn fifty_records_are_fifty_notifications_with_their_unit() {
    let with_unit = FLOW.replace("required: true", "customProperties: [{property: weir, value: {unit: MQH}}]");
    let (project, receiver) = (Project::serving(&[&flows("").replace(FLOW, &with_unit)]), Receiver::new());
    let mut watch = subscription("flows", &receiver.url("/"));
    watch["watchedAttributes"] = json!(["flow"]);
    project.ld("POST", "subscriptions", watch, 201);
    project.push("flows", &Vec::from_iter((0..50).map(|device| flow(device, 0, device))));
    let delivered = eventually("50 changes", || {
        let data = receiver.requests().into_iter().flat_map(|it| it.json()["data"].as_array().unwrap().clone());
        Some(data.collect::<Vec<_>>()).filter(|data| data.len() >= 50)
    });
    assert_eq!(delivered.len(), 50);
    assert!(delivered.iter().all(|entity| entity["flow"]["unitCode"] == "MQH"));
    assert_eq!(project.count("flows"), 50, "what Weir writes to an entity makes no record");
}

#[test]
fn an_upsert_stream_and_its_entities_stay_equal() {
    let properties = [
        "{name: id, logicalType: string, primaryKey: true}",
        "{name: revision, logicalType: integer}",
        "{name: name, logicalType: string}",
        "{name: location, logicalType: object}",
    ];
    let rooms = contract("rooms", "1.0.0", "mode: upsert, version: revision, entity: {type: Room}", &properties);
    let mut project = Project::serving(&[&rooms]);
    let place = json!({"type": "Point", "coordinates": [8.5, 47.5]});
    let room = |id: &str, revision: u32, name: Option<&str>| json!({"id": id, "type": "Room", "revision": revision, "name": name});
    project.push("rooms", &[json!({"id": "urn:a", "revision": 1, "name": "A", "location": place})]);
    assert_eq!(project.ld_get("entities/urn:a")["location"], json!({"type": "GeoProperty", "value": place}));

    project.push("rooms", &[room("urn:a", 3, None), room("urn:a", 2, Some("old")), room("urn:b", 1, Some("B"))]);
    project.upsert(&[room("urn:c", 5, Some("C")), room("urn:c", 4, Some("old")), room("urn:d", 1, Some("D"))]);
    project.push("rooms", &[json!({"id": "urn:b", "revision": 2, "_op": "delete"})]);
    project.ld("DELETE", "entities/urn:d", Value::Null, 204);
    project.ld("DELETE", "entities/urn:c", Value::Null, 204);
    project.upsert(&[room("urn:c", 2, Some("C")), room("urn:c", 1, Some("old"))]);
    project.across_restarts(|project| {
        for table in ["rooms", "entities.\"Room\""] {
            let rows = project.sql(&format!("select id, revision, name from {table} order by 1"));
            assert_eq!(rows, json!([["urn:a", 3, null], ["urn:c", 2, "C"]]), "{table}");
        }
    });
}

#[test]
fn a_time_attribute_is_read_as_the_contract_says() {
    let time = "{name: dateObserved, logicalType: timestamp, required: true, \
        logicalTypeOptions: {format: 'dd.MM.yyyy HH:mm', timezone: false, defaultTimezone: Europe/Berlin}}";
    let properties = ["{name: id, logicalType: string, required: true}", time, FLOW];
    let project =
        Project::serving(&[&contract("flows", "1.0.0", "time: dateObserved, entity: {type: Pump}", &properties)]);
    let measured = |at: &str, flow: u32| json!({"id": "urn:pump:1", "type": "Pump", "dateObserved": at, "flow": flow});
    project.upsert(&[measured("05.01.2026 09:00", 2), measured("05.01.2026 08:00", 1)]);
    assert_eq!(shown(&project, 1), json!([2, "2026-01-05T08:00:00Z"]));
    project.upsert(&[
        json!({"id": "urn:pump:1", "type": "Pump", "flow": {"value": 3, "observedAt": "2026-01-05T10:00:00Z"}}),
    ]);
    let rows = project.sql("select date_part('hour', \"dateObserved\"), flow from flows order by 1");
    assert_eq!(rows, json!([[7, 1.0], [8, 2.0], [10, 3.0]]));
}

#[test]
fn binding_a_stream_later_takes_up_its_records_and_a_withdrawn_one_is_not_shown() {
    let project = Project::serving(&[&flows("").replace(PUMPS, "stage: raw")]);
    project.push("flows", &[flow(1, 0, 1), flow(2, 0, 2)]);
    project.apply(&flows("").replace("1.0.0", "1.1.0")).expect(0);
    assert_eq!(project.sql("select sum(flow) from entities.\"Pump\""), json!([[3.0]]));
    project.run(&["retract", "flows", "--where", "flow = 2", "--reason", "wrong"]).expect(0);
    assert_eq!(shown(&project, 2), json!([null, null]));
}

#[test]
fn a_pipeline_s_output_cannot_be_bound() {
    let project = Project::serving(&[&readings("1.0.0", 100), &flows("")]);
    project.write("p.yaml", pipeline("flows", "select device, at as observed_at, value as flow from readings", ""));
    project.run(&["apply", "p.yaml"]).expect(1).says("use the pipeline's `output.entities`");
}

#[test]
fn a_late_write_leaves_the_stored_row_of_its_time_whole() {
    let project = Project::serving(&[&flows("").replace("required: true, ", "")]);
    let running =
        |second| json!({"id": "urn:pump:1", "type": "Pump", "isRunning": {"value": true, "observedAt": time(second)}});
    project.upsert(&[pump(1, 1, 10), pump(1, 2, 20), running(10), running(5)]);
    let rows = project.sql("select flow, is_running from flows order by observed_at");
    assert_eq!(rows, json!([[null, true], [1.0, null], [2.0, null]]));
    assert_eq!(project.sql("select _rule from quarantine.flows"), json!([["primaryKey"]]));
}

#[test]
fn writes_with_no_time_are_each_a_record_and_a_clock_that_leapt_hides_none() {
    let project = Project::serving(&[&flows("")]);
    project.push("flows", &[flow(1, 2_000_000_000, 99)]);
    project.upsert(&[1, 2, 3].map(|flow| json!({"id": "urn:pump:1", "type": "Pump", "flow": flow})));
    assert_eq!(project.sql("select flow from flows order by observed_at"), json!([[1.0], [2.0], [3.0], [99.0]]));
    assert_eq!(shown(&project, 1)[0], 3);
}

#[test]
fn what_would_be_stored_as_something_else_is_refused() {
    let with_unit = FLOW.replace("required: true", "customProperties: [{property: weir, value: {unit: L2}}]");
    let by_number =
        flows("").replace(FLOW, &with_unit).replace("device, logicalType: string", "device, logicalType: integer");
    let project = Project::serving(&[&by_number]);
    let refusal = |entity| project.ld("POST", "entities", entity, 400)["detail"].take();
    assert_eq!(refusal(pump(1, 4, 0)), "the contract of `flows` has `flow` in L2, not in MQH");
    let bare = |id: &str| json!({"id": id, "type": "Pump", "flow": {"value": 1}});
    assert_eq!(refusal(bare("urn:pump:007")), "the contract of `flows` spells the id `007` as `7`");
    let in_path = |path| project.call("POST", "/v2/entities", &[("Fiware-ServicePath", path)], bare("urn:pump:7")).0;
    assert_eq!((["/north", "/south"].map(in_path), project.count("flows")), ([201, 400], 1));
}

#[test]
fn writes_go_on_while_the_contract_changes() {
    let (project, is_done) = (Project::serving(&[&flows("")]), AtomicBool::new(false));
    let write = |number| {
        let seconds = (0..).take_while(|_| !is_done.load(Relaxed));
        seconds.map(|second| project.upsert(&[pump(number, 1, second)])).count() as u64
    };
    let (written, applied) = std::thread::scope(|scope| {
        let writers = [1, 2, 3].map(|number| scope.spawn(move || write(number)));
        let apply =
            |minor| project.apply(&flows(&format!("stage: s{minor}")).replace("1.0.0", &format!("1.{minor}.0")));
        let applied: Vec<_> = (1..=8).map(apply).collect();
        is_done.store(true, Relaxed);
        (writers.map(|writer| writer.join().unwrap()), applied)
    });
    applied.into_iter().for_each(|ran| _ = ran.expect(0));
    assert_eq!(project.count("flows"), written.iter().sum::<u64>());
    project.push("flows", &[flow(4, 0, 4)]);
    assert_eq!(shown(&project, 4)[0], 4.0);
}
