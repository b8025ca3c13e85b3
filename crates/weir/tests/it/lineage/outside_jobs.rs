//! OpenLineage, in and out.

use super::graph::affected;
use super::*;

/// Each dataset is `NAMESPACE NAME`.
fn event(job: &str, run: &str, second: u32, inputs: &[&str], outputs: &[&str]) -> Value {
    let named = |it: &&str| it.split_once(' ').map(|(namespace, name)| json!({"namespace": namespace, "name": name}));
    let [inputs, outputs] = [inputs, outputs].map(|all| Value::from_iter(all.iter().filter_map(named)));
    json!({
        "eventType": "COMPLETE", "eventTime": time(second), "run": {"runId": run},
        "job": {"namespace": "dbt", "name": job}, "inputs": inputs, "outputs": outputs,
    })
}

fn report(project: &Project, event: &Value) -> (u16, Value) {
    answer(project.request("POST", "/api/v1/lineage").json(event))
}

#[test]
fn a_job_joins_the_graph_as_its_latest_run_has_it() {
    let mut project = Project::with_pipelines(&plant());
    let mut daily = event("daily", "1", 1, &[], &["pg daily"]);
    let from_mean = json!({"inputFields": [{"namespace": "weir", "name": "rooms", "field": "mean"}]});
    daily["outputs"][0]["facets"] = json!({"columnLineage": {"fields": {"peak": from_mean}}});
    daily["job"]["facets"] = json!({"ownership": {"owners": [{"name": "finance"}]}});
    for event in [
        event("daily", "1", 0, &["weir://default rooms"], &[]),
        daily,
        event("daily", "2", 2, &[], &[]),
        event("daily", "0", 0, &["pg stale"], &["pg daily"]),
        event("chart", "3", 0, &["pg before"], &[]),
        event("chart", "4", 1, &["pg daily"], &[]),
        json!({"eventTime": time(0), "dataset": {"namespace": "pg", "name": "alone"}}),
    ] {
        assert_eq!(report(&project, &event), (200, json!({"warnings": []})), "{event}");
    }
    project.across_restarts(|project| {
        assert_eq!(affected(project, "rooms.mean")[0], "job dbt/daily");
        assert_eq!(affected(project, "rooms.mean")[2..], ["outside pg/daily(peak)", "alert rooms", "job dbt/chart"]);
        assert_eq!(affected(project, "rooms.n"), ["pipeline rooms", "alert rooms"]);
        let outside = project.sql("select dataset, owner from system.purity where kind = 'outside'");
        assert_eq!(outside, json!([["pg/daily", "finance"]]));
    });
    project.run(&["lineage", "--forget", "dbt/daily"]).expect(0);
    project.run(&["lineage", "--forget", "dbt/chard"]).expect(2).says("did you mean `dbt/chart`");
    project.across_restarts(|project| {
        assert_eq!(
            project.sql("select through from system.lineage where source_kind = 'outside' or through like 'dbt%'"),
            json!([[null]])
        )
    });
}

#[test]
fn a_cycle_is_warned_of_and_what_cannot_be_understood_is_refused() {
    let project = Project::with_pipelines(&plant());
    assert_eq!(report(&project, &event("merge", "1", 0, &["pg t", "weir rooms"], &["pg t"])).1["warnings"], json!([]));
    let warning = "a cycle: devices, pg/t, rooms, scaled are made from each other, through dbt/back, dbt/merge";
    assert_eq!(
        report(&project, &event("back", "2", 0, &["pg t"], &["weir devices"])),
        (200, json!({"warnings": [warning]}))
    );
    project.run(&["lineage"]).expect(0).says(warning);
    assert!(affected(&project, "rooms").contains(&"stream scaled".to_owned()));
    assert_eq!(project.sql("select downstream from system.purity where dataset = 'rooms'"), json!([[3]]));

    let many: Vec<_> = (0..101).map(|number| format!("pg t{number}")).collect();
    let (many, mut untimed): (Vec<_>, _) = (many.iter().map(String::as_str).collect(), event("x", "1", 0, &[], &[]));
    untimed["eventTime"] = "noon".into();
    for (event, status, why) in [
        (event("x", "1", 0, &["weir roms"], &[]), 400, "did you mean `rooms`"),
        (event("", "1", 0, &[], &[]), 400, "1 to 1000 bytes"),
        (event("x", "1", 0, &many, &many), 413, "more than 10,000 pairs"),
        (untimed, 400, "`noon` is not a time"),
        (json!({"eventTime": time(0)}), 400, "no `job`"),
        (json!({"eventTime": time(0), "job": {"name": "x"}}), 400, "namespace"),
    ] {
        let (found, problem) = report(&project, &event);
        assert!(found == status && problem.to_string().contains(why), "{found} {problem}");
    }
    assert_eq!(project.count("system.jobs"), 2);

    let token = |role: &str| {
        project.run(&["token", "create", "--tenant", "default", "--role", role]).expect(0).out.trim().to_owned()
    };
    let status = |token: &str, method| {
        answer(project.request_as(token, method, "/api/v1/lineage").json(&event("y", "1", 0, &[], &[]))).0
    };
    let statuses =
        [token("producer"), token("viewer")].map(|token| ["POST", "GET"].map(|method| status(&token, method)));
    assert_eq!(statuses, [[200, 403], [403, 200]]);
    project.run(&["tenant", "create", "north"]).expect(0);
    assert_eq!(project.shown(&["lineage", "--tenant", "north"])["flows"], json!([]));
}

#[test]
fn another_catalog_is_sent_the_pipelines_down_to_their_columns() {
    let (project, other) = (Project::with_pipelines(&plant()), Project::serving(&[]));
    other.run(&["tenant", "create", "north"]).expect(0);
    let token = other.run(&["token", "create", "--tenant", "north", "--role", "producer"]).expect(0).out;
    let mut send = project.command(&["lineage", "--send", &format!("{}/api/v1/lineage", other.url)]);
    run(send.env("no_proxy", "127.0.0.1"), b"").expect(2).says("401");
    run(send.env("OPENLINEAGE_API_KEY", token.trim()), b"").expect(0).says("Sent 2 events");

    let links = "select replace(source, 'weir://default/', ''), source_column, target_column, is_copy \
                 from system.column_lineage where source_column is not null order by 1, 2, 3";
    let received =
        answer(other.request("POST", "/api/v1/sql").header("weir-tenant", "north").json(&json!({"query": links}))).1;
    assert_eq!(received, project.shown(&["sql", links]));
    assert_eq!(
        (received.as_array().unwrap().len(), project.run(&["lineage", "--openlineage"]).out.lines().count()),
        (12, 2)
    );
}
