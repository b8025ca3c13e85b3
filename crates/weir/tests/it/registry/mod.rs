//! The schema registry's API.

mod compatibility;
mod contracts;

use serde_json::{Value, json};

use crate::support::*;

fn call(project: &Project, request: &str, body: Value) -> (u16, Value) {
    let (method, path) = request.split_once(' ').unwrap();
    answer(project.request(method, &format!("/registry{path}")).json(&body))
}

#[track_caller]
fn ok(project: &Project, request: &str, body: Value) -> Value {
    let (status, reply) = call(project, request, body);
    assert_eq!(status, 200, "{request}: {reply}");
    reply
}

#[track_caller]
fn get(project: &Project, path: &str) -> Value {
    ok(project, &format!("GET {path}"), json!({}))
}

fn error_code(project: &Project, request: &str, body: Value) -> Value {
    call(project, request, body).1["error_code"].clone()
}

fn record(fields: Value) -> Value {
    json!({"type": "record", "name": "Pallet", "fields": fields})
}

fn avro(schema: Value) -> Value {
    json!({"schema": schema.to_string()})
}

fn pallet(more: &[Value]) -> Value {
    avro(record([&[json!({"name": "id", "type": "int"})], more].concat().into()))
}

#[test]
fn subjects_versions_and_ids_last_and_no_id_is_used_twice() {
    let mut project = Project::serving(&[]);
    let wider = pallet(&[json!({"name": "kg", "type": "double", "default": 0})]);
    let register = |project: &Project, subject: &str, schema: &Value| {
        ok(project, &format!("POST /subjects/{subject}/versions"), schema.clone())["id"].clone()
    };
    assert_eq!([&pallet(&[]), &wider, &pallet(&[])].map(|it| register(&project, "a%2Fb", it)), [1, 2, 1]);
    let spaced = json!({"schema": format!("{:#}", record(json!([{"type": "int", "name": "id"}])))});
    assert_eq!(register(&project, "other", &spaced), 1);
    project.across_restarts(|project| {
        assert_eq!(get(project, "/subjects"), json!(["a/b", "other"]));
        assert_eq!(get(project, "/subjects/a%2Fb/versions"), json!([1, 2]));
        assert_eq!(get(project, "/subjects/a%2Fb/versions/latest")["schema"], wider["schema"]);
        assert_eq!(get(project, "/schemas/ids/2/schema")["name"], "Pallet");
        assert_eq!(get(project, "/schemas/ids/1/subjects"), json!(["a/b", "other"]));
        assert_eq!(ok(project, "POST /subjects/a%2Fb", wider.clone())["version"], 2);
    });

    let refused = [
        ("GET /subjects/none/versions", 40401),
        ("GET /subjects/other/versions/7", 40402),
        ("GET /subjects/other/versions/0", 42202),
        ("GET /schemas/ids/7", 40403),
        ("POST /subjects/other", 40403),
        ("DELETE /subjects/a%2Fb?permanent=true", 40405),
        ("DELETE /subjects/a%2Fb/versions/2?permanent=true", 40407),
        ("GET /config/other", 40408),
        ("PUT /config", 42203),
    ];
    for (request, code) in refused {
        assert_eq!(error_code(&project, request, wider.clone()), code, "{request}");
    }
    assert_eq!(ok(&project, "DELETE /subjects/a%2Fb/versions/latest", json!({})), 2);
    assert_eq!(get(&project, "/subjects/a%2Fb/versions"), json!([1]));
    assert_eq!(get(&project, "/subjects/a%2Fb/versions?deleted=true"), json!([1, 2]));
    assert_eq!(get(&project, "/schemas/ids/2")["schema"], wider["schema"]);
    assert_eq!(ok(&project, "DELETE /subjects/a%2Fb", json!({})), json!([1]));
    assert_eq!(error_code(&project, "DELETE /subjects/a%2Fb", json!({})), 40404);
    assert_eq!(ok(&project, "DELETE /subjects/a%2Fb?permanent=true", json!({})), json!([1, 2]));
    project.kill();
    project.start();
    assert_eq!(error_code(&project, "GET /schemas/ids/2", json!({})), 40403);
    assert_eq!(get(&project, "/subjects?deleted=true"), json!(["other"]));
    assert_eq!(register(&project, "other", &wider), 3);
}

#[test]
fn references_resolve_and_hold_what_they_name() {
    let project = Project::serving(&[]);
    let point = json!({"type": "record", "name": "geo.Point", "fields": [{"name": "x", "type": "double"}]});
    let cases = [
        ("AVRO", "geo.Point", point.to_string(), record(json!([{"name": "at", "type": "geo.Point"}])).to_string()),
        ("PROTOBUF", "p.proto", "message P {}".into(), "import 'p.proto'; message Q { optional P p = 1; }".into()),
        ("JSON", "p.json", json!({"type": "number"}).to_string(), json!({"items": {"$ref": "p.json"}}).to_string()),
    ];
    for (kind, name, inner, outer) in cases {
        let mut outer = json!({"schemaType": kind, "schema": outer});
        assert_eq!(error_code(&project, "POST /subjects/outer/versions", outer.clone()), 42201, "{kind}");
        outer["references"] = json!([{"name": name, "subject": kind, "version": 1}]);
        assert_eq!(error_code(&project, "POST /subjects/outer/versions", outer.clone()), 42201, "{kind}");
        ok(&project, &format!("POST /subjects/{kind}/versions"), json!({"schemaType": kind, "schema": inner}));
        let id = ok(&project, "POST /subjects/outer/versions", outer.clone())["id"].clone();
        assert_eq!(get(&project, &format!("/schemas/ids/{id}")), outer);
        assert_eq!(get(&project, &format!("/subjects/{kind}/versions/1/referencedby")), json!([id]));
        assert_eq!(error_code(&project, &format!("DELETE /subjects/{kind}"), json!({})), 42206);
        ok(&project, "DELETE /subjects/outer", json!({}));
        ok(&project, &format!("DELETE /subjects/{kind}"), json!({}));
        assert_eq!(error_code(&project, &format!("DELETE /subjects/{kind}?permanent=true"), json!({})), 42206);
    }
}

#[test]
fn a_schema_that_cannot_be_used_is_refused_with_the_reason() {
    let project = Project::serving(&[]);
    let faulty = [
        ("AVRO", "{".to_owned(), "not JSON"),
        ("AVRO", record(json!([{"name": "a", "type": "float64"}])).to_string(), "`float64` is not a type"),
        ("AVRO", json!(["int", "int"]).to_string(), "twice"),
        ("AVRO", " ".repeat(2 << 20), "1 MiB"),
        ("AVRO", "[".repeat(100_000), "recursion"),
        ("PROTOBUF", "message A { int32 a = ; }".to_owned(), "line 1"),
        ("PROTOBUF", "import 'c0.odcs.yaml';".to_owned(), "`references`"),
        ("PROTOBUF", format!("option (a) = {}", "{a:".repeat(100_000)), "levels deep"),
        ("JSON", json!({"properties": {"a": {"type": "text"}}}).to_string(), "`type`"),
        ("XML", "<a/>".to_owned(), "PROTOBUF"),
    ];
    for (kind, schema, reason) in faulty {
        let (status, reply) =
            call(&project, "POST /subjects/a/versions", json!({"schemaType": kind, "schema": schema}));
        assert!(status == 422 && reply["message"].as_str().unwrap().contains(reason), "{reason}: {reply}");
    }
    assert_eq!(get(&project, "/subjects"), json!([]));
}

#[test]
fn a_token_is_a_bearer_or_a_password_and_stays_within_its_role_and_tenant() {
    let project = Project::serving(&[&crate::partners::sales("1.0.0", "")]);
    let partner = crate::partners::partner(&project, "till", "sales");
    assert_eq!(answer(project.request_as(&partner, "GET", "/registry/subjects")).0, 403);
    project.run(&["tenant", "create", "acme"]).expect(0);
    let token = |role| project.run(&["token", "create", "--tenant", "acme", "--role", role]).expect(0).out;
    let requests = [("POST", "/subjects/a/versions"), ("GET", "/schemas/ids/1"), ("DELETE", "/subjects/a")];
    for (role, expected) in [("producer", [200, 200, 403]), ("viewer", [403, 200, 403]), ("editor", [200; 3])] {
        let token = token(role);
        let status = |(method, path)| {
            let request = project.request_as("", method, &format!("/registry{path}"));
            answer(request.basic_auth("anyone", Some(token.trim())).json(&pallet(&[]))).0
        };
        assert_eq!(requests.map(status), expected, "{role}");
    }
    assert_eq!(error_code(&project, "GET /schemas/ids/1", json!({})), 40403);
    let wrong = project.request_as("", "GET", "/registry/subjects").basic_auth(&project.token, Some("wrong"));
    assert_eq!(answer(wrong).0, 401);
    let from_a_page = project.request("POST", "/registry/subjects/a/versions").header("origin", "https://a.example");
    assert_eq!(answer(from_a_page.header("content-type", "text/plain").body(pallet(&[]).to_string())).0, 415);
}
