//! Roles, tenants and bad input.

use super::*;

#[test]
fn each_role_does_its_part_in_its_own_tenant() {
    let project = Project::serving(&[]);
    project.upsert(&[pump(1, 1, 0)]);
    assert_eq!(
        project.call("GET", &format!("{LD}/types"), &[("ngsild-tenant", "north")], Value::Null).1["title"],
        "NonexistentTenant"
    );
    assert_eq!(project.call("GET", "/v2/entities", &[("fiware-service", "north")], Value::Null), (200, json!([])));
    assert_eq!(project.call("POST", &format!("{LD}/entities"), &[("ngsild-tenant", "North")], pump(2, 1, 0)).0, 201);

    let tokens = ["producer", "viewer", "editor"].map(|role| project.token_as("north", role));
    let statuses = |method: &str, path: &str, tenant: &str, body: Value| {
        let send = |token: &str| project.request_as(token, method, path).header("ngsild-tenant", tenant).json(&body);
        ["", &tokens[0], &tokens[1], &tokens[2]].map(|token| answer(send(token)).0)
    };
    let (entity, none) = (|number: u8| format!("{LD}/entities/urn:pump:{number}"), || Value::Null);
    assert_eq!(statuses("GET", &entity(2), "", none()), [401, 403, 200, 200]);
    assert_eq!(statuses("GET", &entity(1), "", none()), [401, 403, 404, 404]);
    assert_eq!(statuses("GET", &entity(1), "default", none()), [401, 403, 403, 403]);
    assert_eq!(statuses("POST", &format!("{LD}/entities"), "new", pump(3, 1, 0)), [401, 403, 403, 403]);
    assert_eq!(statuses("PATCH", &entity(2), "", pump(2, 5, 1)), [401, 204, 403, 204]);
    assert_eq!(statuses("GET", &format!("{LD}/subscriptions"), "", none()), [401, 403, 403, 200]);
    assert_eq!(
        statuses("POST", "/v2/op/update", "", json!({"actionType": "delete", "entities": [{"id": "urn:pump:2"}]})),
        [401, 403, 403, 204]
    );
    assert_eq!(
        answer(project.request_as("", "GET", "/v2/entities").header("x-auth-token", &tokens[1])),
        (200, json!([]))
    );

    // Subscriptions hold their receivers' credentials.
    project.ld("POST", "subscriptions", subscription("s", &Receiver::new().url("/")), 201);
    project.run(&["sql", "select * from system.ngsi_documents"]).expect(2);
}

#[test]
fn bad_input_is_refused_with_a_reason_and_changes_nothing() {
    let project = Project::serving(&[]);
    project.upsert(&[pump(1, 1, 0)]);
    let with = |attribute: Value| json!({"id": "urn:pump:1", "type": "Pump", "good": 1, "flow": attribute});
    let deep = (0..40).fold(json!(1), |inner, _| json!([inner]));
    let cases = [
        (with(json!({"type": "Property"})), "has no `value`"),
        (with(json!({"type": "Number", "value": 1})), "not one of NGSI-LD's"),
        (with(json!({"value": 1, "observedAt": "yesterday"})), "`observedAt` must be a time"),
        (with(json!({"type": "Relationship", "object": "no uri"})), "a URI"),
        (with(json!({"type": "GeoProperty", "value": {"type": "Point", "coordinates": [0, 91]}})), "GeoJSON"),
        (with(json!([{"value": 1}, {"value": 2}])), "same datasetId"),
        (with(json!({"value": 1, "observedAt": "+10000-01-01T00:00:00Z"})), "`observedAt` must be a time"),
        (with(Value::Null), "not null"),
        (with(deep), "more than 32 levels"),
        (json!({"id": "urn:pump:2", "flow": 1}), "another id"),
    ];
    for (body, reason) in cases {
        let problem = project.ld("POST", "entities/urn:pump:1/attrs", body, 400);
        assert!(problem["detail"].as_str().unwrap().contains(reason), "{problem}");
    }
    project.ld("POST", "entities/urn:pump:1/attrs", (0..2000).map(|number| (format!("a{number}"), 1)).collect(), 413);
    project.ld("DELETE", "entities?type=Pump&qq=flow>5", Value::Null, 400);
    assert_eq!(project.ld("POST", "csourceSubscriptions", json!({}), 422)["title"], "OperationNotSupported");
    let as_form = project.request("POST", &format!("{LD}/entities")).header("content-type", "text/plain");
    assert_eq!(answer(as_form.body(pump(2, 1, 0).to_string())).0, 415);
    assert_eq!(project.count("system.entity_changes"), 1);

    let report = project.ld("POST", "entityOperations/create", json!([pump(1, 1, 0), 7, pump(2, 1, 0)]), 207);
    assert_eq!((&report["success"], report["errors"].as_array().unwrap().len()), (&json!(["urn:pump:2"]), 2));
}
