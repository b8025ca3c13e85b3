use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

const SUMMARY: &str = "select count(*), sum(id), sum(id * level) from things";

fn await_mirror(project: &Project, database: &Database) {
    let numbers: Vec<u64> = database.run(SUMMARY).split('|').map(|number| number.parse().unwrap()).collect();
    eventually("the stream to equal the table", || (project.sql(SUMMARY) == json!([numbers])).then_some(()));
}

#[test]
fn a_snapshot_that_is_cut_short_and_a_slot_that_is_lost_are_made_good() {
    let database = Database::new(&format!("{THINGS} insert into things select generate_series(1, 60000), 1;"));
    let mut project = database.mirrored("things", &things(&[]));
    project.counts_after("things", 1);
    project.kill();
    database.run("delete from things where id % 1000 = 1; update things set level = 2 where id % 1000 = 2");
    database.start(&mut project);
    await_mirror(&project, &database);
    let withdrawn = project.count("history.things where _reason = 'not in the table''s snapshot'");
    assert!((10..60).contains(&withdrawn), "{withdrawn} shows that the first snapshot was not cut short");

    project.kill();
    eventually("the slot to be free", || (database.slots("active") == "f").then_some(()));
    database.slots("pg_drop_replication_slot(slot_name)");
    database.run("delete from things where id > 100");
    database.start(&mut project);
    await_mirror(&project, &database);
}

#[test]
fn under_load_nothing_is_lost_or_doubled_when_weir_and_postgresql_are_killed() {
    let server = OwnService::start("postgres");
    let script = format!("{THINGS} insert into things select generate_series(1, 12000), 0;");
    let database = Database::on(server.setting("WEIR_POSTGRES_URL"), &script);
    let mut project = database.mirrored("things", &things(&[]));
    let mut received = project.counts_after("things", 12_000)[0];
    // Each change raises a level by one, so history has a gap where one is lost and a repeat where one is doubled.
    let raise = |rows: &str| format!("update things set level = level + 1 where {rows};");
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in (0..1000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                database.attempt(&format!("{} select pg_sleep(0.02);", raise("id <= 50")).repeat(5));
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        for round in 0..4 {
            // Larger than a batch, so that Weir is killed within it.
            eventually("PostgreSQL", || (database.attempt(&raise("id > 50")).status == 0).then_some(()));
            received = project.counts_after("things", received + 10_000).iter().sum();
            if round == 1 {
                server.crash_and_restart();
            } else {
                project.kill();
                database.start(&mut project);
            }
        }
        is_done.store(true, Ordering::Relaxed);
    });
    await_mirror(&project, &database);
    let changes = database.run("select sum(level + 1) from things").parse().unwrap();
    assert_eq!(project.counts_after("things", changes), [changes, 0, 0]);
    assert_eq!(project.count("(select distinct id, level from history.things)"), changes);
}
