//! When windows become final, and what late records and wrong clocks do to them.

use serde_json::json;

use super::*;

const DAY: u32 = 86_400;
const SUMS: &str =
    "select device, date_bin(interval '10 seconds', at) as start, sum(value) as total from readings group by 1, 2";

fn summing(quiet: &str) -> Project {
    Project::with_pipelines(&[readings("1.0.0", 100), pipeline("sums", SUMS, &format!("output: {{quiet: {quiet}}}"))])
}

impl Project {
    fn sums(&self) -> Value {
        self.settle();
        self.sql("select device, total, _final from sums order by device, start")
    }
}

#[test]
fn a_window_shows_its_value_so_far_and_becomes_final_in_silence_even_across_a_crash() {
    let mut project = summing("1h");
    project.push("readings", &[reading("a", 1, 1), reading("a", 3, 2)]);
    assert_eq!(project.sums(), json!([["a", 3.0, false]]));
    project.kill();
    project.write("f1.yaml", pipeline("sums", SUMS, "output: {quiet: 1s}"));
    project.start_flushing();
    eventually("the window to close", || (project.sums() == json!([["a", 3.0, true]])).then_some(()));
    assert_eq!(project.count("system.runs"), 1, "only the first start computes the whole answer");
}

#[test]
fn a_device_stamped_tomorrow_closes_no_window_of_another() {
    let project = summing("1h");
    for record in [reading("A", DAY, 7), reading("B", 1, 2), reading("A", DAY + 10, 1), reading("B", 4, 3)] {
        project.push("readings", &[record]);
        project.settle();
    }
    assert_eq!(project.sums(), json!([["A", 7.0, true], ["A", 1.0, false], ["B", 5.0, false]]));
    project.push("readings", &[reading("B", 10, 4)]);
    assert_eq!(project.sums(), json!([["A", 7.0, true], ["A", 1.0, false], ["B", 5.0, true], ["B", 4.0, false]]));
}

#[test]
fn a_record_that_is_a_day_late_or_corrected_or_retracted_revises_its_window() {
    let project = summing("1h");
    project.push("readings", &[reading("a", 1, 1), reading("a", DAY, 9)]);
    project.settle();
    project.push("readings", &[reading("a", 2, 10)]);
    assert_eq!(project.sums(), json!([["a", 11.0, true], ["a", 9.0, false]]));
    project.push("readings?replace=true&reason=recalibrated", &[reading("a", 2, 20)]);
    assert_eq!(project.sums()[0], json!(["a", 21.0, true]));
    project.change(&[Change::Retract("readings", "value = 1".to_owned())]);
    assert_eq!(project.sums()[0], json!(["a", 20.0, true]));
    project.change(&[Change::Retract("readings", "value = 20".to_owned())]);
    assert_eq!(project.sums(), json!([["a", 9.0, false]]));
    let history =
        project.sql(&format!("select _op, total from history.sums where start = '{}' order by _offset", time(0)));
    assert_eq!(
        history,
        json!([["insert", 1.0], ["update", 11.0], ["update", 21.0], ["update", 20.0], ["delete", 20.0]])
    );
}

#[test]
fn night_shifts_from_a_calendar_or_the_local_day_are_right_across_both_clock_changes() {
    let zoned = |name: &str, more: &str| {
        format!(
            "{{name: {name}, logicalType: timestamp, {more}: true, logicalTypeOptions: {{defaultTimezone: Europe/Berlin}}}}"
        )
    };
    let shifts = contract(
        "shifts",
        "1.0.0",
        "mode: upsert",
        &[&zoned("starts_at", "primaryKey"), &zoned("ends_at", "required")],
    );
    let by_calendar = "select r.device, s.starts_at, count(*) as hours from readings r join shifts s
                       on r.at >= s.starts_at and r.at < s.ends_at group by 1, 2";
    let as_of = "select r.device, s.starts_at, count(*) as hours from readings r asof join shifts s
                 match_condition (r.at >= s.starts_at) where r.at < s.ends_at group by 1, 2";
    let by_day =
        "select local_bin('day', at, 'Europe/Berlin') as starts_at, count(*) as hours from readings group by 1";
    let pipelines = [("calendar", by_calendar), ("nearest", as_of), ("days", by_day)]
        .map(|(name, sql)| pipeline(name, sql, "output: {quiet: 1s}"));

    let mut changes = Vec::new();
    for (month, saturday) in [(3, 28), (10, 24)] {
        let local = |day: u32, hour: u32| format!("2026-{month:02}-{day} {hour:02}:00:00");
        let shift = |day: u32| json!({"starts_at": local(day, 22), "ends_at": local(day + 1, 6)});
        changes.extend([saturday - 1, saturday].map(|day| Change::Push("shifts", shift(day))));
        for (day, hour) in (saturday - 1..saturday + 3).flat_map(|day| (0..24).map(move |hour| (day, hour))) {
            changes.push(Change::Push("readings", json!({"device": "a", "at": local(day, hour) + "Z", "value": 1})));
        }
    }
    converges(&[&[readings("1.0.0", 100), shifts], &pipelines[..]].concat(), &changes, |project| {
        for stream in ["calendar", "nearest"] {
            assert_eq!(
                project.sql(&format!("select hours from {stream} order by starts_at")),
                json!([[8], [7], [8], [9]])
            );
            let closed =
                || project.count(&format!("{stream} where _final and _final_at > starts_at + interval '6 hours'"));
            eventually("the shifts to close", || (closed() == 4).then_some(()));
        }
        let sundays = "select hours, extract(epoch from _final_at - starts_at) / 3600 from days
                       where starts_at in ('2026-03-28T23:00:00Z', '2026-10-24T22:00:00Z') order by starts_at";
        assert_eq!(project.sql(sundays), json!([[23, 23.0], [25, 25.0]]));
    });
}

#[test]
fn windows_whose_input_retention_has_removed_are_frozen() {
    let readings = readings("1.0.0", 100).replace("partitions: 4", "partitions: 4, retention: 1h");
    let mut project = Project::new();
    project.write("f0.yaml", readings);
    project.write("f1.yaml", pipeline("sums", SUMS, ""));
    project.start();
    project.settle();
    project.push("readings", &[reading("a", 1, 1), reading("a", 3, 2)]);
    project.settle();
    project.stop();
    project.start();
    eventually("retention", || (project.count("readings") == 0).then_some(()));
    project.push("readings", &[reading("a", 5, 50)]);
    project.settle();
    project.run(&["pipelines", "run", "sums"]).expect(0);
    assert_eq!(project.sql("select total from sums"), json!([[3.0]]));
}

#[test]
fn a_session_is_final_once_its_gap_has_passed_and_a_late_record_can_join_two() {
    let sessions = "select device, started, count(*) as n from (select device, session_start(at, interval '10 seconds')
                    over (partition by device order by at) as started from readings) group by 1, 2";
    let project = Project::with_pipelines(&[readings("1.0.0", 100), pipeline("runs", sessions, "output: {quiet: 1h}")]);
    let runs = |seconds: &[u32]| {
        project.push("readings", &seconds.iter().map(|second| reading("a", *second, 1)).collect::<Vec<_>>());
        project.settle();
        project.sql("select n, extract(epoch from _final_at - started), _final from runs order by started")
    };
    assert_eq!(runs(&[0, 5]), json!([[2, 15.0, false]]));
    assert_eq!(runs(&[20]), json!([[2, 15.0, true], [1, 10.0, false]]));
    assert_eq!(runs(&[12]), json!([[4, 30.0, false]]));
}

#[test]
fn a_pipeline_that_is_behind_catches_up_from_files_in_steps_that_fit() {
    let one_partition = readings("1.0.0", 100).replace(", partitions: 4", "");
    let hops =
        "select hop(interval '24 minutes', interval '1 second', at) as start, count(*) as n from readings group by 1";
    let mut project = Project::with_pipelines(&[one_partition, pipeline("sums", SUMS, ""), pipeline("hops", hops, "")]);
    let send = |project: &Project, seconds: std::ops::Range<u32>| {
        project.push(
            "readings",
            &seconds.flat_map(|it| ["b", "a"].map(|name| reading(name, it, it % 7))).collect::<Vec<_>>(),
        );
    };
    send(&project, 0..15);
    project.settle();
    for name in ["sums", "hops"] {
        project.run(&["pipelines", "pause", name]).expect(0);
    }
    // With 1,440 windows for each, these are more rows than one step may hold.
    send(&project, 15..800);
    project.stop();
    project.start();
    send(&project, 800..805);
    for name in ["sums", "hops"] {
        project.run(&["pipelines", "resume", name]).expect(0);
    }
    project.assert_converged("after the pause");
    assert_eq!(project.count("system.runs where cause <> 'backfill'"), 0);
}
