//! A data folder on a real file system that fills up.

use std::fs;
use std::io::Write;
use std::process::Command;

use serde_json::json;

use crate::support::*;

const INSIDE: &str = "WEIR_TEST_MAY_MOUNT";
const SERVE: [&str; 4] = ["serve", ".", "--flush-every", "100ms"];

/// Runs again in a mount namespace of its own, which needs no privilege and takes the mount with it when it ends.
#[test]
fn a_full_disk_refuses_writes_serves_reads_and_recovers() {
    if std::env::var_os(INSIDE).is_some() {
        return fill_and_free();
    }
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap()).env(INSIDE, "1");
    run(again.args(["--exact", std::thread::current().name().unwrap()]), b"").expect(0).says("1 passed");
}

fn fill(project: &Project) {
    let mut ballast = fs::File::options().create(true).append(true).open(project.path(".weir/ballast")).unwrap();
    let error = std::iter::repeat_with(|| ballast.write_all(&[1; 4096])).find_map(Result::err).unwrap();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
}

fn fill_and_free() {
    let mut project = Project::new();
    let data = project.path(".weir");
    fs::create_dir(&data).unwrap();
    run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=96m", "tmpfs"]).arg(&data), b"").expect(0);
    project.write("c0.odcs.yaml", readings("1.0.0", 100));
    project.start_with(&SERVE);
    let push = |project: &Project, number: u32| {
        let records: Vec<_> = (0..10).map(|n| reading(&"d".repeat(100_000), number * 10 + n, 1)).collect();
        answer(project.push_request("readings", "application/x-ndjson").body(lines(&records)))
    };
    assert_eq!(push(&project, 0).0, 200);
    eventually("the table", || project.path(".weir/tables/default/readings/_weir/published").exists().then_some(()));

    // The log goes on for as long as the room that it has claimed lasts.
    fill(&project);
    let taken = (1..100).find(|number| push(&project, *number).0 != 200).unwrap();
    let assert_full = |project: &Project| {
        let (status, problem) = push(project, taken);
        assert_eq!((status, &problem["detail"]), (507, &json!("the server's disk is full, so nothing was stored")));
        assert_eq!(project.count("readings"), u64::from(taken) * 10);
    };
    assert_full(&project);
    fill(&project);
    assert_eq!(answer(project.request("POST", "/api/v1/tenants").json(&json!({"name": "north"}))).0, 507);
    project.run(&["backup", "full.tar"]).expect(0);

    project.write("c0.odcs.yaml", readings("1.1.0", 200));
    for end in [Project::kill, Project::kill, Project::stop] {
        end(&mut project);
        fill(&project);
        project.start_with(&SERVE);
        assert_full(&project);
    }

    fs::remove_file(project.path(".weir/ballast")).unwrap();
    eventually("writes to be taken", || (push(&project, taken).0 == 200).then_some(()));
    eventually("the tables", || (project.sql("select unflushed from system.streams") == json!([[0]])).then_some(()));
    assert_eq!(project.count("readings"), u64::from(taken + 1) * 10);
    project.stop();
    project.run(&["doctor"]).expect(0);
    run(Command::new("umount").arg(&data), b"").expect(0);
}
