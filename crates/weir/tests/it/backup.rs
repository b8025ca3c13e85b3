//! A backup of a running server, and the data folder that is made from it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::*;

fn restored(from: &Project, file: &str) -> Project {
    let mut copy = Project::new();
    copy.run(&["restore", from.path(file).to_str().unwrap()]).expect(0);
    copy.run(&["doctor"]).expect(0);
    copy.start_with(&["serve"]);
    copy
}

#[test]
fn a_round_trip_keeps_everything() {
    let id = "{name: id, logicalType: string, primaryKey: true}";
    let devices = contract("devices", "1.0.0", "mode: upsert, partitions: 4", &[id, "{name: site}"]);
    let events = contract("events", "1.0.0", "", &["{name: n, logicalType: integer}"]);
    let mut project = Project::serving(&[&readings("1.0.0", 100), &devices, &events]);
    let event = |project: &Project, n: u32| {
        let request = project.push_request("events", "application/json").header("Idempotency-Key", n);
        answer(request.body(json!({"n": n}).to_string())).1
    };
    // The first round ends up in tables, and the second only in the log.
    for round in 0..2 {
        project.stop();
        project.start();
        project.push("readings", &[reading("a", round, 1), reading("b", round, 999)]);
        project.push("devices", &[json!({"id": "a", "site": format!("hall {round}")})]);
        event(&project, round);
    }
    project.run(&["tenant", "create", "north"]).expect(0);
    project.run(&["apply", "c0.odcs.yaml", "--tenant", "north"]).expect(0);
    let token = project.run(&["token", "create", "--tenant", "north", "--role", "editor"]).expect(0).out;
    let push_north = |project: &Project| {
        let request = project.request_as(token.trim(), "POST", "/api/v1/streams/readings/records");
        counts(&answer(request.json(&reading("n", 0, 1))).1)
    };
    assert_eq!(push_north(&project), [1, 0, 0]);

    project.run(&["backup", "all.tar", "--token", token.trim()]).expect(2).says("needs the role admin");
    assert!(!project.path("all.tar").exists());
    project.run(&["backup", "all.tar"]).expect(0);
    assert_eq!(project.path("all.tar").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let mut copy = restored(&project, "all.tar");
    let tables = ["readings", "quarantine.readings", "devices", "history.devices", "events"];
    let queries = tables.map(|table| format!("select * from {table} order by _partition, _offset"));
    let counters = "select name, id, rows, received, accepted, quarantined, pending from system.streams order by id";
    for query in queries.iter().map(String::as_str).chain([counters, "select * from system.contracts"]) {
        assert_eq!(copy.sql(query), project.sql(query), "{query}");
    }
    assert_eq!(push_north(&copy), [0, 0, 1]);
    assert_eq!([0, 1, 2].map(|n| event(&copy, n)["repeated"].clone()), [json!(true), json!(true), Value::Null]);
    assert_eq!(counts(&copy.push("readings", &[0, 1, 2].map(|second| reading("a", second, 1)))), [1, 0, 2]);
    copy.across_restarts(|copy| assert_eq!((copy.count("readings"), copy.count("events")), (3, 3)));
    assert!(copy.path(".weir/tables/north/readings/_delta_log").exists());
}

#[test]
fn a_backup_under_load_holds_all_that_was_acknowledged() {
    let mut project = Project::new();
    project.write("r.odcs.yaml", readings("1.0.0", 100));
    project.start_with(&["serve", ".", "--flush-every", "20ms"]);
    let (sent, is_done) = (AtomicU32::new(0), AtomicBool::new(false));
    let acknowledged = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(SeqCst) && sent.load(SeqCst) < 20_000 {
                project.push("readings", &["a", "b", "c"].map(|device| reading(device, sent.load(SeqCst), 1)));
                sent.fetch_add(1, SeqCst);
            }
        });
        let back_up = |number: u32| {
            let before = eventually("more records", || Some(sent.load(SeqCst)).filter(|sent| *sent > 30 * number));
            let file = format!("{number}.tar");
            (before, project.run(&["backup", &file]), file)
        };
        let acknowledged = [1, 2, 3].map(back_up);
        is_done.store(true, SeqCst);
        acknowledged
    });
    for (before, ran, file) in acknowledged {
        ran.expect(0);
        let copy = restored(&project, &file);
        let requests = copy.count("(select distinct at from readings)");
        assert!(requests >= before.into(), "{requests} of {before}");
        assert_eq!(copy.count("readings"), 3 * requests);
        assert_eq!(copy.count(&format!("readings where at >= '{}'", time(requests as u32))), 0);
    }
}

#[test]
fn a_bad_archive_or_a_used_folder_is_refused_and_nothing_is_left() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("a", 0, 1)]);
    project.run(&["backup", "good.tar"]).expect(0);
    project.run(&["restore", "good.tar"]).expect(2).says("is not empty");
    assert_eq!(project.count("readings"), 1);

    let good = fs::read(project.path("good.tar")).unwrap();
    let mut flipped = good.clone();
    flipped[5000] ^= 1;
    let with_entry = |name: &str, kind| {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_cksum();
        [&good[..1024], header.as_bytes(), &good[1024..]].concat()
    };
    let outside = project.path("escaped");
    let archives = [
        (Vec::new(), "cut short"),
        (good[..good.len() / 2].to_vec(), "cut short"),
        (good[..good.len() - 2048].to_vec(), "cut short"),
        (good[1024..].to_vec(), "not a Weir backup"),
        (flipped, "fails its checksum"),
        (with_entry("tables/extra", tar::EntryType::Regular), "fails its checksum"),
        (with_entry("tables/../../escaped", tar::EntryType::Regular), "has no place"),
        (with_entry(outside.to_str().unwrap(), tar::EntryType::Regular), "has no place"),
        (with_entry("tables/link", tar::EntryType::Symlink), "has no place"),
    ];
    fs::create_dir(project.path("empty")).unwrap();
    for (archive, reason) in archives {
        project.write("bad.tar", archive);
        for folder in ["new", "empty"] {
            project.run(&["restore", "bad.tar", "--data", folder]).expect(2).says(reason);
        }
        assert!(!project.path("new").exists() && !outside.exists());
        assert_eq!(fs::read_dir(project.path("empty")).unwrap().count(), 0);
    }
}
