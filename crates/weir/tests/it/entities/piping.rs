//! Pipelines that read entities, and pipelines that write them.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::pipelines::{Change, converges, pipeline};

const PLANT: &str = "kind: Entities\nname: plant\nentities:\n  - {id: 'urn:pump:1', type: Pump, limit: 5, room: {object: \
    'urn:room:a'}, maintenance: {value: {by: Kim}}}\n  - {id: 'urn:room:a', type: Room, name: Hall}\n";
const OVER_LIMIT: &str = "select r.device, r.at, r.value > p.\"limit\" as is_needed \
    from readings r join entities.\"Pump\" p on p.id = r.device";

fn to_pumps(id: &str, attributes: &str) -> String {
    format!("output: {{entities: {{type: Pump, id: {id}, attributes: {{{attributes}}}}}}}")
}

fn maintenance() -> [String; 3] {
    let writer = pipeline("wear", OVER_LIMIT, &to_pumps("device", "maintenance.isNeeded: is_needed"));
    [readings("1.0.0", 1000), PLANT.to_owned(), writer]
}

#[test]
fn a_pipeline_joins_entities_and_writes_a_member_that_subscriptions_see() {
    let (mut project, receiver) = (Project::with_pipelines(&maintenance()), Receiver::new());
    let mut watch = subscription("due", &receiver.url("/"));
    (watch["q"], watch["watchedAttributes"]) = (json!("maintenance[isNeeded]==true"), json!(["maintenance"]));
    project.ld("POST", "subscriptions", watch, 201);
    let shown = |project: &Project| {
        project.settle();
        let attribute = project.ld_get("entities/urn:pump:1")["maintenance"].take();
        json!([attribute["value"], attribute["observedAt"]])
    };

    project.push("readings", &[reading("urn:pump:1", 20, 8), reading("urn:pump:2", 20, 8)]);
    assert_eq!(shown(&project), json!([{"by": "Kim", "isNeeded": true}, "2026-01-01T00:00:20Z"]));
    assert_eq!(receiver.awaited(1)[0].json()["data"][0]["id"], "urn:pump:1");
    project.push("readings", &[reading("urn:pump:1", 10, 1)]);
    assert_eq!(shown(&project)[0]["isNeeded"], true, "a late row goes to history alone");
    assert_eq!(project.count("entity_history.\"Pump\" where attribute = 'maintenance' and observed_at is not null"), 2);

    // The join follows the entity, and an integer that becomes a fraction breaks nothing.
    project.upsert(&[json!({"id": "urn:pump:1", "type": "Pump", "limit": 8.5})]);
    assert_eq!(shown(&project)[0], json!({"by": "Kim", "isNeeded": false}));
    let changes = project.count("system.entity_changes");
    project.across_restarts(|project| {
        project.settle();
        assert_eq!(project.count("system.entity_changes"), changes);
    });
    assert_eq!(project.count("system.entity_changes where producer = 'pipeline:wear'"), 3);

    project.run(&["pipelines", "pause", "wear"]).expect(0);
    project.push("readings", &[reading("urn:pump:1", 30, 9)]);
    project.kill();
    project.start();
    assert_eq!(shown(&project)[0]["isNeeded"], false);
    project.run(&["pipelines", "resume", "wear"]).expect(0);
    assert_eq!(shown(&project), json!([{"by": "Kim", "isNeeded": true}, "2026-01-01T00:00:30Z"]));

    project.change(&[Change::Retract("readings", "true".to_owned())]);
    assert_eq!(shown(&project), json!([{"by": "Kim"}, null]));
    project.push("readings", &[reading("urn:pump:1", 40, 9)]);
    project.ld("DELETE", "entities/urn:pump:1", Value::Null, 204);
    project.settle();
    assert_eq!((project.count("wear"), project.count("entities.\"Pump\"")), (0, 0), "it must not bring the pump back");
}

#[test]
fn an_attribute_shows_the_newest_row_that_holds_whatever_the_order_and_crashes() {
    let mut random = StdRng::seed_from_u64(7);
    let mut changes = Vec::new();
    for second in 0..120 {
        let device = format!("urn:pump:{}", random.random_range(0..5));
        changes.push(Change::Push("readings", reading(&device, second * 7, random.random_range(0..100))));
    }
    // A later reading can take a window away, or null its value, so attributes must fall back to earlier windows.
    let sql = "select device, date_bin(interval '1 minute', at) as minute, case when min(value) > 30 then max(value) end \
        as peak from readings group by 1, 2 having count(*) < 3";
    let files = [readings("1.0.0", 1000), pipeline("peaks", sql, &to_pumps("device", "peak: peak"))];
    converges(&files, &changes, |project| {
        let newest = "select device, last_value(peak order by minute) from peaks where peak is not null group by 1";
        let shown = project.sql("select id, peak from entities.\"Pump\" where peak is not null order by 1");
        assert_eq!(shown, project.sql(&format!("{newest} order by 1")));
        assert_eq!(shown.as_array().unwrap().len(), 5);
    });
}

#[test]
fn joins_follow_entities_through_changes_deletions_and_crashes() {
    let stated = "inputs: {entities.Valve: {attributes: {room: string, size: integer}}}";
    let by_room = "select r.name, sum(v.size) as total from entities.\"Valve\" v left join entities.room r on r.id = v.room \
        group by 1";
    let unknown =
        "select device, at from readings r where not exists (select 1 from entities.\"Valve\" where id = r.device)";
    let files = [
        readings("1.0.0", 1000),
        PLANT.to_owned(),
        pipeline("sizes", by_room, stated),
        pipeline("unknown", unknown, ""),
    ];
    let (mut project, mut random) = (Project::with_pipelines(&files), StdRng::seed_from_u64(3));
    project.upsert(&[json!({"id": "urn:valve:kept", "type": "Valve", "size": 1, "room": {"object": "urn:room:a"}})]);
    for step in 0..60 {
        let (valve, room) =
            (format!("urn:valve:{}", random.random_range(0..6)), ["urn:room:a", "urn:room:b"][step % 2]);
        match random.random_range(0..5) {
            0 => drop(project.call("DELETE", &format!("{LD}/entities/{valve}"), &[], Value::Null)),
            1 => project.upsert(&[json!({"id": room, "type": "Room", "name": format!("room {step}")})]),
            2 => drop(project.push("readings", &[reading(&valve, step as u32, 1)])),
            _ => project.upsert(&[json!({"id": valve, "type": "Valve", "size": step, "room": {"object": room}})]),
        }
        if step % 20 == 19 {
            project.kill();
            project.start_flushing();
        }
        if step % 10 == 9 {
            project.assert_converged(&format!("after step {step}"));
        }
    }
    assert!(project.count("sizes") > 1 && project.count("history.unknown") > 0);
}

#[test]
fn feedback_and_faulty_outputs_are_refused() {
    let project = Project::with_pipelines(&maintenance());
    let refused = |files: &[String], message: &str| {
        (0..2).for_each(|number| project.write(&format!("new{number}.yaml"), files.get(number).map_or("", |it| it)));
        project.run(&["apply", "."]).expect(1).says(message);
    };
    let raise = "select id, \"limit\" + 1 as higher from entities.\"Pump\"";
    refused(&[pipeline("raise", raise, &to_pumps("id", "limit: higher"))], "raise -> attribute `limit` -> raise");
    let back = pipeline("back", "select device, at, 1 as one from wear", &to_pumps("device", "limit: one"));
    refused(&[back], "back -> attribute `limit` -> wear -> back");
    let follower = "kind: Pipeline\nname: tail\noutput: {stream: raise, entities: {type: Room, id: id, attributes: {limit: higher}}}";
    refused(&[pipeline("raise", raise, "schedule: {cron: '0 6 * * *'}"), follower.to_owned()], "would come back to it");

    let all = "select * from readings";
    refused(&[pipeline("p", all, &to_pumps("device", "flow: valeu"))], "did you mean `value`");
    refused(&[pipeline("p", all, &to_pumps("value", "flow: value"))], "cannot be an id");
    refused(&[pipeline("p", all, &to_pumps("device", "type: value"))], "cannot be an attribute");
    refused(&[pipeline("p", all, &to_pumps("device", "a: value, a.b: value"))], "both whole and by members");
    refused(&[pipeline("p", "select id from entities.\"Truck\"", "")], "attributes: {power: number}");
    refused(&[pipeline("p", "select id from entity_history.\"Pump\"", "")], "there is no table");
}

#[test]
fn a_row_that_cannot_be_written_is_reported_and_holds_up_no_other() {
    let follower = "kind: Pipeline\nname: flows\noutput: {stream: readings, entities: {type: Pump, id: device, attributes: {flow: value}}}";
    let project = Project::with_pipelines(&[readings("1.0.0", 1000), PLANT.to_owned(), follower.to_owned()]);
    project.push("readings", &[reading("urn:room:a", 0, 1), reading("urn:pump:2", 0, 2.5)]);
    project.settle();
    assert_eq!(project.sql("select id, flow from entities.\"Pump\" where flow > 0"), json!([["urn:pump:2", 2.5]]));
    let reported = json!([["1 row not written to entities: `urn:room:a` is not a Pump"]]);
    assert_eq!(project.sql("select error from system.runs where pipeline = 'flows'"), reported);
}

#[test]
fn a_projects_tests_run_pipelines_through_entities() {
    let project = Project::new();
    let stated = "inputs: {entities.Pump: {attributes: {maintenance: string}}}";
    let due = pipeline("due", "select id from entities.\"Pump\" where maintenance like '%true%'", stated);
    let test = "kind: Test\ngiven: {readings: [{device: 'urn:pump:1', at: 2026-01-01T00:00:00Z, value: 9}]}\n\
        expect: {due: [{id: 'urn:pump:1'}]}\n";
    let files = maintenance().into_iter().chain([due, test.to_owned()]);
    files.enumerate().for_each(|(number, text)| project.write(&format!("f{number}.yaml"), text));
    project.run(&["test", "."]).expect(0);
}
