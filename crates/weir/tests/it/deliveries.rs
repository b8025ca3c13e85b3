//! What reaches a receiver, and what happens when it does not.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

fn delivering(hook: &Receiver, settings: &str) -> Project {
    let project = Project::serving(&[&readings("1.0.0", 500)]);
    project.push("readings", &[reading("old", 0, 0)]);
    project.connector("hook", "webhook", &format!("url: '{}', {settings}", hook.url("/")));
    project.follower("feed", "stream: readings, sinks: [hook]");
    project.run(&["apply", "."]).expect(0);
    project
}

fn changes(requests: &[Request]) -> Vec<Value> {
    requests.iter().flat_map(|it| it.json()["data"]["changes"].as_array().unwrap().clone()).collect()
}

fn values(requests: &[Request]) -> Vec<u32> {
    changes(requests).iter().map(|change| change["record"]["value"].as_f64().unwrap() as u32).collect()
}

fn numbered(numbers: std::ops::Range<u32>) -> Vec<Value> {
    numbers.map(|number| reading(&format!("d{}", number % 9), number, number)).collect()
}

#[test]
fn a_webhook_gets_live_changes_in_order_and_history_only_if_it_asks() {
    for (settings, history) in [("batch: 40", 1), ("batch: 40, backfill: true", 0)] {
        let hook = Receiver::new();
        let project = delivering(&hook, settings);
        project.push("readings", &numbered(1..100));
        project.run(&["retract", "readings", "--where", "value = 7", "--reason", "wrong"]).expect(0);
        project.connector_when("hook", |it| it["delivered"] == 101 - history && it["lag"] == 0);
        let (requests, changes) = (hook.requests(), changes(&hook.requests()));
        assert_eq!(values(&requests), (history..100).chain([7]).collect::<Vec<_>>());
        assert!((3..=5).contains(&requests.len()), "{}", requests.len());
        assert_eq!(changes[0]["backfill"], history == 0);
        let deletion = changes.last().unwrap();
        assert_eq!(
            (&deletion["op"], &deletion["supersedes"]),
            (&json!("delete"), &changes[7 - history as usize]["id"])
        );
    }
}

#[test]
fn a_batch_is_the_same_after_a_kill_though_more_has_come() {
    let hook = Receiver::answering(|_| None);
    let mut project = delivering(&hook, "timeout: 10m");
    project.push("readings", &numbered(1..20));
    hook.awaited(1);
    project.push("readings", &numbered(20..40));
    // The second attempt reads the log, and the third reads files.
    project.kill();
    project.start();
    hook.awaited(2);
    project.stop();
    hook.answer(|_| reply(200, ""));
    project.start();
    let requests = hook.awaited(4);
    assert_eq!(requests[..3].iter().map(|it| (&it.headers["webhook-id"], &it.body)).collect::<BTreeSet<_>>().len(), 1);
    assert_eq!(values(&requests[2..]), (1..40).collect::<Vec<_>>());
}

#[test]
fn a_failure_is_visible_and_retried_no_sooner_than_the_receiver_asks() {
    let hook = Receiver::answering(|_| reply("503 Busy\r\nretry-after: 2", "come back later"));
    let project = delivering(&hook, "");
    project.push("readings", &numbered(1..3));
    let failing = project.connector_when("hook", |it| it["state"] == "failing");
    assert_eq!(
        (&failing["lag"], &failing["last_error"]),
        (&json!(2), &json!("the server answered 503 Service Unavailable: come back later"))
    );
    assert_eq!(project.sql("select state, changes from system.deliveries"), json!([["retrying", 2]]));
    project.run(&["connectors"]).expect(0).says("failing").says("come back later");
    let metrics = answer(project.request("GET", "/metrics")).1;
    assert!(
        metrics.as_str().unwrap().contains("weir_connector_failing{tenant=\"default\",connector=\"hook\"} 1"),
        "{metrics}"
    );

    hook.answer(|_| reply(204, ""));
    project.connector_when("hook", |it| it["state"] == "ok" && it["lag"] == 0);
    let requests = hook.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(2));
    assert_eq!(
        project.sql("select state, attempts, error from system.deliveries"),
        json!([["delivered", requests.len(), null]])
    );
}

#[test]
fn a_refused_change_is_set_aside_alone_and_can_be_sent_again() {
    let is_bad = |request: &Request| values(std::slice::from_ref(request)).contains(&13);
    let hook = Receiver::answering(move |request| if is_bad(request) { reply(422, "unlucky") } else { reply(200, "") });
    let project = delivering(&hook, "");
    project.push("readings", &numbered(1..30));
    let shown = project.connector_when("hook", |it| it["delivered"] == 28);
    assert!(shown["refused"] == 1 && shown["last_error"].as_str().unwrap().contains("unlucky"), "{shown}");
    let taken: Vec<_> = hook.requests().into_iter().filter(|it| !is_bad(it)).collect();
    assert_eq!(values(&taken), (1..30).filter(|it| *it != 13).collect::<Vec<_>>());
    let kept = project.sql("select body from system.deliveries where state = 'refused'");
    assert!(kept[0][0].as_str().unwrap().contains(r#""value":13.0"#), "{kept}");

    hook.answer(|_| reply(200, ""));
    project.run(&["connectors", "resend", "hook"]).expect(0).says("1 change");
    project.connector_when("hook", |it| it["delivered"] == 29 && it["refused"] == 0);
    assert_eq!(hook.requests().last().unwrap().body, kept[0][0]);
    assert_eq!(project.count("system.deliveries where state = 'refused'"), 0);
}

#[test]
fn a_paused_connector_holds_its_changes_until_it_is_resumed() {
    let hook = Receiver::new();
    let mut project = delivering(&hook, "");
    project.run(&["connectors", "pause", "hook"]).expect(0);
    project.push("readings", &numbered(1..4));
    project.across_restarts(|project| {
        drop(project.connector_when("hook", |it| it["state"] == "paused" && it["lag"] == 3))
    });
    assert!(hook.requests().is_empty());
    project.run(&["connectors", "resume", "hook"]).expect(0);
    assert_eq!(values(&hook.awaited(1)), [1, 2, 3]);
}

#[test]
fn changes_that_retention_removes_before_they_are_sent_are_accounted_for() {
    let hook = Receiver::new();
    let mut project = delivering(&hook, "");
    project.apply(&readings("2.0.0", 500).replace("partitions:", "retention: 1d, partitions:")).expect(0);
    project.run(&["connectors", "pause", "hook"]).expect(0);
    project.push("readings", &numbered(1..4));
    project.stop();
    project.start();
    project.push("readings", &[json!({"device": "a", "at": chrono::Utc::now().to_rfc3339(), "value": 9})]);
    project.run(&["connectors", "resume", "hook"]).expect(0);
    assert_eq!(values(&hook.awaited(1)), [9]);
    assert_eq!(project.sql("select changes from system.deliveries where state = 'expired'"), json!([[3]]));
}

#[test]
fn record_text_stays_text_in_push_notices() {
    let (mut project, chat) = (Project::new(), Receiver::new());
    project.write("c0.odcs.yaml", readings("1.0.0", 500));
    project.connector("slack", "slack", "url: {secret: SLACK}");
    project.connector("teams", "teams", "url: {secret: TEAMS}");
    project.connector("ntfy", "ntfy", &format!("url: '{}', topic: ovens", chat.url("/")));
    project.follower("hot", "stream: readings, alert: {when: value > 100, title: '{device}', message: '{{{device}}}', to: [slack, teams, ntfy]}");
    project.start_granting(&[("SLACK", &chat.url("/slack")), ("TEAMS", &chat.url("/teams"))], &[]);
    let text = "<!channel> & [x](y) {value} {{DATE(z)}}\r\nClick: z";
    project.push("readings", &[reading(text, 1, 120), reading(&"é<".repeat(4000), 1, 120)]);
    let requests = chat.awaited(6);
    let sent = |path: &str| requests.iter().filter(|it| it.path == path).map(Request::json).collect::<Vec<_>>();
    let title = text.replace(['\r', '\n'], " ");

    let slack = sent("/slack");
    let escaped = "&lt;!channel&gt; &amp; [x](y) {value} {{DATE(z)}}  Click: z";
    assert_eq!((&slack[0]["text"], &slack[0]["mrkdwn"]), (&json!(escaped), &json!(false)));
    assert_eq!(slack[0]["blocks"][0]["text"], json!({"type": "plain_text", "text": escaped, "emoji": false}));
    assert!(!slack[0].to_string().contains('<') && slack[0]["blocks"][1]["text"]["type"] == "plain_text");
    let length = |block: usize| slack[1]["blocks"][block]["text"]["text"].as_str().unwrap().chars().count();
    assert!(length(0) <= 150 && length(1) <= 3000);

    let card = sent("/teams")[0]["attachments"][0]["content"].clone();
    assert!(card["body"].as_array().unwrap().iter().all(|block| block["type"] == "RichTextBlock"));
    let runs: Vec<_> =
        card["body"][0]["inlines"].as_array().unwrap().iter().map(|run| run["text"].as_str().unwrap()).collect();
    assert!(runs.concat() == title && !card.to_string().contains("{{DATE"), "{card}");

    let message = format!("{{{}}}", text.replace('\r', " "));
    assert_eq!(sent("/")[0], json!({"topic": "ovens", "title": title, "message": message, "priority": 4}));
    assert!(requests.iter().all(|request| !request.headers.contains_key("click")));
}
