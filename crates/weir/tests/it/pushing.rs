//! Every record is accounted for, however it is sent.

use std::io::Write;

use serde_json::json;

use crate::support::*;

fn events() -> String {
    contract("events", "1.0.0", "", &["{name: n, logicalType: integer, required: true}"])
}

#[test]
fn received_is_accepted_plus_quarantined_plus_duplicates() {
    let mut project = Project::serving(&[&readings("1.0.0", 100)]);
    let body = format!("device,at,value\na,{0},1\na,{0},1.0\na,{0},2\nb,{0},n/a\n\"cut,{0}\nb,{0},3\n", time(0));
    let send = |project: &Project| answer(project.push_request("readings", "text/csv").body(body.clone()));
    let (status, reply) = send(&project);
    assert_eq!((status, counts(&reply)), (422, [2, 3, 1]));
    assert_eq!(
        reply["rejections"][1],
        json!({"row": 4, "property": "value", "rule": "type", "value": "n/a", "message": "value: `n/a` is not a number"})
    );
    project.across_restarts(|project| {
        assert_eq!(counts(&send(project).1), [0, 3, 3]);
        assert_eq!(
            project.sql("select _row, _rule from quarantine.readings order by 1"),
            json!([[3, "primaryKey"], [4, "type"], [5, "wellFormed"]])
        );
        assert_eq!(
            project.sql("select _raw from quarantine.readings where _row = 4"),
            json!([[format!("b,{},n/a", time(0))]])
        );
    });
    let figures = "select received, accepted, quarantined, duplicates, rows, pending from system.streams";
    assert_eq!(project.sql(figures), json!([[24, 2, 12, 10, 2, 3]]));
    let metrics = answer(project.request("GET", "/metrics")).1;
    assert!(
        metrics.as_str().unwrap().contains("weir_records_received_total{tenant=\"default\",stream=\"readings\"} 24"),
        "{metrics}"
    );
}

#[test]
fn an_atomic_request_is_taken_whole_or_waits_whole() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    let request = [reading("a", 0, 1), reading("a", 1, 150), reading("a", 2, 3)];
    let reply = project.push("readings?atomic=true", &request);
    assert_eq!(
        (counts(&reply), reply["rejections"].as_array().unwrap().len(), project.count("readings")),
        ([0, 3, 0], 1, 0)
    );
    project.run(&["replay", "readings"]).expect(1).says("0 released, 3 still failing");
    assert_eq!(counts(&project.push("readings?atomic=true", &[reading("b", 0, 1)])), [1, 0, 0]);
    project.apply(&readings("1.1.0", 200)).expect(0);
    project.run(&["replay", "readings"]).expect(0).says("3 released");
    assert_eq!(answer(project.push_request("readings?atomc=true", "text/csv")).0, 400);
}

#[test]
fn an_idempotency_key_makes_a_retry_harmless_for_good() {
    let mut project = Project::serving(&[&events()]);
    let send = |project: &Project, key: &str, body: &'static str| {
        answer(project.push_request("events", "application/json").header("Idempotency-Key", key).body(body))
    };
    let first = send(&project, "k1", r#"[{"n": 1}, {"n": 1}, {}]"#).1;
    project.across_restarts(|project| {
        let (status, again) = send(project, "k1", r#"[{"n": 1}, {"n": 1}, {}]"#);
        assert_eq!((status, counts(&again), &again["rejections"]), (422, [2, 1, 0], &first["rejections"]));
        assert_eq!(send(project, "k1", r#"{"n": 2}"#).0, 409);
        assert_eq!(project.count("events"), 2);
    });
    assert_eq!(counts(&send(&project, "k2", r#"{"n": 1}"#).1), [1, 0, 0]);
}

#[test]
fn compressed_bodies_and_files_are_read() {
    let project = Project::serving(&[&events()]);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"n\n1\n2\n").unwrap();
    for (encoding, name, body) in [
        ("gzip", "a.csv.gz", gzip.finish().unwrap()),
        ("zstd", "b.zst", zstd::encode_all(&b"n\n1\n2\n"[..], 1).unwrap()),
    ] {
        let request = project.push_request("events", "text/csv; charset=UTF-8").header("content-encoding", encoding);
        assert_eq!(counts(&answer(request.body(body.clone())).1), [2, 0, 0]);
        project.write(name, body);
        project.run(&["push", "events", name]).expect(0).says("2 accepted");
    }
}

#[test]
fn a_file_goes_in_chunks_that_keep_its_row_numbers_and_is_safe_to_push_again() {
    let project = Project::serving(&[&events()]);
    let row = |n: u32| format!("{};{}\n", if n == 29_000 { "oops".to_owned() } else { n.to_string() }, "x".repeat(100));
    project.write("big.csv", format!("Export of today\nn;note\n{}", (1..=30_000).map(row).collect::<String>()));
    project
        .run(&["push", "events", "big.csv"])
        .expect(1)
        .says("29,999 accepted, 1 quarantined")
        .says("row 29000, n: `oops`")
        .says("note");
    project
        .run(&["push", "events", "big.csv"])
        .expect(1)
        .says("0 accepted, 1 quarantined, 29,999 duplicates")
        .says("--again");
    assert_eq!(project.sql("select _source, _row from quarantine.events"), json!([["big.csv", 29_000]]));
    assert_eq!(project.sql("select count(*), min(length(_extra)) from events"), json!([[29_999, 111]]));
    run(&mut project.command(&["push", "events", "-"]), b"{\"n\": 5}").expect(0).says("1 accepted");
}

#[test]
fn every_type_and_odd_name_survives_the_log_and_the_tables() {
    let properties = [
        "{name: 'CO (GT)', logicalType: number}",
        "{name: MM, logicalType: integer, logicalTypeOptions: {format: u64}}",
        "{name: mm, logicalType: integer}",
        "{name: price, logicalType: number, physicalType: 'decimal(9,2)'}",
        "{name: day, logicalType: date}",
        "{name: clock, logicalType: time}",
        "{name: ok, logicalType: boolean}",
        "{name: blob, logicalType: string, physicalType: bytea}",
        "{name: free, logicalType: object}",
        "{name: stops, logicalType: array, items: {properties: [{name: eta, logicalType: time}, {name: id, logicalType: string}]}}",
        "{name: tags, logicalType: map, map: {key: {logicalType: string}, value: {logicalType: integer}}}",
    ];
    let mut project =
        Project::serving(&[&contract("all", "1.0.0", "", &properties).replacen("mm, ", "mm, primaryKey: true, ", 1)]);
    let record = json!({"CO (GT)": 3.5e-12, "MM": u64::MAX, "mm": 9_007_199_254_740_993_u64, "price": 0.1, "day": "2026-02-03",
        "clock": "06:30:00", "ok": true, "blob": "/wA=", "free": {"a": [1]}, "stops": [{"eta": "22:00:00.250", "id": "007"}], "tags": {"x": 1}});
    project.push("all", std::slice::from_ref(&record));
    project.across_restarts(|project| {
        let mut expected: Vec<_> = record.as_object().unwrap().values().cloned().collect();
        expected[8] = json!(r#"{"a":[1]}"#);
        assert_eq!(project.sql("select * from \"all\"")[0].as_array().unwrap()[..11], expected);
        assert_eq!(
            project.sql("select \"CO (GT)\" from \"all\" where clock > '06:00:00' and MM > mm"),
            json!([[3.5e-12]])
        );
        assert_eq!(counts(&project.push("all", std::slice::from_ref(&record))), [0, 0, 1]);
    });
}

#[test]
fn a_foreign_key_holds_records_until_their_master_data_comes() {
    let devices = contract("devices", "1.0.0", "mode: upsert", &["{name: id, primaryKey: true}"]);
    let events = contract("events", "1.0.0", "", &["{name: device, relationships: [{to: 'c0.odcs.yaml#devices.id'}]}"]);
    let project = Project::serving(&[&devices, &events]);
    project.push("devices", &[json!({"id": "a"})]);
    assert_eq!(
        counts(&project.push("events", &[json!({"device": "a"}), json!({"device": "b"}), json!({})])),
        [2, 1, 0]
    );
    project.push("devices", &[json!({"id": "b"}), json!({"id": "a", "_op": "delete"})]);
    project.run(&["replay", "events"]).expect(0).says("1 released");
    assert_eq!(counts(&project.push("events", &[json!({"device": "a"})])), [0, 1, 0]);
    project.run(&["delete", "devices"]).expect(2).says("events (foreignKey)");
}

#[test]
fn a_warning_flags_a_row_and_a_rule_that_cannot_run_on_it_rejects_it() {
    let rules = "{name: n, logicalType: integer, quality: [
        {type: custom, engine: weir, severity: warning, implementation: {test: range, maximum: 5}},
        {type: custom, engine: weir, implementation: {test: expression, condition: 100 / n > 1}}]}";
    let project = Project::serving(&[&contract("events", "1.0.0", "", &[&rules.replace('\n', " ")])]);
    assert_eq!(counts(&project.push("events", &[json!({"n": 1}), json!({"n": 0}), json!({"n": 9})])), [2, 1, 0]);
    assert_eq!(project.sql("select n, _warnings from events order by n"), json!([[1, null], [9, "n: range"]]));
}
