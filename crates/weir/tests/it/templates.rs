//! Every built-in template on the real binary, and a tenant's own.

use serde_json::{Value, json};

use crate::pipelines::{Change, converges};
use crate::support::*;

fn using(template: &str, name: &str, parameters: &str) -> String {
    format!("kind: Pipeline\nname: {name}\ntemplate: {template}\nparameters: {{{parameters}}}\n")
}

/// The plant's contracts, and these further files.
fn files(more: &[String]) -> Vec<String> {
    let (device, at) = (
        "{name: device, logicalType: string, primaryKey: true}",
        "{name: at, logicalType: timestamp, primaryKey: true}",
    );
    let series = |name, third| contract(name, "1.0.0", "time: at, series: [device]", &[device, at, third]);
    let machines = ["{name: id, logicalType: string, primaryKey: true}", "{name: line, logicalType: string}"];
    let contracts = [
        series("readings", "{name: value, logicalType: number}"),
        series("events", "{name: kind, logicalType: string}"),
        contract("machines", "1.0.0", "mode: upsert", &machines),
    ];
    [&contracts, more].concat()
}

fn measured() -> Vec<Change> {
    let of_a = [(0, 1.0), (10, 1.5), (20, 2.5), (30, 9.0), (40, 8.0), (50, 9.5), (100, 9.0)];
    let of_a = of_a.map(|(second, value)| reading("a", second, value));
    let of_b = [reading("b", 0, 5), reading("b", 70, Value::Null), reading("b", 84_600, 7)];
    of_a.into_iter().chain(of_b).map(|record| Change::Push("readings", record)).collect()
}

/// Waits for the rows, sorted, in which `@time` stands for that column's seconds since the first reading.
#[track_caller]
fn assert_rows(project: &Project, stream: &str, columns: &str, expected: Value) {
    let seconds = |column: &str| match column.strip_prefix('@') {
        Some(name) => format!("to_unixtime({name}) - to_unixtime('{}')", time(0)),
        None => column.to_owned(),
    };
    let columns = columns.split(' ').map(seconds).collect::<Vec<_>>().join(", ");
    let query = format!("select {columns} from {stream} order by {columns}");
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(30);
    eventually(stream, || (project.sql(&query) == expected || std::time::Instant::now() > deadline).then_some(()));
    assert_eq!(project.sql(&query), expected, "{stream}");
}

#[test]
fn records_are_filtered_and_decorated() {
    let series = "input: readings, time: at, by: device, column: value";
    let pipelines = [
        using("range_filter", "inside", "input: readings, column: value, min: 2.5, max: 8"),
        using("range_filter", "outside", "input: readings, column: value, max: 8, keep: outside"),
        using("decorate", "placed", "input: inside, key: device, master: machines, master_key: id, columns: line"),
        using("deadband", "moved", &format!("{series}, width: 1")),
        using("events_over_limit", "bursts", &format!("{series}, limit: 7, count: 3, within: 20s")),
    ];
    let changes = [measured(), vec![Change::Push("machines", json!({"id": "a", "line": "north"}))]].concat();
    converges(&files(&pipelines), &changes, |project| {
        assert_rows(project, "inside", "value", json!([[2.5], [5.0], [7.0], [8.0]]));
        assert_rows(project, "outside", "@at", json!([[30], [50], [100]]));
        assert_rows(project, "placed", "value line", json!([[2.5, "north"], [5.0, null], [7.0, null], [8.0, "north"]]));
        assert_rows(project, "moved", "value", json!([[1.0], [2.5], [5.0], [7.0], [9.0]]));
        assert_rows(project, "bursts", "device @at events_over_limit", json!([["a", 50, 3]]));
    });
}

#[test]
fn records_are_summed_up_by_time() {
    let input = "input: readings, time: at";
    let pipelines = [
        using("rollup", "minutes", &format!("{input}, by: [device], columns: [value], every: 1m")),
        using("rollup", "whole", &format!("{input}, columns: value, every: 1d")),
        using("statistics", "days", &format!("{input}, by: device, column: value, timezone: Europe/Berlin")),
    ];
    converges(&files(&pipelines), &measured(), |project| {
        let minutes = json!([
            ["a", 0, 6, 5.25, 1.0, 9.5, 31.5],
            ["a", 60, 1, 9.0, 9.0, 9.0, 9.0],
            ["b", 0, 1, 5.0, 5.0, 5.0, 5.0],
            ["b", 60, 1, null, null, null, null],
            ["b", 84_600, 1, 7.0, 7.0, 7.0, 7.0],
        ]);
        assert_rows(
            project,
            "minutes",
            "device @window_start records value_mean value_min value_max value_sum",
            minutes,
        );
        assert_rows(project, "whole", "@window_start records value_sum", json!([[0, 10, 52.5]]));
        let days = json!([
            ["a", -3600, 7, 5.79, 3.9, 1.0, 9.5],
            ["b", -3600, 1, 5.0, null, 5.0, 5.0],
            ["b", 82_800, 1, 7.0, null, 7.0, 7.0],
        ]);
        assert_rows(project, "days", "device @frame_start count round(mean,2) round(stddev,1) min max", days);
    });
}

#[test]
fn events_are_paired_or_found_wanting() {
    let pair = "first: events, first_where: kind = 'in', then_where: kind = 'out', time: at, by: device, within: 30s";
    let cycle = "start: events, start_where: kind = 'in', end_where: kind = 'out', time: at, by: device, within: 1m";
    let pipelines = [
        using("sequence", "followed", pair),
        using("absence", "unanswered", &format!("{pair}, quiet: 200ms")),
        using("cycle_time", "cycles", cycle),
    ];
    let event = |device, second, kind| json!({"device": device, "at": time(second), "kind": kind});
    let of_a = [(0, "in"), (20, "out"), (25, "out"), (100, "in"), (110, "in"), (140, "out"), (300, "in"), (400, "out")];
    // The last is still waiting, as its time is not up.
    let others = [event("b", 10, "in"), event("c", 50 * 365 * 86_400, "in")];
    let events = of_a.map(|(second, kind)| event("a", second, kind)).into_iter().chain(others);
    converges(&files(&pipelines), &events.map(|it| Change::Push("events", it)).collect::<Vec<_>>(), |project| {
        assert_rows(project, "followed", "device @first_at @then_at", json!([["a", 0, 20], ["a", 110, 140]]));
        let unanswered = json!([["a", 100, 130], ["a", 300, 330], ["b", 10, 40]]);
        assert_rows(project, "unanswered", "device @first_at @due_at", unanswered);
        assert_eq!(project.count("unanswered_waiting"), 4);
        assert_rows(project, "cycles", "@started_at @ended_at seconds", json!([[0, 20, 20.0], [110, 140, 30.0]]));
    });
}

const LABELLED: &str = "kind: Template
name: labelled
description: Gives each record a label, and counts them.
tags: [ours]
parameters:
  input: {type: stream}
  label: {type: text}
pipelines:
  - {name: '${name}_each', sql: 'select *, ${label} as label from ${input}'}
  - {name: '${name}', sql: 'select label, count(*) as n from ${name}_each group by 1'}
";

#[test]
fn a_tenants_own_template_makes_a_system_that_follows_it() {
    let label = "it's ${input}'; -- \"x\": #";
    let usage = using("labelled", "counted", &format!("input: readings, label: {}", json!(label)));
    let mut project = Project::with_pipelines(&files(&[LABELLED.to_owned(), usage]));
    project.change(&measured());
    assert_rows(&project, "counted", "label n", json!([[label, 10]]));

    project.write("f3.yaml", LABELLED.replace("count(*)", "count(value)"));
    project.run(&["apply", "f3.yaml"]).expect(0).says("template labelled: updated");
    project.kill();
    project.start();
    assert_rows(&project, "counted", "n", json!([[9]]));
    assert_eq!(answer(project.request("GET", "/api/v1/templates?q=OURS")).1[0]["file"], "f3.yaml");

    project.run(&["tenant", "create", "other"]).expect(0);
    let elsewhere = project.request("GET", "/api/v1/templates?q=ours").header("weir-tenant", "other");
    assert_eq!(answer(elsewhere), (200, json!([])));

    project.write("twin.yaml", "kind: Pipeline\nname: counted_each\noutput: {stream: readings}");
    project.run(&["apply", "twin.yaml"]).expect(1).says("f4.yaml makes `counted_each` too");
    project.run(&["templates", "--delete", "labelled"]).expect(1).says("f4.yaml");
    project.run(&["templates", "--delete", "rollup"]).expect(2).says("is built in");
    project.run(&["pipelines", "delete", "counted"]).expect(0).says("counted_each");
    project.run(&["templates", "--delete", "labelled"]).expect(0);
    project.run(&["templates", "ours"]).expect(2).says("no template has the words");
}

#[test]
fn a_template_is_found_and_its_example_is_put_right_by_the_errors() {
    let project = Project::with_pipelines(&files(&[]));
    project.run(&["templates", "downsample"]).expect(0).says("rollup  Gives the number of records");
    let mut file = project.run(&["templates", "rollup"]).expect(0).says("(duration) The length of a window.").out;
    for (wrong, right, error) in [
        ("observed_at", "at", "parameter `time`: `readings` has no column `observed_at`"),
        ("device_id", "devise", "parameter `by`: `readings` has no column `device_id`"),
        ("devise", "device", "did you mean `device`?"),
    ] {
        project.write("rollup.yaml", &file);
        project.run(&["apply", "."]).expect(1).says("rollup.yaml").says(error);
        file = file.replace(wrong, right);
    }
    for (right, wrong, error) in [
        ("input: readings", "input: reading", "parameter `input`: there is no stream `reading`"),
        ("template: rollup", "template: rolup", "did you mean `rollup`?"),
        ("name: my_rollup", "name: my_rollup\noutput: {accumulate: true}", "`accumulate` is for"),
    ] {
        project.write("rollup.yaml", file.replace(right, wrong));
        project.run(&["apply", "."]).expect(1).says(error);
    }
    project.write("rollup.yaml", file);
    project.run(&["apply", "."]).expect(0).says("pipeline my_rollup: created");
}

fn connector(name: &str, kind: &str, settings: &str) -> String {
    format!("kind: Connector\nname: {name}\ntype: {kind}\nsettings: {{{settings}}}\n")
}

#[test]
fn records_are_decorated_by_a_service() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("url: 'http://{}/{{key}}'", listener.local_addr().unwrap());
    let only_a = axum::routing::get(|| async { axum::Json(json!({"address": {"city": "Ulm"}})) });
    runtime.spawn(axum::serve(listener, axum::Router::new().route("/a", only_a)).into_future());

    let parameters = "input: readings, key: device, connector: register, fields: {city: /address/city}";
    let more = [connector("register", "http", &url), using("decorate_from_http", "located", parameters)];
    converges(&files(&more), &measured(), |project| {
        let counted = "(select device, city, count(*) as n from located group by 1, 2)";
        assert_rows(project, counted, "device city n", json!([["a", "Ulm", 7], ["b", null, 3]]));
        assert_rows(project, "located_answers", "device _status", json!([["a", "found"], ["b", "missing"]]));
    });
}

#[test]
fn a_stream_is_exported_to_the_right_kind_of_connector() {
    let export = |template| using(template, "copied", "input: readings, connector: lake");
    let more = [connector("lake", "parquet", "folder: lake, every: 100ms"), export("export_parquet")];
    converges(&files(&more), &measured(), |project| {
        eventually("the files", || {
            let exported = project.run(&["profile", "lake/copied/*.parquet", "--format", "json"]);
            (exported.status == 0 && exported.json()["rows"] == 10).then_some(())
        });
        project.write("wrong.yaml", export("export_postgres"));
        project.run(&["apply", "wrong.yaml"]).expect(1).says("`lake` is of type parquet, not postgres");
    });
}
