//! Subscriptions: at least once, in order, and each on its own.

use super::*;

fn changes(requests: &[Request]) -> Vec<Value> {
    requests.iter().flat_map(|request| request.json()["data"].as_array().unwrap().clone()).collect()
}

fn flows(receiver: &Receiver, count: usize) -> Vec<Value> {
    let changes = eventually("notifications", || Some(changes(&receiver.requests())).filter(|it| it.len() >= count));
    changes.iter().map(|entity| entity["flow"]["value"].clone()).collect()
}

#[test]
fn fifty_entities_updated_at_once_are_fifty_changes_with_their_units() {
    let (project, receiver) = (Project::serving(&[]), Receiver::new());
    let pumps = |flow| (0..50).map(|number| pump(number, flow, 0)).collect::<Vec<_>>();
    project.upsert(&pumps(1));
    project.ld("POST", "subscriptions/", subscription("all", &receiver.url("/")), 201);
    project.upsert(&pumps(2));
    assert_eq!(flows(&receiver, 50), [2; 50]);
    let delivered =
        changes(&receiver.requests()).into_iter().map(|it| (it["id"].clone(), it["flow"]["unitCode"].clone()));
    assert_eq!(
        delivered.collect::<Vec<_>>(),
        pumps(2).into_iter().map(|it| (it["id"].clone(), json!("MQH"))).collect::<Vec<_>>()
    );
}

#[test]
fn a_receiver_that_was_down_gets_every_change_in_order_after_a_crash_and_holds_up_no_other() {
    let (mut project, healthy) = (Project::serving(&[]), Receiver::new());
    let (down, hung) = (Receiver::answering(|_| reply(503, "")), Receiver::answering(|_| None));
    for (name, receiver) in [("down", &down), ("hung", &hung), ("healthy", &healthy)] {
        project.ld("POST", "subscriptions", subscription(name, &receiver.url("/")), 201);
    }
    project.upsert(&[pump(1, 0, 0), pump(1, 1, 1)]);
    (2..10).for_each(|flow| project.upsert(&[pump(1, flow, flow)]));
    assert_eq!(flows(&healthy, 10), Vec::from_iter(0..10));
    let first_id = down.awaited(2)[0].json()["id"].take();
    let state = project.ld_get("subscriptions/urn:subscription:down")["notification"].take();
    assert_eq!(
        (&state["status"], &state["lastFailureReason"]),
        (&json!("failed"), &json!("the server answered 503 Service Unavailable"))
    );

    project.kill();
    project.start();
    let up = Receiver::new();
    project.ld(
        "PATCH",
        "subscriptions/urn:subscription:down",
        json!({"notification": {"endpoint": {"uri": up.url("/")}}}),
        204,
    );
    assert_eq!(flows(&up, 10), Vec::from_iter(0..10));
    assert_eq!(up.requests()[0].json()["id"], first_id);

    // A clean stop repeats nothing that was taken.
    eventually("the last answer", || {
        let state = project.ld_get("subscriptions/urn:subscription:down")["notification"].take();
        let at = |name: &str| state[name].as_str()?.parse::<chrono::DateTime<chrono::Utc>>().ok();
        (at("lastSuccess") >= at("lastNotification")).then_some(())
    });
    project.stop();
    project.start();
    project.upsert(&[pump(1, 10, 10)]);
    assert_eq!(flows(&up, 11), Vec::from_iter(0..11));
}

#[test]
fn conditions_are_judged_on_the_entity_as_each_change_left_it() {
    let (project, receiver) = (Project::serving(&[]), Receiver::new());
    let mut high = subscription("high", &receiver.url("/"));
    (high["q"], high["watchedAttributes"]) = (json!("flow>5"), json!(["flow"]));
    high["notification"]["showChanges"] = true.into();
    project.ld("POST", "subscriptions", high, 201);
    let renamed = json!({"id": "urn:pump:1", "type": "Pump", "name": "not watched"});
    project.upsert(&[pump(1, 1, 0), pump(1, 9, 1), renamed, pump(1, 2, 2)]);
    project.ld("PATCH", "subscriptions/urn:subscription:high", json!({"isActive": false}), 204);
    project.upsert(&[pump(1, 99, 3)]);
    project.ld("PATCH", "subscriptions/urn:subscription:high", json!({"isActive": true}), 204);
    project.upsert(&[pump(1, 7, 4)]);
    let mut seen = eventually("the last", || {
        Some(changes(&receiver.requests())).filter(|it| it.iter().any(|it| it["flow"]["value"] == 7))
    });
    // An update may cut a delivery short, which is then repeated.
    seen.dedup();
    let steps: Vec<_> = seen.iter().map(|it| json!([it["flow"]["previousValue"], it["flow"]["value"]])).collect();
    assert_eq!(steps, [json!([1, 9]), json!([99, 7])]);
}

#[test]
fn a_refused_notification_is_passed_over() {
    let project = Project::serving(&[]);
    let receiver = Receiver::answering(|request| reply(if request.body.contains("poison") { 400 } else { 200 }, ""));
    project.ld("POST", "subscriptions", subscription("s", &receiver.url("/")), 201);
    project.upsert(&[pump(1, "poison", 0), pump(1, 1, 1)]);
    assert_eq!(flows(&receiver, 2), [json!("poison"), json!(1)]);
    assert_eq!(project.ld_get("subscriptions/urn:subscription:s")["notification"]["timesFailed"], 1);
}

#[test]
fn notifications_show_up_with_the_other_deliveries_and_heed_retry_after() {
    let mut project = Project::serving(&[]);
    let receiver = Receiver::answering(|_| reply("503 Busy\r\nretry-after: 2", ""));
    project.ld("POST", "subscriptions", subscription("s", &receiver.url("/")), 201);
    project.upsert(&[pump(1, 0, 0), pump(1, "poison", 1), pump(1, 2, 2)]);
    let failing = project.connector_when("urn:subscription:s", |it| it["state"] == "failing");
    assert_eq!((&failing["type"], &failing["lag"]), (&json!("subscription"), &json!(3)));
    receiver.answer(|request| reply(if request.body.contains("poison") { 422 } else { 200 }, ""));
    let requests = receiver.awaited(4);
    assert!(requests[1].at - requests[0].at >= std::time::Duration::from_secs(2));

    let rows =
        "select state, from_offset, error from system.deliveries where connector = 'urn:subscription:s' order by 2";
    let refusal = "the server answered 422 Unprocessable Entity";
    let expected = json!([["delivered", "0", null], ["refused", "1", refusal], ["delivered", "2", null]]);
    eventually("the rows", || (project.sql(rows) == expected).then_some(()));
    project.stop();
    project.start();
    assert_eq!(project.sql(rows), expected);
    let info = project.connector_when("urn:subscription:s", |it| it["lag"] == 0);
    assert_eq!(
        json!([info["state"], info["delivered"], info["refused"], info["last_error"]]),
        json!(["ok", 2, 1, refusal])
    );
    let metrics = project.request("GET", "/metrics").send().unwrap().text().unwrap();
    assert!(metrics.contains(r#"weir_connector_delivered{tenant="default",connector="urn:subscription:s"} 2"#));
    project.run(&["connectors"]).expect(0).says("urn:subscription:s");
    project.run(&["connectors", "pause", "urn:subscription:s"]).expect(2).says("is a subscription");
}

#[test]
fn an_editors_subscription_reaches_only_granted_addresses() {
    let (mut project, granted, other) = (Project::new(), Receiver::new(), Receiver::new());
    project.start_with(&["serve", "--grant-address", &granted.address]);
    let editor = project.token_as("default", "editor");
    let as_editor = |method, path: &str, body: Value| {
        answer(project.request_as(&editor, method, &format!("{LD}/{path}")).json(&body)).0
    };
    assert_eq!(as_editor("POST", "subscriptions", subscription("granted", &granted.url("/"))), 201);
    assert_eq!(as_editor("POST", "subscriptions", subscription("other", &other.url("/"))), 201);
    project.ld("POST", "subscriptions", subscription("taken", &granted.url("/admin")), 201);
    assert_eq!(as_editor("PATCH", "subscriptions/urn:subscription:taken", subscription("taken", &other.url("/"))), 204);
    project.upsert(&[pump(1, 1, 0)]);
    assert_eq!(flows(&granted, 1), [1]);
    for name in ["other", "taken"] {
        let reason = eventually("a failure", || {
            let state = project.ld_get(&format!("subscriptions/urn:subscription:{name}"));
            state["notification"]["lastFailureReason"].as_str().map(str::to_owned)
        });
        assert!(reason.contains("--grant-address"), "{reason}");
    }
    assert!(other.requests().is_empty());
}
