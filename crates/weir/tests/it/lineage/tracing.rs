use super::*;

/// Each has SQL, a condition that picks some of its rows, and one for the readings that those are made from.
const CASES: &[(&str, &str, &str)] = &[
    ("select device, at, value + 1 as v from readings where value > 3", "v = 8", "value = 7"),
    ("select value / 3 as third from readings", "third = 3", "value = 9"),
    (
        "select device, date_bin(interval '1 minute', at) as minute, avg(value) as mean from readings where value <> 4 group by 1, 2",
        "device = 'a' and minute = '2026-01-01T00:00:00Z'",
        "value in (0, 2)",
    ),
    ("select nullif(device, 'a') as d, sum(value / 7) as total from readings group by 1", "d is null", "device = 'a'"),
    ("select count(*) as n, count(distinct device) as d from readings where value < 3", "true", "value < 3"),
    ("select distinct device from readings", "device = 'b'", "device = 'b'"),
    (
        "select device, hop(interval '2 minutes', interval '1 minute', at) as start, max(value) as most from readings group by 1, 2",
        "device = 'b' and start = '2026-01-01T00:01:00Z'",
        "device = 'b' and value between 6 and 17",
    ),
    (
        "select device, at, avg(value) over (partition by device order by at range interval '45 seconds' preceding) as m from readings",
        "device = 'a' and at = '2026-01-01T00:01:40Z'",
        "value in (6, 8, 10)",
    ),
    (
        "select device, at, value - lag(value) over (partition by device order by at) as rise from readings",
        "at = '2026-01-01T00:01:40Z'",
        "value in (8, 10)",
    ),
    (
        "select device, started, count(*) as n from (select *, session_start(at, interval '30 seconds') \
         over (partition by device order by at) as started from readings where value <> 8) group by 1, 2",
        "device = 'a' and n = 5",
        "device = 'a' and value > 8",
    ),
    (
        "select a.device, a.at, b.value as other from readings a join readings b \
         on a.device = b.device and b.at > a.at and b.at <= a.at + interval '20 seconds'",
        "other = 5",
        "value in (3, 5)",
    ),
    (
        "select r.device, r.at, m.most from readings r asof join (select device, date_bin(interval '1 minute', at) as minute, \
         max(value) as most from readings group by 1, 2) m match_condition (r.at >= m.minute + interval '1 minute') on r.device = m.device",
        "at = '2026-01-01T00:01:10Z'",
        "value in (1, 3, 5, 7)",
    ),
    (
        "select device, at, value from readings where value < 2 union all select 'c', at, -value from readings where value > 17",
        "value in (1, -19)",
        "value in (1, 19)",
    ),
    ("select device, at, value from readings order by value desc limit 2", "true", "value > 17"),
    (
        "select device, at, value from gap_fill(readings, time => at, every => interval '10 seconds', by => device, fill => 'linear')",
        "device = 'a' and at = '2026-01-01T00:01:30Z'",
        "value in (8, 10)",
    ),
    (
        "select id, room from devices d where exists (select 1 from readings r where r.device = d.id and r.value > 15)",
        "id = 'a'",
        "value in (16, 18)",
    ),
    (
        "select r.device, r.at, d.room from readings r left join devices d on r.device = d.id and d.scale > 1 \
         where r.device not in (select id from devices where room = 'hall')",
        "at = '2026-01-01T00:00:10Z'",
        "value = 1",
    ),
    (
        "select device, at, lag(nullif(value, 8)) ignore nulls over (partition by device order by at) as before from readings where value > 5",
        "at = '2026-01-01T00:01:40Z'",
        "value in (6, 8, 10)",
    ),
    (
        "select device, at, sum(value) over (partition by device order by nullif(value, 2)) as total from readings where value < 6",
        "at = '2026-01-01T00:00:20Z'",
        "value in (0, 2, 4)",
    ),
    (
        "select id, room from devices where scale > 9 or id in (select device from readings where value > 15)",
        "id = 'a'",
        "value in (16, 18)",
    ),
];

fn step<'a>(trace: &'a Value, stream: &str) -> &'a Value {
    assert_eq!(trace["warnings"], json!([]));
    trace["steps"].as_array().unwrap().iter().find(|step| step["stream"] == stream).unwrap_or(&Value::Null)
}

#[test]
fn each_kind_of_sql_is_traced_to_just_its_readings_and_from_those_to_its_rows() {
    let scheduled = |number: usize| if number % 2 == 1 || number > 10 { "schedule: {cron: '0 6 * * *'}" } else { "" };
    let pipelines =
        CASES.iter().enumerate().map(|(number, (sql, ..))| pipeline(&format!("p{number}"), sql, scheduled(number)));
    let project = Project::with_pipelines(&[readings("1.0.0", 100), devices()]);
    project.add_devices();
    project.push("readings", &Vec::from_iter((0..20).map(|n| reading(["a", "b"][n as usize % 2], n * 10, n))));
    pipelines.enumerate().for_each(|(number, text)| project.write(&format!("p{number}.yaml"), text));
    project.run(&["apply", "."]).expect(0);
    project.settle();

    let forward =
        |value: u32| project.shown(&["trace", "readings", "--where", &format!("value = {value}"), "--forward"]);
    let ahead = [1, 8, 19].map(|value| (json!(f64::from(value)), forward(value)));
    for (number, (sql, picked, behind)) in CASES.iter().enumerate() {
        let output = format!("p{number}");
        let trace = project.shown(&["trace", &output, "--where", picked]);
        let expected = project.shown(&["sql", &format!("select value from readings where {behind} order by at")]);
        assert_eq!(each(&step(&trace, "readings")["records"], "value"), each(&expected, "value"), "{sql}");

        let offsets = each(&step(&trace, &output)["records"], "_offset");
        for (value, trace) in &ahead {
            let reached = step(trace, &output)["records"].as_array().into_iter().flatten();
            let is_reached = reached.into_iter().any(|record| offsets.as_array().unwrap().contains(&record["_offset"]));
            assert_eq!(is_reached, each(&expected, "value").as_array().unwrap().contains(value), "{value} into {sql}");
        }
    }
}

#[test]
fn an_alert_is_traced_to_its_readings_with_their_senders_versions_and_flags() {
    let limited =
        "quality: [{type: custom, engine: weir, implementation: {test: grossRange, suspect: [0, 80]}}], required: true";
    let mut files = plant();
    files[0] = files[0].replace("required: true", limited);
    let mut project = Project::with_pipelines(&files);
    project.add_devices();
    project.push("readings", &[reading("a", 0, 1), reading("a", 60, 20), reading("b", 61, 30)]);
    project.write("f0.yaml", files[0].replace("1.0.0", "1.1.0"));
    project.run(&["apply", "."]).expect(0);
    let token = project.run(&["token", "create", "--tenant", "default", "--role", "producer", "--name", "gateway"]).out;
    project.write("more.jsonl", lines(&[reading("a", 70, 90)]));
    project.run(&["push", "readings", "more.jsonl", "--token", token.trim()]).expect(0);
    let id = eventually("the alert", || project.sql("select id from system.alerts")[0][0].as_str().map(str::to_owned));
    eventually("the flag", || (project.count("flags.readings") > 0).then_some(()));

    project.across_restarts(|project| {
        let trace = project.shown(&["trace", "--alert", &id]);
        assert_eq!(each(&trace["steps"], "stream"), json!(["rooms", "scaled", "devices", "readings"]));
        assert_eq!(each(&trace["steps"], "pipeline"), json!(["rooms", "scaled", null, null]));
        let values = [("rooms", "mean"), ("scaled", "scaled"), ("devices", "scale"), ("readings", "value")];
        let values = values.map(|(stream, column)| each(&step(&trace, stream)["records"], column));
        assert_eq!(json!(values), json!([[110.0], [40.0, 180.0], [2.0], [20.0, 90.0]]));
        let raw = step(&trace, "readings");
        assert_eq!(
            json!([raw["series"], raw["producers"], raw["contract_versions"], each(&raw["flags"], "value")]),
            json!([["a"], ["admin", "gateway"], ["1.0.0", "1.1.0"], [90.0]])
        );
    });
    let shown = project.run(&["trace", "--alert", "rooms", "--limit", "1"]).expect(0);
    shown.says("readings: 2 records, sent by admin, gateway").says("with 1 flag").hides("180.0");
    project
        .run(&["trace", "devices", "--where", "id = 'b'", "--forward"])
        .expect(0)
        .says("yard")
        .says("goes to: alert rooms")
        .hides("hall");
}

#[test]
fn a_trace_says_where_it_cannot_go_on() {
    let past = pipeline("past", "select device, at, value from history.readings", "schedule: {cron: '0 6 * * *'}");
    let project = Project::with_pipelines(&[plant(), vec![past]].concat());
    project.add_devices();
    project.push("readings", &[reading("a", 0, 1)]);
    project.run(&["pipelines", "run", "past"]).expect(0);
    eventually("the rows", || (project.count("rooms") + project.count("past") == 2).then_some(()));
    let trace = |arguments: &[&str]| project.run(&[&["trace"], arguments].concat());
    trace(&["past", "--where", "true"]).expect(0).says("the trace ends at `past`: it reads the history");

    project.run(&["pipelines", "pause", "scaled"]).expect(0);
    project.change(&[crate::pipelines::Change::Retract("readings", "true".into())]);
    project.push("readings", &[reading("b", 0, 1)]);
    trace(&["rooms", "--where", "true"]).expect(0).says("`scaled` no longer gives these records");
    trace(&["readings", "--where", "true", "--forward"]).expect(0).says("`scaled` has yet to store");

    trace(&["rooms", "--where", "n = 7"]).expect(2).says("no current record of `rooms`");
    trace(&["rooms", "--where", "true) union select (1"]).expect(2);
    trace(&["roms", "--where", "true"]).expect(2).says("did you mean `rooms`");
    trace(&["rooms", "--where", "true", "--limit", "10001"]).expect(2).says("at most 10,000");
    trace(&["--alert", "' or true --"]).expect(2).says("no alert has the id");
}

#[test]
fn the_demo_s_maintenance_alert_goes_back_to_one_machine_s_readings_of_one_minute() {
    let mut project = Project::new();
    project.start_with(&["demo"]);
    let fired = "select id from system.alerts where pipeline = 'maintenance' and notified";
    let id = eventually("the alert", || project.sql(fired)[0][0].as_str().map(str::to_owned));
    let trace = project.shown(&["trace", "--data", ".weir-demo", "--alert", &id, "--limit", "1000"]);
    let verdict = &step(&trace, "maintenance")["records"][0];
    let [machine, minute] = ["machine", "minute"].map(|name| verdict[name].as_str().unwrap());
    let expected = project.count(&format!(
        "readings where device_id like '{machine}-%' and date_bin(interval '1 minute', observed_at) = '{minute}'"
    ));
    assert!(expected > 0 && step(&trace, "readings")["rows"] == expected, "{expected} {trace}");
    assert_eq!(step(&trace, "part_outputs")["rows"], verdict["parts"]);

    let impact = |name| project.run(&["impact", "--data", ".weir-demo", name]);
    for (name, affected) in [
        ("readings.device_id", "maintenance_mail"),
        ("entities.Building", "readings"),
        ("entities.ManufacturingMachine.cycleseconds", "maintenance_mail"),
    ] {
        impact(name).expect(0).says(affected);
    }
    impact("entities.Device.nominall").says("did you mean `nominal`");
}

#[test]
fn a_trace_through_a_schedule_says_when_the_input_has_moved_on() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("a", 0, 2)]);
    project.write(
        "p.yaml",
        pipeline("total", "select device, sum(value) as n from readings group by 1", "schedule: {cron: '0 6 * * *'}"),
    );
    project.run(&["apply", "."]).expect(0);
    project.settle();
    project.push("readings", &[reading("a", 1, 50)]);
    let warnings = project.shown(&["trace", "total", "--where", "true"])["warnings"].to_string();
    assert!(warnings.contains("`total` last ran before its input changed"), "{warnings}");
}
