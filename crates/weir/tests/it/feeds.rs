//! The scheduled HTTP source, against small APIs on loopback.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::*;

const KEY: &str = "s3cret/key+1";

fn source(stream: &str, api: &Receiver, settings: &str) -> String {
    let url = api.url("/v1/events");
    format!("kind: Connector\nname: vendor\ntype: http\nstream: {stream}\nsettings: {{url: '{url}', {settings}}}\n")
}

fn asking(contract: &str, api: &Receiver, settings: &str) -> Project {
    let mut project = Project::new();
    project.write("c0.odcs.yaml", contract);
    project.write("vendor.yaml", source("events", api, settings));
    project.start_granting(&[("KEY", KEY)], &[]);
    project
}

fn parameter(request: &Request, name: &str) -> Option<String> {
    let query = request.path.split_once('?')?.1;
    url::form_urlencoded::parse(query.as_bytes()).find(|(own, _)| own == name).map(|(_, value)| value.into_owned())
}

fn number(request: &Request, name: &str) -> Option<u64> {
    parameter(request, name)?.parse().ok()
}

fn numbered(numbers: impl IntoIterator<Item = u64>) -> Vec<Value> {
    numbers.into_iter().map(|n| json!({"n": n})).collect()
}

#[track_caller]
fn await_numbers(project: &Project, count: u64) {
    eventually("the records", || (project.count("(select distinct n from events)") >= count).then_some(()));
    assert_eq!(project.sql("select count(*), max(n) from events"), json!([[count, count - 1]]));
}

#[test]
fn each_way_of_paging_brings_each_record_once() {
    for paging in
        ["link: links.next", "link_header: true", "page: page", "offset: from", "token: more, parameter: from"]
    {
        let api = Receiver::answering(|request| {
            let from = number(request, "page").map(|page| (page - 1) * 3).or(number(request, "from")).unwrap_or(0);
            let next = Some(from + 3).filter(|next| *next < 8);
            let link = next.map(|next| format!("?from={next}"));
            let header = link.as_ref().map(|link| format!("\r\nlink: </>; rel=\"first\", <{link}>; rel=\"next\""));
            let page = json!({"data": numbered(from..8.min(from + 3)), "links": {"next": link}, "more": next});
            reply(format!("200{}", header.unwrap_or_default()), page)
        });
        let mut project = asking(&events(), &api, &format!("every: 1h, records: data, paging: {{{paging}}}"));
        await_numbers(&project, 8);
        project.connector_when("vendor", |it| it["lag"] == 0);
        let asked = api.requests().len();
        project.kill();
        project.start();
        project.connector_when("vendor", |it| it["state"] == "ok");
        assert_eq!((api.requests().len(), project.count("events")), (asked, 8), "{paging}");
    }
}

#[test]
fn credentials_go_to_the_first_origin_only_and_are_stored_nowhere() {
    let secret = regex::bytes::Regex::new("s3cret|YW5uOnMz").unwrap();
    for (settings, sent) in [
        ("auth: {bearer: {secret: KEY}}", "Bearer s3cret/key+1"),
        ("auth: {basic: {user: ann, password: {secret: KEY}}}", "Basic YW5uOnMzY3JldC9rZXkrMQ=="),
        ("headers: {X-Key: {secret: KEY}}", "s3cret/key+1"),
        ("query: {key: {secret: KEY}}", "key=s3cret%2Fkey%2B1"),
    ] {
        let elsewhere = Receiver::answering(|request| match number(request, "n") {
            Some(1) => reply(200, json!({"data": numbered([1]), "next": parameter(request, "back")})),
            _ => reply(200, json!({"data": numbered([2])})),
        });
        let (api, other) = (Receiver::new(), elsewhere.url("/"));
        let back = api.url("/moved");
        api.answer(move |request| {
            let query = request.path.split_once('?').map_or("", |(_, query)| query);
            let echo = format!("{:?} {query}", request.headers);
            match request.path.starts_with("/moved") {
                true => reply(format!("302\r\nlocation: {other}?n=2&{query}"), ""),
                false => reply(
                    200,
                    json!({"data": [{"n": 0, "what": echo}], "next": format!("{other}?n=1&back={back}&{query}")}),
                ),
            }
        });
        let mut project =
            asking(&events(), &api, &format!("every: 1h, records: data, paging: {{link: next}}, {settings}"));
        await_numbers(&project, 3);
        assert_eq!(api.requests().iter().filter(|it| format!("{it:?}").contains(sent)).count(), 2, "{settings}");
        let status = project.connector_when("vendor", |_| true);
        let shown = format!("{:?} {} {status}", elsewhere.requests(), project.sql("select * from events"));
        project.kill();
        let stored = files_under(&project.path(".weir"), "").into_iter().filter_map(|file| std::fs::read(file).ok());
        for bytes in stored.chain([shown.into_bytes(), project.read("server.log").into_bytes()]) {
            assert!(!secret.is_match(&bytes), "{settings}");
        }
    }
}

#[test]
fn an_access_token_is_used_until_it_is_refused() {
    let issued = Arc::new(AtomicU64::new(0));
    let counter = issued.clone();
    let login = Receiver::answering(move |_| {
        reply(
            200,
            json!({"access_token": format!("t{}", counter.fetch_add(1, SeqCst)), "token_type": "bearer", "expires_in": 3600}),
        )
    });
    let api = Receiver::answering(|request| {
        let from = number(request, "from").unwrap();
        let is_valid = request.headers["authorization"] == if from < 2 { "Bearer t0" } else { "Bearer t1" };
        if is_valid { reply(200, json!(numbered(from..4.min(from + 1)))) } else { reply(401, "") }
    });
    let auth = format!(
        "{{oauth2: {{token_url: '{}', client_id: 'a b', client_secret: {{secret: KEY}}, scope: read}}}}",
        login.url("/token")
    );
    await_numbers(&asking(&events(), &api, &format!("every: 1h, paging: {{offset: from}}, auth: {auth}")), 4);
    let request = &login.requests()[0];
    assert_eq!((issued.load(SeqCst), &*request.body), (2, "grant_type=client_credentials&scope=read"));
    // `a+b:s3cret%2Fkey%2B1`
    assert_eq!(request.headers["authorization"], "Basic YStiOnMzY3JldCUyRmtleSUyQjE=");
}

#[test]
fn a_cursor_asks_for_what_is_new_and_a_stream_with_no_key_gets_nothing_twice() {
    let event = |n: u64, at: &str| json!({"n": n, "at": at});
    let held =
        Arc::new(Mutex::new(vec![event(0, &time(1)), event(1, &time(2)), event(2, "2999-01-01T00:00:00+00:00")]));
    let shared = held.clone();
    let api = Receiver::answering(move |request| {
        let (since, mut records) = (parameter(request, "since").unwrap(), shared.lock().unwrap().clone());
        records.retain(|it| it["at"].as_str() >= Some(&since));
        records.reverse();
        reply(200, json!(records))
    });
    let mut project = asking(&events(), &api, "every: 1s, cursor: {parameter: since, from: at, start: '2020'}");
    await_numbers(&project, 3);
    project.kill();
    held.lock().unwrap().extend([event(3, &time(2)), event(4, &time(3))]);
    project.start_granting(&[], &[]);
    api.awaited(api.requests().len() + 3);
    await_numbers(&project, 5);
    let mut asked: Vec<_> = api.requests().iter().map(|it| parameter(it, "since").unwrap()).collect();
    asked.dedup();
    assert_eq!(asked, ["2020".to_owned(), time(2), time(3)]);
}

#[test]
fn retry_after_outlasts_a_restart_and_a_preview_does_not_wait() {
    let api = Receiver::answering(|_| reply("429\r\nretry-after: 3000", ""));
    let mut project = asking(&events(), &api, "every: 1s");
    let status = project.connector_when("vendor", |it| it["state"] == "failing");
    assert!(status["last_error"].as_str().unwrap().contains("asks for a pause"), "{status}");
    api.answer(|_| reply("200\r\ncontent-type: text/csv", "n;what\n0;a\n"));
    project.kill();
    project.start();
    project.run(&["connectors", "test", "vendor"]).expect(0).says("accepted");
    project.connector_when("vendor", |it| it["last_error"].as_str().is_some_and(|it| it.contains("pause")));
    assert_eq!((api.requests().len(), project.count("events")), (2, 0));
}

#[test]
fn a_page_that_cannot_be_read_is_kept_and_asked_for_again() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let shared = is_mended.clone();
    let api = Receiver::answering(move |request| match number(request, "page").unwrap() {
        2 if !shared.load(SeqCst) => reply(200, "<html>Maintenance</html>"),
        page @ 1..=3 => reply(200, json!(numbered([page - 1]))),
        _ => reply(404, ""),
    });
    let project = asking(&events(), &api, "every: 1h, paging: {page: page}, query: {limit: 1}");
    project.connector_when("vendor", |it| it["state"] == "failing");
    is_mended.store(true, SeqCst);
    await_numbers(&project, 3);
    project.connector_when("vendor", |it| it["state"] == "ok" && it["lag"] == 0);
    assert_eq!(api.requests()[0].path, "/v1/events?limit=1&page=1");
    assert_eq!(project.sql("select _raw from quarantine.events"), json!([["<html>Maintenance</html>"]]));
}

#[test]
fn a_server_that_ignores_the_page_is_not_asked_for_ever() {
    let api = Receiver::answering(|_| reply(200, json!(numbered([0]))));
    let project = asking(&events(), &api, "every: 1h, paging: {page: pgae}");
    project.connector_when("vendor", |it| it["last_error"].as_str().is_some_and(|it| it.contains("check `paging`")));
    api.awaited(4);
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert_eq!(api.requests().len(), 4);
    await_numbers(&project, 1);
}

#[test]
fn an_editor_reaches_only_granted_addresses_also_by_a_link() {
    let (other, mut project) = (Receiver::new(), Project::new());
    let link = other.url("/");
    let api = Receiver::answering(move |_| reply(200, json!({"data": numbered([0]), "next": link})));
    project.write("c0.odcs.yaml", events());
    project.start_granting(&[], &["--grant-address", &api.address]);
    let editor = project.run(&["token", "create", "--role", "editor"]).out.trim().to_owned();
    let apply = |api, settings: &str| {
        project.write("vendor.yaml", source("events", api, settings));
        project.run(&["apply", "vendor.yaml", "--token", &editor])
    };
    let login = format!(
        "every: 1h, auth: {{oauth2: {{token_url: '{}', client_id: a, client_secret: {{secret: KEY}}}}}}",
        other.url("/")
    );
    for (api, settings, complaint) in [
        (&other, "every: 1h", "not granted"),
        (&api, &login, "not granted"),
        (&api, "every: 1h, auth: {bearer: plain}", "does not belong in the file"),
        (&api, "every: 1h, paging: {page: p, offset: o}", "exactly one"),
        (&api, "records: data", "either `every`"),
    ] {
        assert_ne!(apply(api, settings).says(complaint).status, 0);
    }
    apply(&api, "schedule: {cron: '0 6 * * *'}, records: data, paging: {link: next}").expect(0);
    project.connector_when("vendor", |it| it["last_error"].as_str().is_some_and(|it| it.contains("not granted")));
    assert_eq!((project.count("events"), other.requests().len()), (1, 0));
}

#[test]
fn pages_get_the_verdict_of_a_push() {
    same_verdict_as_push(|project, records| {
        let records = records.to_vec();
        let api = Receiver::answering(move |request| {
            reply(200, json!(Vec::from_iter(records.iter().skip(number(request, "from").unwrap() as usize).take(11))))
        });
        project.write("vendor.yaml", source("readings", &api, "every: 1h, paging: {offset: from}"));
        project.run(&["apply", "."]).expect(0);
    });
}

#[test]
fn nothing_is_lost_or_doubled_when_the_server_is_killed_and_the_api_starts_anew() {
    const RECORDS: u64 = 20_000;
    for contract in [events(), events().replace("name: n,", "name: n, primaryKey: true,")] {
        // An API that starts anew is away for a request, and then knows none of its earlier tokens.
        let (life, is_away) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicBool::new(false)));
        let shared = (life.clone(), is_away.clone());
        let api = Receiver::answering(move |request| {
            let (life, token) = (shared.0.load(SeqCst), number(request, "token"));
            let from = token.map_or(0, |token| token % 1_000_000);
            let next = Some(from + 200).filter(|next| *next < RECORDS).map(|next| life * 1_000_000 + next);
            match token {
                _ if shared.1.swap(false, SeqCst) => reply(503, ""),
                Some(token) if token / 1_000_000 != life => reply(410, ""),
                _ => reply(200, json!({"data": numbered(from..from + 200), "next": next})),
            }
        });
        let settings = "every: 1h, pause: 20ms, records: data, paging: {token: next, parameter: token}, cursor: {parameter: since, from: n}";
        let mut project = asking(&contract, &api, settings);
        for rows in [1000, 3000, 8000] {
            eventually("some load", || (project.count("events") >= rows).then_some(()));
            project.kill();
            if rows == 3000 {
                life.store(1, SeqCst);
                is_away.store(true, SeqCst);
            }
            project.start();
        }
        await_numbers(&project, RECORDS);
    }
}

#[test]
fn a_promised_page_that_comes_hollow_is_asked_for_again_and_an_escaped_secret_is_hidden() {
    let asked = AtomicU64::new(0);
    let api = Receiver::answering(move |request| match (number(request, "token"), asked.fetch_add(1, SeqCst)) {
        (None, _) => reply(200, r#"{"data": [{"n": 0, "what": "s3cret\/key+1"}], "next": 1}"#),
        (_, 1) => reply(200, ""),
        (_, 2) => reply(200, json!({"data": null})),
        _ => reply(200, json!({"data": numbered([1])})),
    });
    let settings = "every: 1h, records: data, paging: {token: next, parameter: token}, auth: {bearer: {secret: KEY}}";
    let project = asking(&events(), &api, settings);
    await_numbers(&project, 2);
    assert_eq!(project.sql("select what from events where n = 0"), json!([["[secret]"]]));
}

#[test]
fn no_spelling_of_the_future_moves_the_cursor_and_a_wrong_path_is_told() {
    for (past, future) in [("2026-01-01 00:00:00", "2099-01-01 00:00:00"), ("1767225600", "4070908800")] {
        let api = Receiver::answering(move |_| reply(200, json!([{"n": 0, "at": past}, {"n": 1, "at": future}])));
        let project = asking(&events(), &api, "every: 1s, cursor: {parameter: since, from: at}");
        assert_eq!(parameter(&api.awaited(2)[1], "since").unwrap(), past);
        project.write("vendor.yaml", source("events", &api, "every: 1s, cursor: {parameter: since, from: ta}"));
        project.run(&["apply", "."]).expect(0);
        project.connector_when("vendor", |it| it["last_error"].as_str().is_some_and(|it| it.contains("cursor.from")));
        await_numbers(&project, 2);
    }
}

#[test]
fn a_server_that_repeats_its_last_page_has_no_more() {
    let api = Receiver::answering(|request| reply(200, json!(numbered([number(request, "page").unwrap().min(2) - 1]))));
    let project = asking(&events(), &api, "every: 1h, paging: {page: page}");
    api.awaited(3);
    project.connector_when("vendor", |it| it["state"] == "ok" && it["lag"] == 0);
    await_numbers(&project, 2);
}
