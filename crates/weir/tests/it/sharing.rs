//! What is handed to people outside Weir: links to saved queries, and the static site.

use serde_json::{Value, json};

use crate::support::*;

const TOTALS: &str =
    "kind: Query\nname: totals\nsql: select device, sum(value) as total from readings group by 1 order by 1\n";

fn fetched(project: &Project, url: &str) -> (u16, String) {
    assert!(url.starts_with(&project.url), "{url}");
    let http = reqwest::blocking::Client::builder().tls_certs_only([]).no_proxy().build().unwrap();
    let response = http.get(url).send().unwrap();
    (response.status().as_u16(), String::from_utf8(response.bytes().unwrap().into()).unwrap())
}

#[test]
fn a_link_gives_a_fresh_answer_with_no_token_until_it_is_revoked() {
    let mut project = Project::new();
    project.write("readings.odcs.yaml", readings("1.0.0", 100));
    project.write("queries/totals.yaml", TOTALS);
    project.start();
    project.push("readings", &[reading("=cmd", 0, 1), reading("süd", 0, 2)]);
    let link = |project: &Project| {
        let made =
            project.run(&["queries", "link", "totals", "--note", "accounts", "--format", "json"]).expect(0).json();
        ["id", "url"].map(|name| made[name].as_str().unwrap().replace(&project.url, ""))
    };
    let ([id, path], [_, other]) = (link(&project), link(&project));
    let get = |project: &Project, path: &str| fetched(project, &format!("{}{path}", project.url));
    assert_eq!(get(&project, &path), (200, "\u{feff}device,total\n'=cmd,1.0\nsüd,2.0\n".to_owned()));

    let secret = path.split('/').nth(3).unwrap();
    assert_eq!(answer(project.request_as(secret, "GET", "/api/v1/streams")).0, 401);
    assert!(!project.sql("select * from system.links").to_string().contains(secret));
    project.run(&["tenant", "create", "north"]).expect(0);
    for wrong in [path.replace("default", "north"), path.replace("default", "nowhere"), path.replace(secret, &id)] {
        assert_eq!(get(&project, &wrong).0, 404, "{wrong}");
    }
    let viewer = project.run(&["token", "create", "--role", "viewer"]).expect(0).out;
    project.run(&["queries", "link", "totals", "--token", viewer.trim()]).expect(2).says("needs the role editor");

    project.run(&["queries", "revoke", "totals", &id]).expect(0);
    project.push("readings", &[reading("süd", 1, 5)]);
    project.across_restarts(|project| {
        assert_eq!(get(project, &path).0, 404);
        assert!(get(project, &other).1.ends_with("süd,7.0\n"));
    });
    project.run(&["queries", "delete", "totals"]).expect(0);
    project.run(&["apply", "."]).expect(0);
    assert_eq!(project.run(&["queries", "--format", "json"]).expect(0).json()[0]["links"], json!([]));
    assert_eq!(get(&project, &other).0, 404);

    project.write("queries/totals.yaml", "kind: Query\nname: totals\nsql: delete from readings\n");
    project.run(&["apply", "."]).expect(1).says("only queries can be run");
}

fn page_of(project: &Project, name: &str) -> Option<String> {
    let pages = files_under(&project.path("site"), ".html");
    let page = pages.iter().find(|path| path.file_name().unwrap().to_str().unwrap().starts_with(name))?;
    Some(std::fs::read_to_string(page).unwrap())
}

#[test]
fn the_site_has_contracts_with_no_server_and_touches_only_its_own_files() {
    let project = Project::new();
    let described = "{name: id, logicalType: integer, required: true, description: '<script>alert(1)</script>'}";
    project.write("orders.odcs.yaml", contract("orders", "1.0.0", "", &[described]));
    project.write("readings.odcs.yaml", readings("1.0.0", 100));
    project.write("site/notes.html", "mine");
    project.run(&["docs"]).expect(0).says("no scores or checks");
    assert!(page_of(&project, "readings").unwrap().contains("required; at most 100"));
    let orders = page_of(&project, "orders").unwrap();
    assert!(orders.contains("&lt;script&gt;") && !orders.contains("<script"));

    project.run(&["docs", "readings.odcs.yaml"]).expect(0);
    assert_eq!((page_of(&project, "orders"), project.read("site/notes.html")), (None, "mine".to_owned()));
    project.write("site/index.html", "mine");
    project.run(&["docs"]).expect(2).says("is not Weir's");
    assert_eq!(project.read("site/index.html"), "mine");
}

#[test]
fn the_site_shows_the_latest_checks_however_many_came_before() {
    let mut project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("a", 0, 1), reading("a", 1, 260)]);
    project.status_when_current();
    project.write(
        "orders.yaml.txt",
        contract("orders", "1.0.0", "", &["{name: id, logicalType: integer, required: true}"]),
    );
    project.write("orders.csv", "id,note\n1,a\n,b\n");
    let report = project.run(&["check", "orders.yaml.txt", "orders.csv", "--format", "json"]).expect(1).json();
    let publish = |project: &Project, day: u32| {
        let mut dated = report.clone();
        dated["checked_at"] = time(day * 86_400).into();
        assert_eq!(answer(project.request("POST", "/api/v1/checks/nightly").json(&dated)).0, 204);
    };
    (0..20).for_each(|day| publish(&project, day));
    assert_eq!(project.count("system.recent_scores where source = 'nightly'"), 20);
    (20..45).rev().for_each(|day| publish(&project, day));

    let newest = "select * from system.scores where source = 'nightly' order by window_start desc limit 30";
    let columns = "window_start, window_end, \"rows\", rejected, completeness, accuracy";
    project.across_restarts(|project| {
        let of = |table: &str| -> Value { project.sql(&format!("select {columns} from ({table}) order by 1")) };
        assert_eq!(of("select * from system.recent_scores where source = 'nightly'"), of(newest));
    });
    project.run(&["docs"]).expect(0);
    let orders = page_of(&project, "orders").unwrap();
    assert!(
        orders.contains("2026-02-14 00:00")
            && orders.contains("2026-01-16 00:00")
            && !orders.contains("2026-01-15 00:00")
    );
    assert_eq!(orders.matches("<div><code>id: required</code></div>").count(), 30, "{orders}");
    let readings = page_of(&project, "readings").unwrap();
    assert!(readings.contains("The stream's windows") && readings.contains("value: maximum"), "{readings}");
}
