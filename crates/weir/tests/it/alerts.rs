//! Episodes: what fires, what resolves, and what pages nobody.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::*;

const HOT: &str = "stream: readings, alert: {when: value > 100, title: '{device} at {value}', to: [hook]}";

fn watching(contract: &str, output: &str) -> (Project, Receiver) {
    let (mut project, hook) = (Project::new(), Receiver::new());
    project.write("c0.odcs.yaml", contract);
    project.webhook("hook", &hook);
    project.follower("hot", output);
    project.start();
    (project, hook)
}

/// Notices come in order, so none is missed before the last one expected.
#[track_caller]
fn expect_notices(hook: &Receiver, expected: &[&str]) {
    let line = |event: Value| {
        format!("{} {}", &event["type"].as_str().unwrap()[6..], event["data"]["title"].as_str().unwrap())
    };
    assert_eq!(hook.awaited(expected.len()).iter().map(|it| line(it.json())).collect::<Vec<_>>(), expected);
}

fn states() -> String {
    let properties = [
        "{name: id, logicalType: string, primaryKey: true}",
        "{name: line, logicalType: string}",
        "{name: level, logicalType: integer}",
    ];
    contract("states", "1.0.0", "mode: upsert, partitions: 4", &properties)
}

fn delete(id: &str) -> Value {
    json!({"id": id, "_op": "delete"})
}

#[test]
fn an_episode_fires_once_and_resolves_once_however_rows_are_batched() {
    let rows: Vec<_> =
        (0..).zip([20, 120, 130, 90, 80, 140]).map(|(second, value)| reading("a", second, value)).collect();
    for size in [1, 6] {
        let (project, hook) = watching(&readings("1.0.0", 500), HOT);
        rows.chunks(size).for_each(|rows| drop(project.push("readings", rows)));
        expect_notices(&hook, &["firing a at 120.0", "resolved a at 120.0", "firing a at 140.0"]);
        let data: Vec<_> = hook.requests().iter().map(|it| it.json()["data"].clone()).collect();
        assert!(data[0]["id"] == data[1]["id"] && data[0]["id"] != data[2]["id"]);
        assert_eq!((&data[0]["series"], &data[0]["record"]["value"]), (&json!({"device": "a"}), &json!(120.0)));
        let episodes = project.sql("select state, notified, started_at from system.alerts order by 3");
        assert_eq!(
            episodes,
            json!([["resolved", true, "2026-01-01T00:00:01Z"], ["firing", true, "2026-01-01T00:00:05Z"]])
        );
    }
}

#[test]
fn a_late_row_changes_nothing_even_after_a_restart() {
    let (mut project, hook) = watching(&readings("1.0.0", 500), HOT);
    project.push("readings", &[reading("a", 10, 120), reading("b", 10, 20)]);
    project.connector_when("hook", |it| it["delivered"] == 1);
    for (second, end) in [(1, Project::kill as fn(&mut Project)), (2, Project::stop)] {
        end(&mut project);
        project.start();
        project
            .push("readings", &[reading("a", second, 20), reading("b", second, 120), reading("a", 10 + second, 125)]);
    }
    project.push("readings", &[reading("a", 20, 20)]);
    expect_notices(&hook, &["firing a at 120.0", "resolved a at 120.0"]);
}

#[test]
fn a_device_stamped_years_ahead_still_alerts() {
    let (project, hook) = watching(&readings("1.0.0", 500), HOT);
    let ahead = |value| json!({"device": "a", "at": format!("2{value:03}-01-01T00:00:00Z"), "value": value});
    project.push("readings", &[ahead(99), reading("a", 1, 120), reading("a", 2, 20), ahead(200), reading("a", 3, 20)]);
    expect_notices(&hook, &["firing a at 120.0", "resolved a at 120.0", "firing a at 200.0", "resolved a at 200.0"]);
}

#[test]
fn retracting_the_newest_row_resolves_and_retracting_another_does_not() {
    let (project, hook) = watching(&readings("1.0.0", 500), HOT);
    project.push("readings", &[reading("a", 1, 110), reading("a", 2, 120), reading("b", 1, 130)]);
    project.run(&["retract", "readings", "--where", "value in (110, 130)", "--reason", "wrong"]).expect(0);
    project.push("readings", &[reading("c", 1, 140)]);
    expect_notices(&hook, &["firing a at 110.0", "firing b at 130.0", "resolved b at 130.0", "firing c at 140.0"]);
}

#[test]
fn history_pages_nobody_until_a_live_row_carries_its_episode_on() {
    let (project, hook) = (Project::serving(&[&readings("1.0.0", 500)]), Receiver::new());
    project.push("readings", &[reading("a", 1, 110), reading("b", 1, 120), reading("c", 1, 130), reading("c", 2, 20)]);
    project.webhook("hook", &hook);
    project.follower("hot", HOT);
    project.run(&["apply", "."]).expect(0);
    project.push("readings", &[reading("a", 5, 20), reading("b", 5, 125), reading("b", 6, 20)]);
    expect_notices(&hook, &["firing b at 125.0", "resolved b at 125.0"]);
    assert_eq!(hook.requests()[0].json()["data"]["started_at"], "2026-01-01T00:00:01Z");
    let episodes = project.sql("select series, state, notified from system.alerts order by 1");
    assert_eq!(episodes, json!([[r#"{"device":"a"}"#, "resolved", false], [r#"{"device":"b"}"#, "resolved", true]]));
}

#[test]
fn the_backfill_of_a_query_pages_nobody() {
    let (project, hook) = (Project::serving(&[&readings("1.0.0", 500)]), Receiver::new());
    project.push("readings", &[reading("a", 1, 110), reading("b", 1, 120)]);
    project.webhook("hook", &hook);
    let sql = "select device, at, value from readings where value > 100";
    project.write(
        "hot.yaml",
        format!("kind: Pipeline\nname: hot\nsql: {sql}\noutput: {{alert: {{title: '{{device}}', to: [hook]}}}}"),
    );
    project.run(&["apply", "."]).expect(0);
    project.push("readings", &[reading("c", 2, 130)]);
    hook.awaited(1);
    project.run(&["retract", "readings", "--where", "device <> 'b'", "--reason", "wrong"]).expect(0);
    eventually("the deletions", || (project.count("hot") == 1).then_some(()));
    project.push("readings", &[reading("d", 3, 140)]);
    expect_notices(&hook, &["firing c", "resolved c", "firing d"]);
}

#[test]
fn an_alert_on_final_windows_is_not_hidden_by_the_open_one() {
    let (project, hook) = (Project::serving(&[&readings("1.0.0", 500)]), Receiver::new());
    project.webhook("hook", &hook);
    let sql =
        "select device, date_bin(interval '10 seconds', at) as start, sum(value) as total from readings group by 1, 2";
    let alert = "{when: _final and total > 100, title: '{device} {total}', to: [hook]}";
    project.write("sums.yaml", format!("kind: Pipeline\nname: sums\nsql: {sql}\noutput: {{alert: {alert}}}"));
    project.run(&["apply", "."]).expect(0);
    project.push("readings", &[reading("a", 1, 60), reading("a", 2, 70), reading("a", 11, 5), reading("a", 21, 5)]);
    expect_notices(&hook, &["firing a 130.0", "resolved a 130.0"]);
}

#[test]
fn within_keeps_old_event_times_from_paging() {
    let (project, hook) = watching(&readings("1.0.0", 500), &HOT.replace("to:", "within: 1h, to:"));
    let recent = json!({"device": "b", "at": chrono::Utc::now().to_rfc3339(), "value": 120});
    project.push("readings", &[reading("a", 1, 110), recent]);
    expect_notices(&hook, &["firing b at 120.0"]);
    assert_eq!(project.count("system.alerts where not notified"), 1);
}

#[test]
fn without_a_condition_a_row_fires_until_it_is_deleted() {
    let (project, hook) = watching(&states(), "stream: states, alert: {to: [hook]}");
    project.push("states", &[json!({"id": "a", "level": 1}), json!({"id": "a", "level": 2}), json!({"id": "b"})]);
    project.push("states", &[delete("a")]);
    project.push("states", &[json!({"id": "a"})]);
    expect_notices(&hook, &["firing hot: a", "firing hot: b", "resolved hot: a", "firing hot: a"]);
}

#[test]
fn with_by_a_series_fires_while_it_has_any_row() {
    let (mut project, hook) = watching(&states(), "stream: states, alert: {by: [line], to: [hook]}");
    let on = |id: &str, line: &str| json!({"id": id, "line": line});
    project.push("states", &[on("a", "one"), on("b", "one")]);
    project.push("states", &[delete("a")]);
    project.push("states", &[delete("b"), on("c", "one")]);
    project.connector_when("hook", |it| it["delivered"] == 1);
    project.kill();
    project.start();
    project.push("states", &[on("c", "two")]);
    expect_notices(&hook, &["firing hot: one", "firing hot: two", "resolved hot: one"]);
}

#[test]
fn a_changed_condition_keeps_the_episodes_that_still_hold_and_a_removed_alert_resolves_them() {
    let (project, hook) = watching(&readings("1.0.0", 500), HOT);
    project.push("readings", &[reading("a", 1, 110), reading("b", 1, 300), reading("c", 1, 20)]);
    hook.awaited(2);
    project.follower("hot", &HOT.replace("value > 100", "value not between 50 and 200"));
    project.run(&["apply", "."]).expect(0);
    hook.awaited(3);
    project.follower("hot", "stream: readings, sinks: [hook]");
    project.run(&["apply", "."]).expect(0);
    expect_notices(&hook, &["firing a at 110.0", "firing b at 300.0", "resolved a at 110.0", "resolved b at 300.0"]);
    assert_eq!(project.count("system.alerts where state = 'firing'"), 0);
}

#[test]
fn a_kill_loses_no_notice_and_keeps_its_id() {
    let (mut project, hook) = watching(&readings("1.0.0", 500), HOT);
    hook.answer(|_| None);
    project.push("readings", &[reading("a", 1, 110)]);
    let unanswered = hook.awaited(1).remove(0);
    project.push("readings", &[reading("a", 2, 20), reading("b", 1, 120)]);
    project.kill();
    hook.answer(|_| reply(200, ""));
    project.start();
    expect_notices(&hook, &["firing a at 110.0", "firing a at 110.0", "resolved a at 110.0", "firing b at 120.0"]);
    let again = hook.requests().remove(1);
    assert_eq!((&again.headers["webhook-id"], &again.body), (&unanswered.headers["webhook-id"], &unanswered.body));
}

#[test]
fn a_webhook_that_never_answers_delays_no_other() {
    let (project, hook) = watching(&readings("1.0.0", 500), HOT);
    let dead = Receiver::answering(|_| None);
    project.connector("dead", "webhook", &format!("url: '{}', timeout: 10m", dead.url("/")));
    project.follower("hot", &HOT.replace("[hook]", "[dead, hook]"));
    project.run(&["apply", "."]).expect(0);
    for number in 1..=20 {
        let pushed = Instant::now();
        project.push("readings", &[reading(&format!("d{number}"), 1, 120)]);
        assert!(hook.awaited(number)[number - 1].at - pushed < Duration::from_secs(10));
    }
    assert_eq!(dead.awaited(1).len(), 1);
    assert_eq!(project.connector_when("dead", |_| true)["lag"], 20);
}

#[test]
fn an_alert_over_a_long_history_starts_again_from_its_checkpoint() {
    let (mut project, hook) = watching(&readings("1.0.0", 500), HOT);
    let rows: String = (1..=260_000).map(|second| format!("d{},{},20\n", second % 7, time(second))).collect();
    project.write("many.csv", format!("device,at,value\n{rows}a,{},120\n", time(9)));
    project.run(&["push", "readings", "many.csv"]).expect(0);
    project.connector_when("hook", |it| it["delivered"] == 1);
    eventually("the checkpoint", || files_under(&project.path(".weir/alerts"), ".json").pop());
    project.kill();
    project.start();
    project.push("readings", &[reading("d1", 0, 130), reading("a", 10, 20)]);
    expect_notices(&hook, &["firing a at 120.0", "resolved a at 120.0"]);
}

#[test]
fn apply_refuses_an_alert_that_could_not_work() {
    let (project, _hook) = watching(&readings("1.0.0", 500), HOT);
    project.connector("files", "parquet", "folder: out");
    for (right, wrong, complaint) in [
        ("[hook]", "[hok]", "did you mean `hook`?"),
        ("[hook]", "[files]", "alerts go to webhook"),
        ("value > 100", "valu > 100", "valu"),
        ("value > 100", "value + 1", "not a condition"),
        ("{device}", "{devise}", "did you mean `device`?"),
        ("{device}", "{device} }", "unmatched"),
        ("to:", "by: [place], to:", "no column `place`"),
        ("to:", "too:", "unknown field `too`"),
    ] {
        project.follower("hot", &HOT.replace(right, wrong));
        assert_ne!(project.run(&["apply", "."]).says(complaint).status, 0);
    }
}
