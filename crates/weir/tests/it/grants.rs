//! A tenant's connectors reach only the addresses, folders and secrets that the operator grants.

use serde_json::json;

use crate::support::*;

/// The server's own project is the contract alone, so that all else is an editor's.
fn granting(grants: &[&str]) -> Project {
    let mut project = Project::new();
    project.write("c0.odcs.yaml", readings("1.0.0", 500));
    project.write("granted/keep", "");
    project.start_granting(&[], grants);
    project
}

fn apply_as_editor(project: &Project) -> Ran {
    let token = project.run(&["token", "create", "--tenant", "default", "--role", "editor"]).expect(0).out;
    project.run(&["apply", ".", "--token", token.trim()])
}

#[test]
fn an_editor_needs_a_grant_of_the_address_and_an_admin_does_not() {
    let (granted, others, neither) = (Receiver::new(), Receiver::new(), Receiver::new());
    let project =
        granting(&["--grant-address", &granted.address, "--grant-address", &format!("acme={}", others.address)]);
    project.follower("feed", "stream: readings, sinks: [hook]");
    for receiver in [&others, &neither] {
        project.webhook("hook", receiver);
        apply_as_editor(&project).expect(1).says("is not granted").says("--grant-address default=");
    }
    project.webhook("hook", &granted);
    apply_as_editor(&project).expect(0);
    project.push("readings", &[reading("a", 1, 1)]);
    project.connector_when("hook", |it| it["delivered"] == 1);
    project.webhook("hook", &neither);
    project.run(&["apply", "."]).expect(0);
    project.push("readings", &[reading("a", 2, 2)]);
    assert_eq!([&neither, &granted].map(|it| it.awaited(1).len()), [1, 1]);
    assert!(others.requests().is_empty());
}

#[test]
fn a_name_is_checked_by_where_it_leads() {
    let inner = Receiver::new();
    let port = inner.address.rsplit(':').next().unwrap();
    let project = granting(&["--grant-address", "public", "--grant-address", "localhost"]);
    project.connector("hook", "webhook", &format!("url: 'http://localhost:{port}/'"));
    project.connector("mail", "mail", &format!("host: localhost, port: {port}, from: a@a.example, to: [b@a.example]"));
    project.connector("db", "postgres", &format!("host: localhost, port: {port}, database: d, user: u"));
    project.follower("feed", "stream: readings, sinks: [hook, mail, db]");
    apply_as_editor(&project).expect(0);
    project.push("readings", &[reading("a", 1, 1)]);
    for name in ["hook", "mail", "db"] {
        let error = project.connector_when(name, |it| it["state"] == "failing")["last_error"].to_string();
        assert!(error.contains("is not granted"), "{error}");
    }
    assert!(inner.requests().is_empty());
}

#[test]
fn neither_a_redirect_nor_a_proxy_leads_around_the_grant() {
    let (inner, mut project) = (Receiver::new(), Project::new());
    let elsewhere = format!("307 Moved\r\nlocation: {}", inner.url("/"));
    let granted = Receiver::answering(move |_| reply(&elsewhere, ""));
    project.environment = ["HTTP_PROXY", "http_proxy", "ALL_PROXY"].map(|name| (name, inner.url(""))).into();
    project.environment.extend(["NO_PROXY", "no_proxy"].map(|name| (name, String::new())));
    project.write("c0.odcs.yaml", readings("1.0.0", 500));
    project.start_granting(&[], &["--grant-address", &granted.address]);
    project.webhook("hook", &granted);
    project.follower("feed", "stream: readings, sinks: [hook]");
    project.connector("assets", "http", &format!("url: '{}'", granted.url("/{key}")));
    project.write(
        "sites.yaml",
        "kind: Pipeline\nname: sites\nlookup: {connector: assets, from: readings, key: device, fields: {site: string}}",
    );
    apply_as_editor(&project).expect(0);
    project.push("readings", &[reading("a", 1, 1)]);
    for (name, complaint) in [("hook", "307"), ("assets", "is not granted")] {
        let error = project.connector_when(name, |it| it["state"] == "failing")["last_error"].to_string();
        assert!(error.contains(complaint), "{error}");
    }
    assert!(inner.requests().is_empty());
}

#[test]
fn an_editors_files_stay_in_the_granted_folder() {
    let project = granting(&["--grant-folder", "granted"]);
    project.write("other/keep", "");
    std::os::unix::fs::symlink(project.path("other"), project.path("granted/link")).unwrap();
    project.follower("feed", "stream: readings, sinks: [files]");
    for folder in ["../other", "new/../../other", "link", "link/new", project.path("other").to_str().unwrap()] {
        project.connector("files", "parquet", &format!("folder: '{folder}'"));
        apply_as_editor(&project).expect(1).says("is not granted");
    }
    project.connector("files", "parquet", "folder: exports");
    apply_as_editor(&project).expect(0);
    project.push("readings", &[reading("a", 1, 1)]);
    eventually("a file", || files_under(&project.path("granted/exports/feed"), ".parquet").pop());
}

#[test]
fn a_secret_is_named_and_never_written_or_read_from_the_environment() {
    let (mut project, hook) = (Project::new(), Receiver::new());
    project.environment =
        vec![("OURS", hook.url("/ours")), ("THEIRS", hook.url("/theirs")), ("UNGRANTED", hook.url("/"))];
    project.start_granting(&[], &["--grant-secret", "OURS", "--grant-secret", "acme=THEIRS"]);
    for (type_name, settings, complaint) in [
        ("slack", "url: {secret: UNGRANTED}", "--grant-secret default=UNGRANTED"),
        ("slack", "url: {secret: THEIRS}", "is not granted"),
        ("slack", &format!("url: '{}'", hook.url("/")), "write {secret: NAME}"),
        ("webhook", "url: '${OURS}'", "url"),
        ("webhook", &format!("url: 'http://u:p@{}/'", hook.address), "a URL with a login"),
        ("webhook", "url: {secret: OURS}, headers: {Authorization: x}", "write {secret: NAME}"),
        ("webhook", "url: {secret: OURS}, signing_key: {secret: OURS}", "base64"),
        ("webhook", "url: {secret: OURS}, bach: 1", "unknown setting `bach`"),
        ("pigeon", "", "`webhook`"),
    ] {
        project.connector("chat", type_name, settings);
        assert_ne!(project.run(&["apply", "."]).says(complaint).status, 0);
    }
    project.connector("chat", "slack", "url: {secret: OURS}");
    project.run(&["apply", "."]).expect(0);
}

#[test]
fn no_secret_comes_back_though_the_receiver_repeats_it() {
    let echo = Receiver::answering(|request| match request.path.starts_with("/assets") {
        true => reply(200, json!({"site": request.headers["authorization"]})),
        false => reply(500, format!("{request:?}")),
    });
    let mut project = Project::new();
    project.environment = vec![("WEIR_LOG", "debug".to_owned())];
    project.write("c0.odcs.yaml", readings("1.0.0", 500));
    project.connector("chat", "slack", "url: {secret: URL}");
    project.connector(
        "hook",
        "webhook",
        &format!("url: '{}', headers: {{Authorization: {{secret: TOKEN}}}}", echo.url("/")),
    );
    project.connector(
        "assets",
        "http",
        &format!("url: '{}', headers: {{Authorization: {{secret: TOKEN}}}}", echo.url("/assets/{key}")),
    );
    project.follower("feed", "stream: readings, sinks: [chat, hook]");
    project.write(
        "sites.yaml",
        "kind: Pipeline\nname: sites\nlookup: {connector: assets, from: readings, key: device, fields: {site: string}}",
    );
    project.start_granting(&[("URL", &echo.url("/services/hush-path")), ("TOKEN", "Bearer hush-token")], &[]);
    project.push("readings", &[reading("a", 1, 1)]);
    ["chat", "hook"].iter().for_each(|name| drop(project.connector_when(name, |it| it["state"] == "failing")));
    eventually("the lookup", || (project.count("sites") == 1).then_some(()));
    assert_eq!(format!("{:?}", echo.requests()).matches("hush").count(), echo.requests().len());

    for path in ["/api/v1/connectors", "/api/v1/pipelines", "/metrics"] {
        let (status, shown) = answer(project.request("GET", path));
        assert!(status == 200 && !shown.to_string().contains("hush"), "{shown}");
    }
    assert_eq!(project.sql("select site from sites"), json!([["[secret]"]]));
    project.kill();
    let stored = files_under(&project.path(".weir"), "").into_iter().chain([project.path("server.log")]);
    for file in stored.filter(|path| path.is_file()) {
        assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains("hush"), "{}", file.display());
    }
}
