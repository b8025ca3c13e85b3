//! Streams exported to a real PostgreSQL, and to Parquet files that DuckDB and PyArrow read.

use serde_json::{Value, json};
use url::Url;

use crate::postgres::{database, psql};
use crate::python;
use crate::support::*;

fn things(version: &str, more: &[&str]) -> String {
    let properties = ["{name: id, logicalType: string, primaryKey: true}", "{name: level, logicalType: integer}"];
    contract("things", version, "mode: upsert, partitions: 4", &[&properties, more].concat())
}

fn exporting(contract: &str, stream: &str, url: &Url, settings: &str) -> Project {
    let mut project = Project::new();
    project.write("c0.odcs.yaml", contract);
    let server = format!("host: localhost, port: {}, database: {}", url.port().unwrap(), &url.path()[1..]);
    project.connector(
        "db",
        "postgres",
        &format!("{server}, user: {}, password: {{secret: DB}}, {settings}", url.username()),
    );
    project.follower("copy", &format!("stream: {stream}, sinks: [db]"));
    project.start_granting(&[("DB", url.password().unwrap())], &[]);
    project
}

fn rows(url: &Url, query: &str) -> Value {
    let name = &url.path()[1..];
    serde_json::from_str(&psql(&format!(
        "\\connect {name}\nset timezone = 'UTC';\nselect json_agg(t) from ({query}) as t"
    )))
    .unwrap()
}

fn await_delivery(project: &Project, name: &str) -> Value {
    project.connector_when(name, |it| it["lag"] == 0)
}

#[test]
fn a_table_mirrors_upserts_and_deletes_of_every_type_under_odd_names() {
    let more = [
        "{name: 'x\"; --', logicalType: number}",
        "{name: exact, logicalType: number, physicalType: 'decimal(30,10)'}",
        "{name: at, logicalType: timestamp}",
        "{name: day, logicalType: date}",
        "{name: raw, physicalType: bytea}",
        "{name: grid, logicalType: array, items: {logicalType: integer}}",
        "{name: place, logicalType: object, properties: [{name: city, logicalType: string}]}",
        "{name: doc, logicalType: object}",
    ];
    let url = database("mirror", "create schema \"Odd.One\";");
    let project =
        exporting(&things("1.0.0", &more), "things", &url, "tls: unverified, schema: Odd.One, table: 'a \"b\"'");
    let full = json!({"id": "a'\\", "level": 9_007_199_254_740_993_i64, "x\"; --": "NaN", "exact": "12345678901234567890.0123456789",
        "at": "2026-01-02T03:04:05.678+00:00", "day": "2026-01-02", "raw": "/wA=", "grid": [1, null], "place": {"city": "Ås"}, "doc": {"k": [1]}});
    project.push("things", &[json!({"id": "a'\\"}), json!({"id": "b"}), json!({"id": "c"})]);
    await_delivery(&project, "db");
    project.push(
        "things",
        &[
            full.clone(),
            json!({"id": "b", "_op": "delete"}),
            json!({"id": "c", "_op": "delete"}),
            json!({"id": "c", "level": 2}),
        ],
    );
    await_delivery(&project, "db");
    let columns = r#"id, level, "x""; --", exact::text, at, day, encode(raw, 'base64') as raw, grid, place, doc"#;
    let stored = rows(&url, &format!(r#"select {columns} from "Odd.One"."a ""b""" order by id"#));
    assert_eq!((&stored[0], &stored[1]["level"], &stored[2]), (&full, &json!(2), &Value::Null));

    project.apply(&things("1.1.0", &[&more[..], &["{name: added, logicalType: boolean}"]].concat())).expect(0);
    project.push("things", &[json!({"id": "d", "added": true})]);
    await_delivery(&project, "db");
    assert_eq!(rows(&url, r#"select id from "Odd.One"."a ""b""" where added"#), json!([{"id": "d"}]));
}

#[test]
fn a_row_that_the_table_refuses_is_set_aside_and_the_rest_get_in() {
    let url = database("picky", "create table things (id text primary key, level int check (level < 100));");
    let project = exporting(&things("1.0.0", &[]), "things", &url, "tls: none");
    let records: Vec<_> = (0..50).map(|level| json!({"id": format!("t{level}"), "level": level})).collect();
    project.push(
        "things",
        &[&records[..20], &[json!({"id": "big", "level": 100}), json!({"id": "nul\0"})], &records[20..]].concat(),
    );
    assert_eq!(await_delivery(&project, "db")["refused"], 2);
    assert_eq!(rows(&url, "select count(*) from things"), json!([{"count": 50}]));
}

#[test]
fn a_stream_with_no_key_keeps_equal_rows_apart() {
    let (url, events) =
        (database("keyless", ""), contract("events", "1.0.0", "", &["{name: what, logicalType: string}"]));
    let project = exporting(&events, "events", &url, "tls: none");
    project.push("events", &["a", "a", "b"].map(|what| json!({"what": what})));
    await_delivery(&project, "db");
    project.run(&["retract", "events", "--where", "what = 'b'", "--reason", "wrong"]).expect(0);
    await_delivery(&project, "db");
    assert_eq!(rows(&url, "select what from events"), json!([{"what": "a"}, {"what": "a"}]));
}

#[test]
fn a_database_with_an_unknown_certificate_gets_nothing_by_default() {
    let project = exporting(&things("1.0.0", &[]), "things", &database("unknown", ""), "");
    project.push("things", &[json!({"id": "a"})]);
    let error = project.connector_when("db", |it| it["state"] == "failing")["last_error"].to_string();
    assert!(error.contains("certificate"), "{error}");
}

#[test]
fn parquet_files_hold_each_change_once_across_kills() {
    const READ: &str = r#"
import duckdb, json, os, sys, pyarrow.dataset, glob
files = f"{sys.argv[1]}/*.parquet"
current = f"from (from '{files}' qualify row_number() over (partition by id order by _offset desc) = 1) where _op in ('insert', 'update')"
changes = pyarrow.dataset.dataset(glob.glob(files)).to_table().num_rows
print(json.dumps([changes, duckdb.sql(f"select count(*), sum(level) {current}").fetchall()]), flush=True)
os._exit(0)
"#;
    let mut project = Project::serving(&[&things("1.0.0", &[])]);
    let round = |level: u32| (level..2000).map(|id| json!({"id": id.to_string(), "level": level})).collect::<Vec<_>>();
    project.push("things", &round(0));
    project.connector("files", "parquet", "folder: out, every: 1ms");
    project.follower("copy", "stream: things, sinks: [files]");
    project.run(&["apply", "."]).expect(0);
    for level in 1..=8 {
        project.push("things", &round(level));
        std::thread::sleep(std::time::Duration::from_millis(u64::from(level) * 4));
        project.kill();
        project.start();
    }
    project.push("things", &[json!({"id": "1999", "_op": "delete"})]);
    await_delivery(&project, "files");
    let expected = json!([project.count("history.things"), project.sql("select count(*), sum(level) from things")]);
    assert_eq!(python(READ, &[project.path("out/copy").to_str().unwrap()]), expected);
}
