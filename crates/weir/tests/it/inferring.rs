//! `weir infer` and `weir profile`.

use std::io::Write;

use serde_json::json;

use crate::support::*;

/// Three devices, once a minute.
fn fleet(minutes: std::ops::Range<u32>) -> String {
    let rows = minutes.flat_map(|minute| (0..3).map(move |device| (minute, device)));
    let rows = rows.map(|(minute, device)| format!("00{device},{},{},ok\n", time(minute * 60), 20 + minute * 7 % 11));
    rows.fold("device_id,observed_at,value,state\n".to_owned(), |text, row| text + &row)
}

fn drafted(name: &str, content: impl AsRef<[u8]>, options: &[&str]) -> (Project, Ran) {
    let project = Project::new();
    project.write(name, content);
    let ran = project.run(&[&["infer", name], options].concat()).expect(0);
    project.write("draft.odcs.yaml", &ran.out);
    (project, ran)
}

#[test]
fn the_first_five_minutes() {
    let (mut project, ran) = drafted("readings.csv", fleet(0..20), &[]);
    assert_eq!(project.run(&["infer", "readings.csv"]).out, ran.out, "two runs draft the same");
    project.run(&["lint", "draft.odcs.yaml"]).expect(0);
    project.run(&["check", "draft.odcs.yaml", "readings.csv"]).expect(0);
    project.start();
    project.run(&["push", "readings", "readings.csv"]).expect(0);
    project.run(&["sql", "select count(*) from readings"]).expect(0).says("60");

    project.write("tomorrow.csv", format!("{}new,{},9000.5,odd\n007,{1},,\n", fleet(19..20), time(0)));
    let reply = project.run(&["push", "readings", "tomorrow.csv", "--format", "json"]).expect(0).json();
    assert_eq!(counts(&reply), [2, 0, 3]);
    assert_eq!(project.sql("select min(device_id), max(value) from readings"), json!([["000", 9000.5]]));
}

#[test]
fn check_names_the_stray_cell_in_a_numeric_column() {
    let (project, _) = drafted("speeds.csv", "rpm\n900\nn/a\n1200\n", &[]);
    let report = project.run(&["check", "draft.odcs.yaml", "speeds.csv", "--format", "json"]).expect(1).json();
    let failed = report["rules"].as_array().unwrap().iter().find(|rule| rule["verdict"] == "fail").unwrap();
    assert_eq!([&failed["samples"][0]["row"], &failed["samples"][0]["value"]], [&json!(2), &json!("n/a")]);
}

#[test]
fn assumptions_are_told_and_options_settle_them() {
    let text = b"time;city\n01/02/2024 10:00;Malm\xf6\n";
    let (project, ran) = drafted("a.csv", text, &["--encoding", "windows-1252"]);
    for option in ["--month-first", "--timezone"] {
        assert!(ran.out.contains(option) && ran.err.contains(option), "{ran:?}");
    }
    project.run(&["infer", "a.csv"]).expect(2).says("--encoding");

    let (project, _) = drafted("a.csv", text, &["--encoding", "latin1", "--month-first", "--timezone", "-05:00"]);
    project.run(&["check", "draft.odcs.yaml", "a.csv", "--good-rows", "good.jsonl"]).expect(0);
    assert_eq!(project.read("good.jsonl"), lines(&[json!({"time": "2024-01-02T15:00:00Z", "city": "Malmö"})]));
}

#[test]
fn every_format_gives_the_same_draft() {
    let (project, ran) = drafted("readings.csv", fleet(0..20), &[]);
    for name in ["readings.json", "readings.jsonl", "readings.parquet", "readings.arrows"] {
        project.run(&["check", "draft.odcs.yaml", "readings.csv", "--good-rows", name]).expect(0);
        assert_eq!(project.run(&["infer", name]).expect(0).out, ran.out, "{name}");
    }
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(fleet(0..20).as_bytes()).unwrap();
    let piped = run(&mut project.command(&["infer", "-", "--name", "readings"]), &packed.finish().unwrap());
    assert_eq!(piped.expect(0).out, ran.out);

    project.write("later.csv", fleet(10..20).replace("device_id", "Device ID"));
    project.write("readings.csv", fleet(0..10));
    assert_eq!(project.run(&["infer", "readings.csv", "later.csv"]).expect(0).out, ran.out);
}

#[test]
fn a_wide_table_is_stored_as_readings() {
    let wide = format!("time,inlet,outlet\n{},1.5,4\n{},2.5,\n{},3.5,6\n", time(0), time(10), time(20));
    let (mut project, _) = drafted("pump.csv", wide, &["--unpivot"]);
    project.start();
    project.run(&["push", "pump", "pump.csv"]).expect(0);
    let sums = project.sql("select sensor, sum(value) from pump group by 1 order by 1");
    assert_eq!(sums, json!([["inlet", 7.5], ["outlet", 10.0]]));
}

#[test]
fn a_profile_follows_the_contract_or_else_the_draft() {
    let project = Project::new();
    project.write("a.csv", "pin,value\n4711,1\n4711,2\n4712,6\n");
    project.run(&["profile", "a.csv"]).expect(0).says("4711 to 4712").says("█");

    let properties =
        ["{name: pin, logicalType: integer, classification: secret}", "{name: value, logicalType: number}"];
    project.write("c.odcs.yaml", contract("a", "1.0.0", "", &properties));
    let ran = project.run(&["profile", "a.csv", "--contract", "c.odcs.yaml", "--format", "json"]).expect(0);
    assert!(!ran.out.contains("471"), "{}", ran.out);
    let columns = &ran.json()["columns"];
    assert_eq!([&columns[0]["distinct"], &columns[1]["mean"]], [&json!(2), &json!(3.0)]);
}
