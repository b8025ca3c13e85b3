//! Running Weir: the demo, the tail, answers in each format, logs, and the data folder.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_demo_runs_anywhere_and_its_advice_works() {
    let mut project = Project::new();
    project.start_with(&["demo"]);
    eventually("the welcome", || project.read("server.log").contains("weir replay readings").then_some(()));
    assert_eq!(project.sql("select count(distinct device_id) from readings"), json!([[13]]));
    let rules = project.sql("select distinct _rule from quarantine.readings order by 1");
    assert_eq!(rules, json!([["context"], ["invalidValues"], ["maximum"], ["minimum"], ["required"], ["type"]]));

    let contract = ".weir-demo/project/contracts/readings.odcs.yaml";
    project.run(&["lint", ".weir-demo/project"]).expect(0);
    project.write(contract, project.read(contract).replace("maximum: 250", "maximum: 300"));
    project.run(&["plan", ".weir-demo/project"]).expect(0).says("would have rejected 0 of");
    project.run(&["apply", ".weir-demo/project"]).expect(0);
    assert!(project.run(&["replay", "readings", "--format", "json"]).json()["released"].as_u64().unwrap() > 0);
    assert_eq!(project.count("quarantine.readings where _rule = 'maximum'"), 0);
    project.stop();
}

#[test]
fn the_demo_finds_worn_machines_and_shows_its_alerts() {
    let mut project = Project::new();
    project.start_with(&["demo"]);
    for channel in ["mail", "push"] {
        let is_alert = |line: &str| line.starts_with(channel) && line.contains("-1 needs service");
        eventually(channel, || project.read("server.log").lines().any(is_alert).then_some(()));
    }
    assert!(!files_under(&project.path(".weir-demo/inbox"), ".eml").is_empty());
    eventually("an hour of verdicts", || (project.count("maintenance") >= 3 * 58).then_some(()));
    let verdicts = project
        .sql("select distinct machine, verdict from maintenance where verdict in ('ok', 'service') order by 1, 2");
    let (mixer, press) = ("mixer-1", "press-1");
    assert_eq!(
        verdicts,
        json!([[mixer, "ok"], [mixer, "service"], ["oven-1", "ok"], [press, "ok"], [press, "service"]])
    );
    let machines = "entities.\"ManufacturingMachine\" where maintenance like '%isNeeded%'";
    eventually("the machines' verdicts", || (project.count(machines) == 3).then_some(()));
    assert_eq!(project.sql("select distinct building from climate"), json!([["Production hall"]]));
    project.run(&["test", ".weir-demo/project"]).expect(0).says("needs service");
}

#[test]
fn a_tail_resumes_from_an_offset_across_tables_and_log() {
    let mut project = Project::serving(&[&readings("1.0.0", 100)]);
    let batch = |from: u32| (from..from + 6).map(|n| reading(&format!("d{n}"), n, n)).collect::<Vec<_>>();
    project.push("readings", &batch(0));
    project.stop();
    project.start();
    project.push("readings", &batch(6));
    let values = |lines: &[&str]| {
        lines
            .iter()
            .map(|it| serde_json::from_str::<Value>(it).unwrap()["value"].as_f64().unwrap() as u32)
            .collect::<Vec<_>>()
    };
    let field = |events: &Value, name: &str| {
        events.as_str().unwrap().lines().filter_map(|it| Some(it.strip_prefix(name)?.to_owned())).collect::<Vec<_>>()
    };

    let all = answer(project.request("GET", "/api/v1/streams/readings/tail?from=0&follow=false")).1;
    let after_fourth = &field(&all, "id: ")[4];
    let rest = answer(
        project
            .request("GET", "/api/v1/streams/readings/tail?from=0&follow=false")
            .header("Last-Event-ID", after_fourth),
    )
    .1;
    assert_eq!(field(&rest, "data: "), field(&all, "data: ")[4..]);

    let mut tail = project
        .command(&["tail", "readings", "--from", after_fourth, "--limit", "14"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut printed = BufReader::new(tail.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut seen: Vec<_> = printed.by_ref().take(8).collect();
    project.push("readings", &batch(12));
    seen.extend(printed);
    assert!(tail.wait().unwrap().success());
    assert_eq!(values(&seen.iter().map(String::as_str).collect::<Vec<_>>()), (4..18).collect::<Vec<_>>());
}

#[test]
fn answers_come_in_the_format_asked_for() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("=cmd", 0, -1.5)]);
    let query = "select value, device, at, null as nothing from readings";
    let shown = |format| project.run(&["sql", query, "--format", format]).expect(0).out;
    assert_eq!(
        shown("json"),
        "[{\"value\":-1.5,\"device\":\"=cmd\",\"at\":\"2026-01-01T00:00:00Z\",\"nothing\":null}]\n"
    );
    assert_eq!(shown("csv"), "value,device,at,nothing\n-1.5,'=cmd,2026-01-01T00:00:00Z,\n");
    assert!(shown("text").contains("| -1.5  | =cmd   | 2026-01-01T00:00:00Z |"));
    let parquet = project
        .command(&["sql", "select device, at, value from readings", "--format", "parquet"])
        .output()
        .unwrap()
        .stdout;
    assert_eq!(
        counts(&answer(project.push_request("readings", "application/vnd.apache.parquet").body(parquet)).1),
        [0, 0, 1]
    );
    assert_eq!(project.run(&["sql", "select * from range(300000)", "--format", "csv"]).out.lines().count(), 300_001);
    assert_eq!(project.sql("select * from readings where false"), json!([]));
}

#[test]
fn a_data_folder_has_one_server_and_a_format() {
    let mut project = Project::new();
    project.start_with(&["serve", "--log-format", "json"]);
    let second = ["serve", "--listen", "127.0.0.1:0"];
    project.run(&second).expect(2).says("another Weir has locked it");
    project.stop();
    let messages: Vec<_> = project
        .read("server.log")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["message"].clone())
        .collect();
    assert_eq!(messages, ["ready", "stopped"]);
    project.write(".weir/FORMAT", "2\n");
    project.run(&second).expect(2).says("has format 2");
}

#[test]
fn every_command_has_help_with_an_example() {
    let project = Project::new();
    let help = project.run(&["--help"]).out;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|it| !["", "help"].contains(it))
        .collect();
    assert!(commands.len() > 10);
    for command in commands {
        project.run(&[command, "--help"]).expect(0).says("Example").says(&format!("  weir {command}"));
    }
}
