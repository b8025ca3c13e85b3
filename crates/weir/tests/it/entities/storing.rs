//! What is written is there after any stop, with its history.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

#[test]
fn each_element_of_a_batch_reaches_history() {
    let mut project = Project::serving(&[]);
    project.upsert(&[pump(1, 4, 0), pump(1, 4.25, 60)]);
    project.across_restarts(|project| {
        assert_eq!(project.ld_get("entities/urn:pump:1?format=simplified")["flow"], 4.25);
        let history = project.ld_get("temporal/entities/urn:pump:1?format=temporalValues");
        assert_eq!(history["flow"]["values"], json!([[4, "2026-01-01T00:00:00Z"], [4.25, "2026-01-01T00:01:00Z"]]));
        let mean = project.ld_get("temporal/entities/urn:pump:1?format=aggregatedValues&aggrMethods=avg");
        assert_eq!(mean["flow"]["avg"][0][0], 4.125);
        assert_eq!(project.sql(r#"select avg(number), count(*) from entity_history."Pump""#), json!([[4.125, 2]]));
        assert_eq!(project.sql("select id, flow from entities.pump"), json!([["urn:pump:1", 4.25]]));
    });
}

#[test]
fn a_late_observation_goes_to_history_and_leaves_the_newer_one_shown() {
    let mut project = Project::serving(&[]);
    project.ld("POST", "temporal/entities", pump(1, 8, 20), 201);
    project.ld("POST", "temporal/entities", pump(1, 5, 10), 204);
    project.upsert(&[json!({"id": "urn:pump:1", "type": "Pump", "name": "a later write of something else"})]);
    project.across_restarts(|project| {
        let flow = json!({"type": "Property", "value": 8, "unitCode": "MQH", "observedAt": "2026-01-01T00:00:20Z"});
        assert_eq!(project.ld_get("entities/urn:pump:1")["flow"], flow);
        let history = project.ld_get("temporal/entities/urn:pump:1?format=temporalValues&attrs=flow");
        assert_eq!(history["flow"]["values"], json!([[5, "2026-01-01T00:00:10Z"], [8, "2026-01-01T00:00:20Z"]]));
        let early = project.ld_get("temporal/entities?type=Pump&timerel=before&timeAt=2026-01-01T00:00:20Z");
        assert_eq!(early[0]["flow"].as_array().unwrap().len(), 1);
    });
}

#[test]
fn every_form_of_attribute_comes_back_as_it_went_in() {
    let mut project = Project::serving(&[]);
    let entity = json!({
        "id": "urn:x:Stra\u{df}e/1?a=b", "type": ["Pump", "https://example.org/Asset"], "scope": "/north/hall",
        "serial": {"type": "Property", "value": "00417 <b>\"; \u{0}", "observedAt": "2026-01-01T00:00:00.120Z"},
        "count": {"type": "Property", "value": 9_007_199_254_740_993_u64},
        "leak": [
            {"type": "Property", "value": 3.5e-12, "by": {"type": "Relationship", "object": "urn:meter:1"}},
            {"type": "Property", "value": [1, {"a": null}], "datasetId": "urn:dataset:b"},
        ],
        "location": {"type": "GeoProperty", "value": {"type": "Point", "coordinates": [13, 52.5]}},
        "feeds": {"type": "ListRelationship", "objectList": [{"object": "urn:tank:1"}], "objectType": "Tank"},
        "name": {"type": "LanguageProperty", "languageMap": {"de": "Pumpe", "en": "Pump"}},
        "class": {"type": "VocabProperty", "vocab": ["Wet", "https://example.org/Hot"]},
        "raw": {"type": "JsonProperty", "json": {"type": "anything"}},
    });
    let created = project.request("POST", &format!("{LD}/entities/")).json(&entity).send().unwrap();
    let path = created.headers()["location"].to_str().unwrap().strip_prefix("/ngsi-ld/v1/").unwrap().to_owned();
    let concise = project.ld_get(&format!("{path}?format=concise"));
    assert_eq!(concise["count"], entity["count"]["value"]);
    project.ld("PUT", &path, concise, 204);
    project.across_restarts(|project| assert_eq!(project.ld_get(&path), entity));
}

#[test]
fn history_outlives_an_entity_until_it_is_erased() {
    let mut project = Project::serving(&[]);
    project.upsert(&[pump(1, 1, 0), pump(2, 2, 0), pump(2, 3, 1), pump(3, 4, 0)]);
    project.ld("DELETE", "entities/urn:pump:1", Value::Null, 204);
    project.ld("DELETE", "temporal/entities/urn:pump:3", Value::Null, 204);
    let instance = project.ld_get("temporal/entities/urn:pump:2")["flow"][0]["instanceId"].take();
    project.ld(
        "PATCH",
        &format!("temporal/entities/urn:pump:2/attrs/flow/{}", instance.as_str().unwrap()),
        json!({"value": 7}),
        204,
    );
    project.across_restarts(|project| {
        assert_eq!(project.found(&format!("{LD}/entities"), &[("type", "Pump")]), "pump:2");
        assert_eq!(project.found(&format!("{LD}/temporal/entities"), &[("type", "Pump")]), "pump:2 pump:1");
        let history = project.sql("select id, number from entity_history.pump order by id, observed_at");
        assert_eq!(history, json!([["urn:pump:1", 1.0], ["urn:pump:2", 7.0], ["urn:pump:2", 3.0]]));
    });
}

#[test]
fn history_narrowed_by_id_and_time_equals_all_of_it_filtered() {
    let mut project = Project::serving(&[]);
    // More than one batch of changes, so that an entity's are split between two.
    project.upsert(&(0..9000).map(|second| pump(second as usize % 7, second, second)).collect::<Vec<_>>());
    let earlier = project.sql("select max(at) from system.entity_changes")[0][0].take();
    project.ld("POST", "temporal/entities", pump(2, -2, 2), 204);
    let instance = project.ld_get("temporal/entities/urn:pump:1")["flow"][0]["instanceId"].take();
    let path = format!("temporal/entities/urn:pump:1/attrs/flow/{}", instance.as_str().unwrap());
    project.ld("PATCH", &path, json!({"value": -1, "observedAt": time(20_000)}), 204);
    let (earlier, rows) = (earlier.as_str().unwrap(), "select count(*), sum(number) from entity_history.pump");
    project.across_restarts(|project| {
        for (condition, count) in [
            ("true".to_owned(), 9000),
            ("id = 'urn:pump:2'".to_owned(), 1286),
            (format!("id in ('urn:pump:1', 'urn:pump:2') and observed_at <= '{}'", time(9)), 3),
            (format!("observed_at > '{}'", time(8997)), 3),
            (format!("modified_at > '{earlier}'"), 2),
            (format!("modified_at <= '{earlier}'"), 8998),
        ] {
            let narrowed = project.sql(&format!("{rows} where {condition}"));
            assert_eq!(narrowed, project.sql(&format!("{rows} where ({condition}) or random() < 0")), "{condition}");
            assert_eq!(narrowed[0][0], count, "{condition}");
        }
    });
}

#[test]
fn a_checkpoint_that_is_damaged_or_of_other_data_is_not_believed() {
    let [mut project, mut other] = [1, 2].map(|flow| {
        let mut project = Project::serving(&[]);
        project.upsert(&[pump(1, flow, 0)]);
        project.stop();
        project
    });
    let checkpoint = |project: &Project| files_under(&project.path(".weir/entities"), ".jsonl").remove(0);
    std::fs::copy(checkpoint(&project), checkpoint(&other)).unwrap();
    flip_bit(&checkpoint(&project), |bytes| bytes.windows(9).position(|it| it == b"\"value\":1").unwrap() + 8);
    for (project, flow) in [(&mut project, 1), (&mut other, 2)] {
        project.start();
        assert_eq!(project.ld_get("entities/urn:pump:1")["flow"]["value"], flow);
    }
}

#[test]
fn what_was_acknowledged_survives_a_kill_under_load() {
    let mut project = Project::serving(&[]);
    let acknowledged: [AtomicUsize; 8] = Default::default();
    let template = project.request("POST", &format!("{LD}/entityOperations/upsert?options=update"));
    std::thread::scope(|scope| {
        for (number, count) in acknowledged.iter().enumerate() {
            let template = template.try_clone().unwrap();
            let send = move |flow| template.try_clone().unwrap().json(&[pump(number, flow, 0)]).send();
            scope.spawn(move || {
                while send(count.load(Ordering::SeqCst) + 1).is_ok_and(|reply| reply.status().is_success()) {
                    count.fetch_add(1, Ordering::SeqCst);
                }
            });
        }
        eventually("writes", || acknowledged.iter().all(|count| count.load(Ordering::SeqCst) > 30).then_some(()));
        project.kill();
    });
    project.start();
    for (number, count) in acknowledged.into_iter().map(AtomicUsize::into_inner).enumerate() {
        let shown = project.ld_get(&format!("entities/urn:pump:{number}"))["flow"]["value"].as_u64().unwrap() as usize;
        assert!([count, count + 1].contains(&shown), "{shown} after {count}");
        assert_eq!(project.count(&format!("entity_history.pump where id = 'urn:pump:{number}'")), shown as u64);
    }
}

#[test]
fn sql_joins_entities_on_their_relationships() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    project.upsert(&[
        json!({"id": "urn:room:1", "type": "https://example.org/terms#Room", "name": "Hall", "heated": true}),
        json!({"id": "urn:device:1", "type": "Device", "room": {"object": "urn:room:1"}, "since": time(0), "tag": 7}),
        json!({"id": "urn:device:2", "type": "Device", "tag": "seven"}),
    ]);
    project.push("readings", &[reading("urn:device:1", 0, 21.5)]);
    let joined = r#"select r.name, r.heated, d.tag, extract(year from d.since), value from readings
        join entities."Device" d on d.id = device join entities."Room" r on r.id = d.room"#;
    assert_eq!(project.sql(joined), json!([["Hall", true, "7", 2026, 21.5]]));
}

#[test]
fn extreme_values_are_stored_or_refused_and_never_stop_a_start() {
    let mut project = Project::serving(&[]);
    let at = |time: &str| json!({"type": "Property", "value": "", "observedAt": time});
    let long = json!({"type": "Property", "value": "x".repeat(9 << 20)});
    let entity = json!({"id": "urn:a", "type": "T", "first": at("0001-01-01T00:00:00Z"), "last": at("9999-12-31T23:59:59.999999Z"), "long": long});
    project.ld("POST", "entities", entity.clone(), 201);
    let nested = format!("{}1{}", "[".repeat(124), "]".repeat(124));
    project.write(
        ".deep.yaml",
        format!("kind: Entities\nname: deep\nentities: [{{id: 'urn:b', type: T, v: {nested}}}]\n"),
    );
    project.run(&["apply", ".deep.yaml"]).says("a value cannot be stored");
    project.across_restarts(|project| {
        assert!(project.ld_get("entities?type=T") == json!([entity]));
        let early = project.ld_get("temporal/entities/urn:a?timerel=before&timeAt=0002-01-01T00:00:00Z");
        assert_eq!(early["first"][0]["observedAt"], entity["first"]["observedAt"]);
    });
}
