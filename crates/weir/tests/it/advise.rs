//! `weir advise`, and the commands in the files that it writes.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use weir_contract::yaml;

use crate::support::*;

fn advise(project: &Project, flags: &[&str], answers: &str) -> Ran {
    run(&mut project.command(&[&["advise", "--format", "json"], flags].concat()), answers.as_bytes())
}

/// Runs a script in the project, where `weir` is the binary under test.
fn shell(project: &Project, script: &str) -> Ran {
    let binaries = Path::new(env!("CARGO_BIN_EXE_weir")).parent().unwrap().display();
    let mut bash = Command::new("bash");
    bash.args(["-ec", script]).current_dir(project.path("")).env_clear();
    bash.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()));
    run(bash.env("WEIR_URL", &project.url).env("BASE", "HEAD"), b"")
}

fn commands_in_guide(text: &str) -> String {
    text.split("```sh").skip(1).filter_map(|block| block.split("```").next()).collect()
}

fn commands_in_workflow(text: &str) -> String {
    let workflow = yaml::parse(text).unwrap();
    let steps = workflow.get("jobs").unwrap().entries()[0].1.get_items("steps");
    steps.iter().filter_map(|step| step.get_text("run")).collect()
}

#[test]
fn each_practice_needs_all_its_conditions() {
    let adopted = |answers| {
        let advice = advise(&Project::new(), &["--dry-run"], answers).expect(0).json()["advice"].take();
        let adopted = advice.as_array().unwrap().iter().filter(|it| it["adopt"] == true);
        adopted.map(|it| json!([it["practice"], it["group"]])).collect::<Value>()
    };
    let assessment = json!(["assessment", null]);
    assert_eq!(adopted("no\n"), json!([]));
    assert_eq!(adopted("y\nn\nnone"), json!([assessment]));
    assert_eq!(adopted("y\ny\nn\ndepots\nnone\n"), json!([assessment]));
    assert_eq!(adopted("YES\r\ny\r\ny\r\nnone\r\n"), json!([assessment, ["producer_contracts", null]]));
    assert_eq!(adopted("y\nn\ndepots, Cold Stores\ncold-stores\n"), json!([assessment, ["push_api", "cold_stores"]]));
}

#[test]
fn a_missing_or_senseless_answer_fails_and_writes_nothing() {
    let project = Project::new();
    advise(&project, &["--relied-on", "yes"], "").expect(2).says("give --upstream-cost");
    advise(&project, &[], "perhaps\n").expect(2).says("answer yes or no");
    advise(&project, &["--partners", "../up"], "y\nn\n").expect(2).says("start with a letter");
    advise(&project, &["--partners", "depots", "--leverage", "depot"], "y\nn\n").expect(2).says("mean `depots`");
    let mut waiting = project.command(&["advise"]).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _silent_pipe = waiting.stdin.take();
    assert_eq!(waiting.wait().unwrap().code(), Some(2));
    assert_eq!(std::fs::read_dir(project.path("")).unwrap().count(), 0);
}

#[test]
fn the_starter_files_work_and_are_never_overwritten() {
    let mut project = Project::new();
    let flags = "--relied-on yes --upstream-cost yes --producers-cooperate yes --partners depots,order --leverage all";
    let flags: Vec<_> = flags.split(' ').collect();
    advise(&project, &flags, "").expect(0);
    project.run(&["lint", "."]).expect(0).says("3 contracts: valid");
    shell(&project, "git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm Start")
        .expect(0);

    project.start_with(&["serve"]);
    let guides = files_under(&project.path(""), ".md");
    assert_eq!(guides.len(), 4);
    for guide in guides {
        shell(&project, &commands_in_guide(&std::fs::read_to_string(guide).unwrap())).expect(0);
    }
    project.run(&["sql", "--tenant", "depots", "select distinct _producer from depots"]).says("partner-1");

    let job =
        |name| shell(&project, &commands_in_workflow(&project.read(&format!(".github/workflows/weir-{name}.yml"))));
    job("assessment").expect(0);
    assert!(project.read("reports/orders.html").contains("meets its contract"));
    job("contracts").expect(0);
    let tightened = project.read("contracts/orders.odcs.yaml").replace("minimum: 0", "minimum: 1");
    project.write("contracts/orders.odcs.yaml", &tightened);
    job("contracts").expect(1).says("breaks producers");

    let again = advise(&project, &flags, "").expect(0).json();
    assert!(again["files"].as_array().unwrap().iter().all(|file| file["outcome"] == "kept"), "{again}");
    assert_eq!(project.read("contracts/orders.odcs.yaml"), tightened);
}
