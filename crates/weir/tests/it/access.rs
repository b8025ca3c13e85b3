//! Closed by default: loopback, tokens, tenants apart, and SQL that reads tables and nothing else.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

fn token(project: &Project, tenant: &str, role: &str) -> String {
    project.run(&["token", "create", "--tenant", tenant, "--role", role]).expect(0).out.trim().to_owned()
}

#[test]
fn every_route_but_health_needs_a_token() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    project.run(&["serve", "--help"]).says(" 127.0.0.1:7400]");
    assert_eq!(project.path(".weir/admin.token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let description = answer(project.request("GET", "/api/v1/openapi.json")).1;
    let paths = description["paths"].as_object().unwrap();
    assert!(paths.contains_key("/api/v1/streams/{stream}/records"));
    for (path, methods) in paths {
        for (method, token) in
            methods.as_object().unwrap().keys().flat_map(|method| [(method, ""), (method, "weir_wrong")])
        {
            let (status, body) =
                answer(project.request_as(token, &method.to_uppercase(), &path.replace("{stream}", "readings")));
            let expected = match path.as_str() {
                "/healthz" => 200,
                // Its secret stands in for a token, and a wrong one names nothing.
                "/links/{tenant}/{secret}/{file}" => 404,
                _ => 401,
            };
            assert_eq!(status, expected, "{method} {path}: {body}");
        }
    }
}

#[test]
fn each_role_may_do_only_its_own_work() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    let actions = [
        ("streams/readings/records", reading("a", 0, 1)),
        ("sql", json!({"query": "select 1"})),
        ("streams/readings/records?replace=true&reason=x", reading("a", 0, 1)),
        ("streams/readings/retract", json!({"where": "false", "reason": "x"})),
        ("streams/readings/replay", json!({})),
        ("apply", json!({"resources": []})),
        ("tokens", json!({"role": "admin"})),
    ];
    for (role, allowed) in [("producer", "x......"), ("viewer", ".x....."), ("editor", "xxxxxx."), ("admin", "xxxxxxx")]
    {
        let token = token(&project, "default", role);
        let outcome = |(path, body): &(&str, _)| match answer(
            project.request_as(&token, "POST", &format!("/api/v1/{path}")).json(body),
        ) {
            (200 | 201, _) => 'x',
            (403, _) => '.',
            other => panic!("{role} {path}: {other:?}"),
        };
        assert_eq!(actions.iter().map(outcome).collect::<String>(), allowed, "{role}");
    }
}

#[test]
fn tenants_see_nothing_of_each_other() {
    let mut project = Project::serving(&[&readings("1.0.0", 100), &contract("secret", "1.0.0", "", &["{name: n}"])]);
    project.push("readings", &[reading("a", 0, 1)]);
    project.run(&["tenant", "create", "north"]).expect(0);
    project.run(&["tenant", "create", "../up"]).expect(2);
    project.run(&["apply", "c0.odcs.yaml", "--tenant", "north"]).expect(0);
    let north = token(&project, "north", "editor");
    let as_north = |project: &Project, path: &str, body| {
        answer(project.request_as(&north, "POST", &format!("/api/v1/{path}")).json(&body))
    };
    assert_eq!(counts(&as_north(&project, "streams/readings/records", reading("a", 0, 2)).1), [1, 0, 0]);
    project.across_restarts(|project| {
        assert_eq!(as_north(project, "sql", json!({"query": "select value from readings"})).1, json!([{"value": 2.0}]));
        assert_eq!(as_north(project, "sql", json!({"query": "show tables"})).1, json!([{"name": "readings"}]));
        assert_eq!(as_north(project, "sql", json!({"query": "select * from secret"})).0, 400);
        assert_eq!(
            answer(project.request_as(&north, "GET", "/api/v1/streams").header("Weir-Tenant", "default")).0,
            403
        );
        assert!(!answer(project.request_as(&north, "GET", "/metrics")).1.to_string().contains("default"));
        assert_eq!(project.sql("select value from readings"), json!([[1.0]]));
    });
    assert!(!String::from_utf8_lossy(&std::fs::read(project.path(".weir/catalog.sqlite")).unwrap()).contains(&north));
}

#[test]
fn sql_reads_no_file_and_changes_nothing() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    project.write("own.csv", "a\n1\n");
    let (own, out) = (project.path("own.csv").display().to_string(), project.path("out.csv").display().to_string());
    for query in [
        format!("select * from '{own}'"),
        format!("select * from read_csv('{own}')"),
        format!("create external table t stored as csv location '{own}'"),
        format!("copy readings to '{out}'"),
        format!("explain analyze copy readings to '{out}'"),
        "select 1 as n into t".to_owned(),
        "create view v as select 1".to_owned(),
        "delete from readings".to_owned(),
        "drop table readings".to_owned(),
        "set datafusion.execution.batch_size = 1".to_owned(),
        "select 1; select 2".to_owned(),
    ] {
        let (status, problem) = answer(project.request("POST", "/api/v1/sql").json(&json!({"query": query})));
        assert_eq!((status, &problem["status"]), (400, &json!(400)), "{query}: {problem}");
    }
    assert!(!project.path("out.csv").exists());
}

#[test]
fn a_contract_cannot_read_the_servers_environment() {
    let project = Project::serving(&[]);
    let text = contract("t", "1.0.0", "", &["{name: '${PATH}'}"]);
    let (status, problem) = answer(
        project.request("POST", "/api/v1/apply").json(&json!({"resources": [{"name": "t.yaml", "text": text}]})),
    );
    assert!(status == 422 && problem["detail"].as_str().unwrap().contains("PATH is not set"), "{problem}");
}

#[test]
fn anonymous_requests_get_only_the_role_that_the_operator_chose() {
    let mut project = Project::new();
    project.write("r.odcs.yaml", readings("1.0.0", 100));
    project.start_with(&["serve", ".", "--anonymous", "producer"]);
    assert_eq!(
        answer(project.request_as("", "POST", "/api/v1/streams/readings/records").json(&reading("a", 0, 1))).0,
        200
    );
    assert_eq!(answer(project.request_as("", "GET", "/api/v1/streams")).0, 403);
    assert_eq!(project.sql("select _producer from readings"), json!([["anonymous"]]));
}
