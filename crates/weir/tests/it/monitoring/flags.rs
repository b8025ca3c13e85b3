use serde_json::{Value, json};

use super::*;
use crate::pipelines::pipeline;

/// Three devices, a minute apart: `a` has a spike, `b` sticks, and `c` has a null, a gap and a record that is rejected.
fn faulty() -> Vec<Value> {
    let value = |device, n: u32| match (device, n) {
        ("a", 300) => json!(90),
        ("b", 320..360) => json!(20.5),
        ("c", 310) => Value::Null,
        ("c", 340) => json!(5000),
        _ => json!(wobble(n * 3 + device.as_bytes()[0] as u32)),
    };
    let all = (0..400).flat_map(|n| ["a", "b", "c"].map(|device| (device, n)));
    all.filter(|it| !matches!(it, ("c", 330..333)))
        .map(|(device, n)| reading(device, n * 60, value(device, n)))
        .collect()
}

#[test]
fn a_file_and_a_stream_get_the_same_flags_whatever_the_batches_and_restarts() {
    let tests = [
        "test: spike, suspect: 5, fail: 50",
        "test: flatLine, suspect: 10m",
        "test: rateOfChange, suspect: 10, per: 1m",
    ]
    .map(sensor_test);
    let contract = watched("every: 1m, learn: [gap, missing]", &tests.each_ref().map(String::as_str), &[]);
    let (mut project, records) = (Project::with_pipelines(&[contract]), faulty());
    project.write("readings.jsonl", lines(&records));
    let report = project.check("f0.yaml readings.jsonl --flags flags.jsonl").expect(1);
    let warned = [
        "value maximum fail 1",
        "value missing warn 1",
        "value spike warn 3",
        "value rateOfChange warn 2",
        "value flatLine warn 30",
        "at gap warn 1",
    ];
    assert_eq!(report.broken_rules(), warned.map(|rule| format!("readings.{rule}")));
    let in_file = project.json_lines("flags.jsonl");
    let spike = in_file.iter().find(|flag| flag["flag"] == "fail").unwrap();
    assert_eq!([&spike["row"], &spike["device"], &spike["test"]], [&json!(901), &json!("a"), &json!("spike")]);
    assert!(spike["reason"].as_str().unwrap().starts_with("90 stands 69."), "{spike}");

    for (number, part) in records.chunks(173).enumerate() {
        project.push("readings", part);
        if number % 3 == 2 {
            project.kill();
            project.start_flushing();
        }
    }
    project.status_when_current();
    // A stream has no last reading, and a file no silence.
    let is_last = |flag: &&Value| flag["at"] == "2026-01-01T06:39:00Z";
    let columns = ["device", "at", "property", "test", "flag", "reason"];
    let mut expected: Vec<Value> = in_file
        .iter()
        .filter(|it| !is_last(it))
        .map(|it| columns.iter().map(|name| it[name].clone()).collect())
        .collect();
    expected.sort_by_key(Value::to_string);
    assert_eq!(
        project.sql(&format!("select {} from flags.readings order by 1, 2, 3, 4", columns.join(", "))),
        json!(expected)
    );
}

#[test]
fn a_stream_learns_its_own_limits_and_keeps_them_across_restarts() {
    let (mut project, records) = (Project::with_pipelines(&[watched("", &[], &[])]), faulty());
    project.push("readings", &records[..150]);
    project.status_when_current();
    assert_eq!(project.sql("select distinct state from system.series"), json!([["learning"]]));
    assert_eq!(project.sql("select accuracy, validity from system.scores"), json!([[null, 1.0]]));
    project.push("readings", &records[150..850]);
    project.status_when_current();
    let learnt = project.sql("select series, state, period, low, high, spike, repeats from system.series order by 1");
    assert_eq!([&learnt[0][1], &learnt[0][2]], [&json!("ok"), &json!(60.0)]);
    project.across_restarts(|project| {
        project.status_when_current();
        assert_eq!(
            project.sql("select series, state, period, low, high, spike, repeats from system.series order by 1"),
            learnt
        );
    });
    project.push("readings", &records[850..]);
    project.status_when_current();
    let found =
        project.sql("select device, array_agg(distinct test order by test) from flags.readings group by 1 order by 1");
    assert_eq!(
        found,
        json!([["a", ["grossRange", "rateOfChange", "spike"]], ["b", ["flatLine"]], ["c", ["gap", "missing"]]])
    );
}

#[test]
fn queries_and_pipelines_leave_flagged_readings_out() {
    let spike = sensor_test("test: spike, suspect: 5, method: differential");
    let good = pipeline("good", "select * from readings where not flagged(value)", "");
    let means = "select device, date_bin(interval '1 hour', at) as hour, max(r.value) filter (where not flagged(r.value)) as most, \
        count(*) as n from readings r group by 1, 2";
    let files = [watched("every: 1m, learn: [gap]", &[&spike], &[]), good, pipeline("means", means, "")];
    let (project, records) = (Project::with_pipelines(&files), faulty());
    // The spike is the last reading of its device, so it passes for good until the next one comes.
    project.push("readings", &records[..903]);
    project.status_when_current();
    project.assert_converged("before the spike is known");
    assert_eq!(project.sql("select max(value) from good"), json!([[90.0]]));
    project.push("readings", &records[903..]);
    project.status_when_current();
    project.assert_converged("after");
    assert_eq!(
        project.sql("select max(value) < 21, (select max(most) < 21 from means), count(*) from good"),
        json!([[true, true, 1194]])
    );

    let by_flag = "select flagged(value), flagged(at), count(*) from readings group by 1, 2 order by 1, 2";
    assert_eq!(project.sql(by_flag), json!([[false, false, 1193], [false, true, 1], [true, false, 2]]));
    assert_eq!(
        project.sql("select * from readings where flagged() or value > 100 order by at")[0],
        project.sql("select * from readings where value = 90")[0]
    );
    project.run(&["sql", "select 1 from good where flagged(value)"]).expect(2).says("these have flags: readings");

    project.run(&["retract", "readings", "--where", "value = 90", "--reason", "a loose wire"]).expect(0);
    project.status_when_current();
    assert_eq!(project.count("flags.readings where test = 'spike' and flag <> 'unknown'"), 0);
}

#[test]
fn limits_come_from_master_data_in_a_check_and_on_a_stream() {
    let devices = ["{name: device, logicalType: string, primaryKey: true}", "{name: most, logicalType: number}"];
    let devices = contract("devices", "1.0.0", "mode: upsert", &devices);
    let readings = |column: &str| {
        watched(
            "masterData: c1.odcs.yaml#devices",
            &[&sensor_test(&format!("test: grossRange, fail: [0, {column}]"))],
            &[],
        )
    };
    let project = Project::serving(&[&readings("most"), &devices]);
    let (limits, records) = (
        [json!({"device": "a", "most": 10}), json!({"device": "b", "most": 100})],
        [reading("a", 0, 50), reading("b", 0, 50)],
    );
    project.write("devices.jsonl", lines(&limits));
    project.write("readings.jsonl", lines(&records));
    project.run(&["check", "c0.odcs.yaml", "readings.jsonl"]).expect(2).says("no data for `devices`");
    assert_eq!(
        project.check("c0.odcs.yaml readings.jsonl devices.jsonl").expect(0).broken_rules(),
        ["readings.value grossRange warn 1"]
    );

    project.push("devices", &limits);
    project.push("readings", &records);
    project.status_when_current();
    project.push("devices", &[json!({"device": "b", "most": 20})]);
    project.push("readings", &[reading("b", 60, 50)]);
    project.status_when_current();
    let reasons = json!([["a", "50 is above the limit of 10"], ["b", "50 is above the limit of 20"]]);
    assert_eq!(project.sql("select device, reason from flags.readings order by 1"), reasons);
    project.apply(&readings("mots")).expect(1).says("did you mean `most`?");
}

#[test]
fn infer_writes_the_limits_of_each_series_and_a_faulty_test_is_refused_at_its_line() {
    let (project, scale) = (Project::new(), |device| if device == "boiler" { 40.0 } else { 1.0 });
    let rows = (0..600).flat_map(|n| {
        ["boiler", "room"].map(|it| reading(it, n * 60, scale(it) * if n == 400 { 30.0 } else { wobble(n) }))
    });
    project.write("t.jsonl", lines(&rows.collect::<Vec<_>>()));
    let draft = project.run(&["infer", "t.jsonl"]).expect(0).says("test: spike").says("'room'").out;
    project.write("t.odcs.yaml", &draft);
    project.run(&["lint", "t.odcs.yaml"]).expect(0);
    let broken = project.check("t.odcs.yaml t.jsonl").expect(0).broken_rules();
    assert!(broken.contains(&"t.value spike warn 2".to_owned()), "{broken:?}");

    for (test, complaint) in [
        ("test: spike, suspect: 5 bar", "must be a number"),
        ("test: spike, suspect: limit", "set `masterData`"),
        ("test: grossRange, fail: [9, 1]", "the smaller value first"),
        ("test: flatLine, suspect: 30", "a period such as"),
        ("test: speed, fail: 30", "needs `longitude`"),
        ("test: gap", "tests each record's time"),
    ] {
        project.write("bad.odcs.yaml", watched("", &[&sensor_test(test)], &[]));
        project.run(&["lint", "bad.odcs.yaml"]).expect(1).says(complaint);
    }
}

#[test]
fn a_classified_value_shows_in_no_flag_profile_or_incident() {
    let secret = format!(
        "{{name: pulse, logicalType: number, classification: restricted, quality: [{}]}}",
        sensor_test("test: grossRange, fail: [0, 200]")
    );
    let project = Project::serving(&[&watched("", &[], &[&secret])]);
    project.push("readings", &[json!({"device": "a", "at": time(0), "value": 1, "pulse": 271.828})]);
    assert_eq!(project.status_when_current()["incidents"][0]["test"], "grossRange");
    for table in [
        "flags.readings",
        "system.profiles",
        "profiles.readings",
        "system.series",
        "system.incidents",
        "system.results",
    ] {
        project.run(&["sql", &format!("select * from {table}")]).expect(0).says("pulse").hides("271.8");
    }
}
