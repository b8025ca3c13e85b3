//! NGSIv2, on the same entities.

use super::*;

impl Project {
    #[track_caller]
    fn v2(&self, service_path: &str, method: &str, path: &str, body: Value, status: u16) -> Value {
        let (got, reply) = self.call(method, &format!("/v2/{path}"), &[("fiware-servicepath", service_path)], body);
        assert_eq!(got, status, "{method} {path}: {reply}");
        reply
    }
}

#[test]
fn each_api_reads_what_the_other_wrote() {
    let project = Project::serving(&[]);
    project.upsert(&[pump(1, 4, 0)]);
    let metadata = |at: &str| json!({"TimeInstant": {"type": "DateTime", "value": at}, "unitCode": {"type": "Text", "value": "MQH"}});
    let flow = json!({"type": "Number", "value": 4, "metadata": metadata("2026-01-01T00:00:00Z")});
    assert_eq!(project.v2("/", "GET", "entities/urn:pump:1/attrs/flow", Value::Null, 200), flow);

    let attributes = json!({
        "flow": {"value": 5, "metadata": metadata("2026-01-01T00:01:00Z")},
        "location": {"type": "geo:point", "value": "52.5, 13.25"},
        "in": {"type": "Relationship", "value": "urn:room:1"},
    });
    project.v2("/", "POST", "entities/urn:pump:1/attrs", attributes, 204);
    let entity = project.ld_get("entities/urn:pump:1");
    assert_eq!(
        entity["location"],
        json!({"type": "GeoProperty", "value": {"type": "Point", "coordinates": [13.25, 52.5]}})
    );
    assert_eq!(entity["in"], json!({"type": "Relationship", "object": "urn:room:1"}));
    let history = project.ld_get("temporal/entities/urn:pump:1?format=temporalValues&attrs=flow");
    assert_eq!(history["flow"]["values"], json!([[4, "2026-01-01T00:00:00Z"], [5, "2026-01-01T00:01:00Z"]]));
    assert_eq!(
        project.v2("/", "GET", "entities/urn:pump:1?options=values&attrs=location,flow", Value::Null, 200),
        json!(["52.5, 13.25", 5])
    );
    let near = [("georel", "near;maxDistance:200"), ("geometry", "point"), ("coords", "52.501,13.25")];
    assert_eq!(project.found("/v2/entities", &near), "pump:1");
}

#[test]
fn service_paths_and_types_tell_apart_entities_that_share_an_id() {
    let mut project = Project::serving(&[]);
    for (path, type_name, number) in
        [("/north/hall", "Room", 1), ("/south", "Room", 2), ("/south", "Zone", 3), ("/", "Room", 4)]
    {
        project.v2(
            path,
            "POST",
            "entities?options=keyValues",
            json!({"id": "R1", "type": type_name, "n": number}),
            201,
        );
    }
    assert_eq!(
        project.v2("/south", "POST", "entities", json!({"id": "R1", "type": "Room"}), 422)["error"],
        "Unprocessable"
    );
    assert_eq!(project.v2("/south", "DELETE", "entities/R1", Value::Null, 409)["error"], "TooManyResults");
    let text = project.request("PUT", "/v2/entities/R1/attrs/n/value?type=Zone").header("fiware-servicepath", "/south");
    assert_eq!(answer(text.header("content-type", "text/plain").body("30")).0, 204);
    project.across_restarts(|project| {
        let numbers =
            |path, query: &str| project.v2(path, "GET", &format!("entities?options=values&{query}"), Value::Null, 200);
        assert_eq!(numbers("/#", "orderBy=!n"), json!([[30], [4], [2], [1]]));
        assert_eq!(numbers("/north/#, /", ""), json!([[1], [4]]));
        assert_eq!(numbers("/north", ""), json!([]));
        assert_eq!(numbers("/south", "q=n>2"), json!([[30]]));
        assert_eq!(
            project.v2("/#", "GET", "types/Room", Value::Null, 200),
            json!({"attrs": {"n": {"types": ["Number"]}}, "count": 3})
        );
    });
}

#[test]
fn a_batch_writes_what_it_can_and_reports_the_rest() {
    let project = Project::serving(&[]);
    let batch = |action: &str, entities: Value, status| {
        project.v2(
            "/",
            "POST",
            "op/update?options=keyValues",
            json!({"actionType": action, "entities": entities}),
            status,
        )
    };
    batch("append", json!([{"id": "a", "n": 1}, {"id": "a", "n": 2}, {"id": "b", "n": 3}]), 204);
    assert_eq!(batch("update", json!([{"id": "a", "n": 4}, {"id": "c", "n": 5}]), 422)["error"], "PartialUpdate");
    assert_eq!(batch("update", json!([{"id": "b", "other": 6}]), 404)["error"], "NotFound");
    batch("append", json!([{"id": "b", "n": 7}, {"id": "b", "bad name": 8}]), 400);
    let query = json!({"entities": [{"idPattern": ".*", "type": "Thing"}], "expression": {"q": "n:3..4"}});
    assert_eq!(project.v2("/", "POST", "op/query?options=values", query, 200), json!([[4], [3]]));
    assert_eq!(project.count("entity_history.thing where id = 'a'"), 3);
}

#[test]
fn notifications_are_of_real_changes_and_keep_values_as_text() {
    let (project, plain, custom) = (Project::serving(&[]), Receiver::new(), Receiver::new());
    let subscribe = |notification: Value, status| {
        let subject = json!({"entities": [{"idPattern": ".*"}], "condition": {"attrs": ["note"]}});
        project.v2("/hall", "POST", "subscriptions", json!({"subject": subject, "notification": notification}), status);
    };
    subscribe(json!({"http": {"url": plain.url("/")}, "attrs": ["note"], "metadata": ["previousValue"]}), 201);
    let template = json!({"url": custom.url("/${id}/${note}"), "method": "PUT", "qs": {"n": "${note}"},
        "headers": {"x-note": "${note}"}, "json": {"text": "is ${note}", "n": "${n}"}});
    subscribe(json!({"httpCustom": template}), 201);
    subscribe(json!({"httpCustom": {"url": "http://${note}/"}}), 400);

    let odd = "a/b&c=\"${n}\"\r\nx: y";
    for (path, note) in [("/hall", "first"), ("/hall", "first"), ("/yard", "elsewhere"), ("/hall", odd)] {
        project.v2(
            path,
            "POST",
            "entities?options=upsert,keyValues",
            json!({"id": "R1", "type": "Room", "note": note, "n": 2}),
            204,
        );
    }
    let second = plain.awaited(2).remove(1);
    let note = json!({"type": "Text", "value": odd, "metadata": {"previousValue": {"type": "Text", "value": "first"}}});
    assert_eq!(second.json()["data"], json!([{"id": "R1", "type": "Room", "note": note}]));
    assert_eq!(second.headers["fiware-servicepath"], "/hall");
    let (second, escaped) = (custom.awaited(2).remove(1), "a%2Fb%26c%3D%22%24%7Bn%7D%22%0D%0Ax:%20y");
    assert_eq!(second.path, format!("/R1/{escaped}?n={escaped}"));
    assert_eq!(second.headers["x-note"], "a/b&c=\"${n}\"  x: y");
    assert_eq!(second.json(), json!({"text": format!("is {odd}"), "n": 2}));
}

#[test]
fn a_command_goes_to_its_provider_and_is_not_stored() {
    let (mut project, agent) = (Project::serving(&[]), Receiver::new());
    let provided = json!({"entities": [{"id": "V1", "type": "Valve"}], "attrs": ["open"]});
    project.v2(
        "/",
        "POST",
        "registrations",
        json!({"dataProvided": provided, "provider": {"http": {"url": agent.url("/v2")}}}),
        201,
    );
    project.v2("/", "POST", "entities", json!({"id": "V1", "type": "Valve"}), 201);
    let command = json!({"open": {"type": "command", "value": 50, "metadata": {}}});
    project.across_restarts(|project| _ = project.v2("/", "PATCH", "entities/V1/attrs", command.clone(), 204));
    let sent = agent.awaited(3).remove(2);
    let entity = json!({"id": "V1", "type": "Valve", "open": command["open"]});
    assert_eq!((&*sent.path, sent.json()), ("/v2/op/update", json!({"actionType": "update", "entities": [entity]})));
    assert_eq!(project.v2("/", "GET", "entities/V1/attrs", Value::Null, 200), json!({}));

    let producer = project.token_as("default", "producer");
    assert_eq!(answer(project.request_as(&producer, "PATCH", "/v2/entities/V1/attrs").json(&command)).0, 403);
    agent.answer(|_| reply(500, ""));
    project.v2("/", "PATCH", "entities/V1/attrs", command, 502);
}
