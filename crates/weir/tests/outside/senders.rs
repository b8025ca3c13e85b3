//! InfluxDB's Python clients, an OpenAPI validator, and a real logger's file.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};

use crate::corpus;
use crate::support::*;

/// The script is given the server's URL and a token, and prints JSON.
fn with_clients(script: &str, project: &Project, token: &str) -> Value {
    let installer = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/python-env");
    let folder = run(Command::new(installer).arg("senders"), b"").expect(0).out;
    let mut python = Command::new(format!("{}/bin/python", folder.trim()));
    run(python.args(["-", &project.url, token]).env("no_proxy", "127.0.0.1"), script.as_bytes()).expect(0).json()
}

#[test]
fn influxdb_s_clients_write_in_both_versions() {
    let text = readings("1.0.0", 100) + "      - {name: note, logicalType: string}\n";
    let project = Project::serving(&[&text]);
    let script = r#"
import json, sys, urllib.parse
import influxdb
from influxdb_client import InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

url, token = sys.argv[1:]
odd, note, start, seen = "a b,c=d", 'say "hi"\\ \nnext', 1767225600, {}
def point(device, second, value):
    return Point("readings").tag("device", device).field("value", value).time(start + second, "s")

with InfluxDBClient(url=url, token=token, org="any", enable_gzip=True) as client:
    seen["ping"] = client.ping()
    writer = client.write_api(SYNCHRONOUS)
    writer.write("plant", record=point(odd, 0, 1.5).field("note", note))
    try:
        writer.write("plant", record=[point("two", 0, 999), point("two", 1, 2)])
    except ApiException as refusal:
        seen["two"] = [refusal.status, refusal.message]
    with client.write_api() as batches:
        batches.write("plant", record=[point("many", second, 1) for second in range(2500)])

address = urllib.parse.urlsplit(url)
old = influxdb.InfluxDBClient(address.hostname, address.port, "anyone", token, "plant", gzip=True)
old.create_database("plant")
line = {"measurement": "readings", "tags": {"device": "one"}, "time": "2026-01-01T00:00:00.25Z", "fields": {"value": 3}}
seen["one"] = old.write_points([line], time_precision="ms")
print(json.dumps(seen))
"#;
    let seen = with_clients(script, &project, &project.token);
    assert_eq!([&seen["ping"], &seen["one"], &seen["two"][0]], [&json!(true), &json!(true), &json!(400)]);
    assert!(seen["two"][1].as_str().unwrap().contains("line 1: value: `999.0` is above the maximum"), "{seen}");
    assert_eq!(
        project.sql("select device, at, value, note from readings where device <> 'many' order by 1"),
        json!([
            ["a b,c=d", "2026-01-01T00:00:00Z", 1.5, "say \"hi\"\\ \nnext"],
            ["one", "2026-01-01T00:00:00.250Z", 3.0, null],
            ["two", "2026-01-01T00:00:01Z", 2.0, null]
        ])
    );
    assert_eq!(project.count("readings where device = 'many'"), 2500);
}

#[test]
fn a_client_s_points_get_the_verdict_of_a_push() {
    same_verdict_as_push(|project, records| {
        let script = r#"
import sys
from influxdb_client import InfluxDBClient, Point, WriteOptions
points = [Point("readings").tag("device", it["device"]).field("value", it["value"]).time(it["at"]) for it in RECORDS]
with InfluxDBClient(url=sys.argv[1], token=sys.argv[2], org="any") as client:
    with client.write_api(WriteOptions(batch_size=1000)) as writer:
        writer.write("plant", record=points)
print("null")
"#;
        with_clients(&script.replace("RECORDS", &json!(records).to_string()), project, &project.token);
    });
}

#[test]
fn a_stream_s_description_is_valid_and_fits_its_requests_and_replies() {
    let properties = [
        "{name: till, logicalType: string, primaryKey: true}",
        "{name: at, logicalType: timestamp, primaryKey: true}",
        "{name: total, logicalType: number, required: true, logicalTypeOptions: {minimum: 0}}",
        "{name: tags, logicalType: array, items: {logicalType: string, logicalTypeOptions: {pattern: '^[a-z]+$'}}}",
    ];
    let project =
        Project::serving(&[&contract("day sales", "1.0.0", "partner: till, deliveries: {by: '23:00'}", &properties)]);
    let token = project.run(&["token", "create", "--partner", "a", "--stream", "day sales"]).expect(0).out;
    let script = r##"
import json, sys
import requests
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

url, token = sys.argv[1:]
http = requests.Session()
http.headers["Authorization"] = f"Bearer {token}"
description = http.get(f"{url}/api/v1/streams/day sales/openapi.json").json()
validate(description)
def fits(value, holder):
    schema = holder["content"]["application/json"]["schema"]
    return Draft202012Validator({**schema, "components": description["components"]}).is_valid(value)

seen, good = [], {"till": "a", "at": "2026-01-01T00:00:00Z", "total": 5, "tags": ["x"]}
for path, item in description["paths"].items():
    if "post" in item:
        for record in [good, {**good, "total": -1}, {**good, "till": "b"}, {**good, "tags": ["X"]}]:
            reply = http.post(url + path, json=[record])
            receipt = reply.json()
            assert fits(receipt, item["post"]["responses"][str(reply.status_code)])
            seen.append([fits([record], item["post"]["requestBody"]), reply.status_code])
for path, item in description["paths"].items():
    if "get" in item:
        reply = http.get(url + path.replace("{id}", receipt["delivery"]["id"])).json()
        seen.append([fits(reply, item["get"]["responses"]["200"]), fits([1], item["get"]["responses"]["200"]), bool(reply)])
print(json.dumps(seen))
"##;
    let (refused, fetched) = (json!([false, 422]), json!([true, false, true]));
    assert_eq!(
        with_clients(script, &project, token.trim()),
        json!([[true, 200], refused, refused, refused, fetched, fetched, fetched])
    );
    let own = r#"
import requests, sys
from openapi_spec_validator import validate
validate(requests.get(f"{sys.argv[1]}/api/v1/streams/day sales/openapi.json", headers={"Authorization": f"Bearer {sys.argv[2]}"}).json())
print("true")
"#;
    assert_eq!(with_clients(own, &project, &project.token), true);
}

#[test]
fn a_logger_s_file_that_grows_and_is_uploaded_again_equals_one_push() {
    let path = corpus("real/Compass_PTR_W_311_ClimaVue50_15min.dat");
    let (bytes, path) = (std::fs::read(&path).unwrap(), path.to_str().unwrap());
    for has_key in [true, false] {
        let mut project = Project::new();
        for name in ["watched", "pushed"] {
            let draft = project.run(&["infer", path, "--name", name]).expect(0).says("primaryKey: true").out;
            let text = draft.replace("primaryKey: true", &format!("primaryKey: {has_key}"));
            project.write(&format!("{name}.odcs.yaml"), text);
        }
        project.write(
            "logger.yaml",
            "kind: Connector\nname: logger\ntype: folder\nstream: watched\nsettings: {folder: in, every: 50ms}",
        );
        project.write("in/station.dat", &bytes[..100]);
        project.start();
        project.run(&["push", "pushed", path]).expect(0);
        let mut file = std::fs::File::options().append(true).open(project.path("in/station.dat")).unwrap();
        for (piece, number) in bytes[100..bytes.len() / 2].chunks(bytes.len() / 10).zip(1..) {
            file.write_all(piece).unwrap();
            eventually("the piece", || (project.count("watched") > 200 * number).then_some(()));
            if number == 2 {
                project.kill();
                project.start();
            }
        }
        project.write("in/station_2023-09-02.dat", &bytes);
        eventually("the upload", || (project.count("watched") >= 2_612).then_some(()));
        let counts = "select received, accepted from system.streams where name = 'watched'";
        assert_eq!(project.sql(counts), json!([[2_612, 2_612]]));
        let rows =
            |stream| project.sql(&format!("select * exclude (_ingested_at, _producer) from {stream} order by _offset"));
        assert!(rows("watched") == rows("pushed"));
    }
}
