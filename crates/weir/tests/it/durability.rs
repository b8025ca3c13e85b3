//! Acknowledged means on disk, SQL sees each record exactly once, and nothing is deleted by default.

use std::collections::BTreeSet;
use std::time::Duration;

use rand::prelude::*;
use serde_json::json;

use crate::support::*;

/// Senders push until the server is killed under them, while it flushes and merges as fast as it can.
#[test]
fn killed_under_load_loses_and_doubles_nothing() {
    let rounds: u32 = std::env::var("WEIR_KILL_ROUNDS").map_or(4, |rounds| rounds.parse().unwrap());
    let keyless = contract("events", "1.0.0", "partitions: 4", &["{name: n, logicalType: integer, required: true}"]);
    let (mut project, mut random) = (Project::new(), StdRng::seed_from_u64(7));
    project.write("events.odcs.yaml", keyless);
    project.write("readings.odcs.yaml", readings("1.0.0", 100));
    let batch = |stream: &str, number: u32| {
        let record = |n: u32| match (stream, n % 10) {
            ("events", 0) => json!({"n": format!("bad {n}")}),
            ("events", _) => json!({"n": n}),
            (_, digit) => reading(&format!("d{}", n % 7), n, if digit == 0 { 999 } else { 1 }),
        };
        lines(&(number * 50..(number + 1) * 50).map(record).collect::<Vec<_>>())
    };
    let mut acknowledged = [("events", 0), ("readings", 0)];
    for _ in 0..=rounds {
        project.start_with(&["serve", ".", "--flush-every", "40ms"]);
        for (stream, sent) in acknowledged {
            // The request that the kill cut off is there whole, or not at all.
            let stored = [project.count(stream), project.count(&format!("quarantine.{stream}"))];
            assert!(
                [sent, sent + 1].map(|sent| [u64::from(sent) * 45, u64::from(sent) * 5]).contains(&stored),
                "{stream}: {sent}, {stored:?}"
            );
        }
        let (server, lifetime) = (project.server_id(), Duration::from_millis(random.random_range(100..900)));
        std::thread::scope(|scope| {
            for (stream, sent) in &mut acknowledged {
                let request = |stream, number: u32| {
                    project.push_request(stream, "application/x-ndjson").header("Idempotency-Key", number)
                };
                scope.spawn(move || {
                    while request(stream, *sent)
                        .body(batch(stream, *sent))
                        .send()
                        .is_ok_and(|reply| reply.status() == 422)
                    {
                        *sent += 1;
                    }
                });
            }
            std::thread::sleep(lifetime);
            let server = rustix::process::Pid::from_raw(server as i32).unwrap();
            rustix::process::kill_process(server, rustix::process::Signal::KILL).unwrap();
        });
        project.kill();
    }
    project.start();
    assert!(acknowledged.iter().all(|(_, sent)| *sent > 0));
    assert_eq!(project.sql("select count(*) - count(distinct n) from events"), json!([[0]]));
    assert_eq!(project.sql("select count(*) - count(distinct at) from readings"), json!([[0]]));
}

#[test]
fn sql_sees_each_record_at_once_and_once_while_tables_are_written() {
    let mut project = Project::new();
    project.write("r.odcs.yaml", readings("1.0.0", 100));
    project.start_with(&["serve", ".", "--flush-every", "20ms"]);
    for second in 0..60 {
        project.push("readings", &[reading("a", second, 1), reading("b", second, 1), reading("c", second, 1)]);
        assert_eq!(
            project.sql("select count(*), sum(value) from readings"),
            json!([[3 * (second + 1), f64::from(3 * (second + 1))]])
        );
    }
    assert!(!files_under(&project.path(".weir/tables/default/readings/_delta_log"), ".json").is_empty());
    let partitions: BTreeSet<_> = project
        .sql("select distinct _partition from readings")
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.to_string())
        .collect();
    assert!(partitions.len() > 1, "three devices should not all share a partition: {partitions:?}");
}

#[test]
fn many_small_requests_at_once_are_all_kept() {
    let mut project = Project::serving(&[&readings("1.0.0", 100)]);
    std::thread::scope(|scope| {
        for device in ["a", "b", "c", "d"] {
            let project = &project;
            scope.spawn(move || {
                (0..150).for_each(|second| _ = project.push("readings", &[reading(device, second, second)]))
            });
        }
    });
    project.across_restarts(|project| {
        assert_eq!((project.count("readings"), project.count("quarantine.readings")), (404, 196));
        assert_eq!(counts(&project.push("readings", &[reading("a", 3, 3)])), [0, 0, 1]);
    });
}

#[test]
fn a_damaged_log_is_named_and_never_served() {
    let mut project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("a-device-to-find", 0, 1)]);
    project.kill();
    let segment = files_under(&project.path(".weir/log"), ".log").remove(0);
    flip_bit(&segment, |bytes| bytes.windows(16).position(|window| window == b"a-device-to-find").unwrap());
    project
        .run(&["serve", "--listen", "127.0.0.1:0"])
        .expect(2)
        .says("the log is damaged")
        .says(segment.file_name().unwrap().to_str().unwrap());
}

#[test]
fn a_contract_that_leaves_the_project_takes_no_data_with_it() {
    let mut project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("a", 0, 1), reading("a", 1, 999)]);
    std::fs::remove_file(project.path("c0.odcs.yaml")).unwrap();
    project.run(&["plan", "."]).expect(0).says("no longer in the project, and kept with all their data");
    project.across_restarts(|project| {
        assert_eq!((project.count("readings"), project.count("quarantine.readings")), (1, 1))
    });

    project.run(&["delete", "readings"]).expect(2).says("has 1 row").says("--yes");
    project.run(&["delete", "readings", "--yes"]).expect(0);
    assert_eq!(files_under(&project.path(".weir/tables"), ".parquet"), [] as [std::path::PathBuf; 0]);
    project.apply(&readings("1.0.0", 100)).expect(0);
    project.across_restarts(|project| assert_eq!(project.count("readings"), 0));
}

#[test]
fn what_a_crash_left_of_a_deleted_stream_goes_at_the_next_start() {
    let mut project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("a", 0, 1), reading("a", 1, 101)]);
    project.stop();
    project.start();
    assert_eq!(counts(&project.push("readings", &[reading("a", 0, 1)])), [0, 0, 1]);
    let files = [".parquet", ".json", ".keys"].map(|ending| files_under(&project.path(".weir"), ending));
    assert!(files.iter().all(|files| !files.is_empty()));
    let saved: Vec<_> = files.iter().flatten().map(|path| (path, std::fs::read(path).unwrap())).collect();
    project.run(&["delete", "readings", "--yes"]).expect(0);
    project.kill();

    // As if the catalog alone had heard of it.
    saved.iter().for_each(|(path, bytes)| project.write(path.to_str().unwrap(), bytes));
    project.start();
    assert!(saved.iter().all(|(path, _)| !path.exists()) && !project.path(".weir/tables/default/readings").exists());
    assert_eq!(project.count("readings"), 0);
}
