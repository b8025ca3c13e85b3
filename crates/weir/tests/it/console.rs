//! The console's guards and pages, over HTTP. `tests/outside/console` drives it in a browser.

use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::redirect::Policy;
use serde_json::json;

use crate::support::*;

/// A browser's cookie, and the secret that its forms carry.
struct Visitor {
    http: Client,
    url: String,
    cookie: String,
    secret: String,
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let rest = text.split_once(start).unwrap_or_else(|| panic!("no `{start}` in {text}")).1;
    rest.split_once(end).unwrap().0
}

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

fn encoded(fields: &[(&str, &str)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

impl Visitor {
    fn new(project: &Project) -> Self {
        let http = Client::builder().tls_certs_only([]).no_proxy().redirect(Policy::none()).build().unwrap();
        let mut visitor = Self { http, url: project.url.clone(), cookie: String::new(), secret: String::new() };
        visitor.read_secret("sign-in");
        visitor
    }

    fn signed_in(project: &Project, token: &str) -> Self {
        let mut visitor = Self::new(project);
        visitor.keep_cookie(&visitor.post("sign-in", &[("token", token)]).send().unwrap());
        visitor
    }

    fn read_secret(&mut self, page: &str) {
        self.secret = between(&self.page(page), "name=\"csrf\" value=\"", "\"").to_owned();
    }

    fn keep_cookie(&mut self, response: &Response) {
        self.cookie = header(response, "set-cookie").split(';').next().unwrap().to_owned();
        self.read_secret("sql");
    }

    fn get(&self, page: &str) -> RequestBuilder {
        self.http.get(format!("{}/console/{page}", self.url).trim_end_matches('/')).header("cookie", &self.cookie)
    }

    #[track_caller]
    fn page(&self, page: &str) -> String {
        let (status, text) = answer(self.get(page));
        assert_eq!(status, 200, "{page}: {text}");
        text.as_str().unwrap().to_owned()
    }

    fn post(&self, page: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        let request = self.http.post(format!("{}/console/{page}", self.url)).header("cookie", &self.cookie);
        request.body(encoded(&[&[("csrf", self.secret.as_str())], fields].concat()))
    }
}

fn token(project: &Project, tenant: &str, role: &str) -> String {
    project.run(&["token", "create", "--tenant", tenant, "--role", role]).expect(0).out.trim().to_owned()
}

fn with_one_rejection() -> Project {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &[reading("a", 0, 1), reading("a", 1, 260)]);
    project
}

const QUARANTINE: &str = "quarantine?stream=readings";
const DISCARD: [(&str, &str); 2] = [("action", "discard"), ("reason", "a test")];

#[test]
fn the_connectors_page_shows_why_a_source_fails_and_pauses_it() {
    let project = with_one_rejection();
    project.source("line", "mqtt", "topics: [a]", "description: <b>Line 1</b>");
    project.run(&["apply", "."]).expect(0);
    project.connector_when("line", |it| it["state"] == "failing");
    let visitor = Visitor::signed_in(&project, &project.token);
    assert!(visitor.page("connectors").contains("the server has no MQTT listener"));
    visitor.post("connectors", &[("action", "pause"), ("name", "line")]).send().unwrap();
    let page = visitor.page("connectors");
    assert!(page.contains("paused") && page.contains("&lt;b&gt;Line 1"), "{page}");
}

#[test]
fn a_token_is_traded_for_a_cookie_that_ends_at_sign_out() {
    let project = with_one_rejection();
    let mut visitor = Visitor::new(&project);
    let turned_away = visitor.get(QUARANTINE).send().unwrap();
    assert!(header(&turned_away, "location").starts_with("/console/sign-in?next="));
    assert_eq!(answer(visitor.post("sign-in", &[("token", "wrong")])).0, 401);
    assert_eq!(answer(visitor.post("sign-in", &[("token", &token(&project, "default", "producer"))])).0, 403);

    let fields = [("token", project.token.as_str()), ("next", "//elsewhere.example/console")];
    let entered = visitor.post("sign-in", &fields).header("x-forwarded-proto", "https").send().unwrap();
    assert_eq!(header(&entered, "location"), "/console");
    assert!(header(&entered, "set-cookie").ends_with("; Path=/console; HttpOnly; SameSite=Lax; Secure"));
    visitor.keep_cookie(&entered);
    assert!(!visitor.cookie.contains(&project.token) && !visitor.page("").contains(&project.token));
    let policy = header(&visitor.get("").send().unwrap(), "content-security-policy").to_owned();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    assert_eq!(answer(project.request_as("", "GET", "/api/v1/streams").header("cookie", &visitor.cookie)).0, 401);

    assert_eq!(answer(visitor.post("sign-out", &[])).0, 303);
    assert_eq!(answer(visitor.get("")).0, 303);
}

#[test]
fn partners_have_a_scorecard_and_a_page_each() {
    let project = Project::serving(&[&crate::partners::sales("1.0.0", "partner: till, deliveries: {by: '23:00'}")]);
    let token = crate::partners::partner(&project, "a", "sales");
    let request = project.request_as(&token, "POST", "/api/v1/streams/sales/records?source=<b>day");
    let reply = answer(request.json(&json!([{"till": "a", "n": 1}, {"till": "b", "n": 1}]))).1;
    let visitor = Visitor::signed_in(&project, &project.token);
    assert!(visitor.page("partners").contains("50%"));
    let page = eventually("the deadline", || Some(visitor.page("partner?name=a")).filter(|it| it.contains("23:00:00")));
    assert!(page.contains(reply["delivery"]["id"].as_str().unwrap()) && page.contains("&lt;b&gt;day"));
    assert!(
        visitor.page("partner?name=a&guide=sales").contains(&format!("{}/api/v1/streams/sales/records", project.url))
    );
    assert_eq!(answer(Visitor::new(&project).post("sign-in", &[("token", &token)])).0, 403);
}

#[test]
fn a_form_from_elsewhere_changes_nothing() {
    let project = with_one_rejection();
    let [own, other] = [(); 2].map(|()| Visitor::signed_in(&project, &project.token));
    for refused in [
        own.post(QUARANTINE, &[]).body(encoded(&DISCARD)),
        own.post(QUARANTINE, &[DISCARD[0], DISCARD[1], ("csrf", &other.secret)]),
        own.post(QUARANTINE, &DISCARD).header("sec-fetch-site", "same-site"),
        own.post(QUARANTINE, &DISCARD).header("origin", "http://elsewhere.example"),
        own.post("sign-out", &[("csrf", "")]),
    ] {
        assert_eq!(answer(refused).0, 403);
    }
    own.page(&format!("{QUARANTINE}&{}&csrf={}", encoded(&DISCARD), own.secret));
    assert_eq!(project.count("quarantine.readings"), 1);
    let linked = answer(own.get("sql?query=select+1234*1000").header("sec-fetch-site", "cross-site")).1;
    assert!(
        !linked.as_str().unwrap().contains("1234000") && own.page("sql?query=select+1234*1000").contains("1234000")
    );

    assert_eq!(answer(own.post(QUARANTINE, &DISCARD).header("origin", &project.url)).0, 200);
    assert_eq!(project.count("quarantine.readings"), 0);
}

#[test]
fn a_viewer_changes_nothing_and_a_tenant_sees_only_its_own() {
    let mut project = with_one_rejection();
    let viewer = Visitor::signed_in(&project, &token(&project, "default", "viewer"));
    assert!(!viewer.page(QUARANTINE).contains("name=\"action\""));
    for page in [
        QUARANTINE,
        "contract?stream=readings",
        "entity",
        "entities",
        "new-stream",
        "template?template=rollup",
        "pipeline",
        "incident",
        "sql",
        "query",
    ] {
        assert_eq!(answer(viewer.post(page, &DISCARD)).0, 403, "{page}");
    }
    assert_eq!(answer(viewer.get("files")).0, 403);

    project.run(&["tenant", "create", "north"]).expect(0);
    let north = token(&project, "north", "editor");
    assert_eq!(answer(Visitor::signed_in(&project, &north).post(QUARANTINE, &DISCARD)).0, 404);
    assert_eq!(answer(Visitor::new(&project).post("sign-in", &[("token", &north), ("tenant", "default")])).0, 403);

    project.stop();
    project.start_with(&["serve", ".", "--anonymous", "viewer"]);
    let anonymous = Visitor::new(&project);
    assert!(anonymous.page(QUARANTINE).contains("<mark>260</mark>"));
    assert_eq!(answer(anonymous.post(QUARANTINE, &DISCARD)).0, 403);
    assert_eq!(project.count("quarantine.readings"), 1);
}

#[test]
fn a_device_s_name_is_text_in_pages_and_in_sql() {
    let (project, name) = (with_one_rejection(), "<script>alert('x')</script>\"");
    project.push("readings", &[reading(name, 0, 1), reading(name, 1, "<script>alert(2)")]);
    project.status_when_current();
    let (visitor, series) = (Visitor::signed_in(&project, &project.token), encoded(&[("series", name)]));
    let pages = [format!("device?stream=readings&{series}"), format!("{QUARANTINE}&{series}")];
    for page in pages.iter().map(String::as_str).chain([
        "stream?stream=readings",
        "devices?stream=readings",
        "sql?query=select+*+from+readings",
    ]) {
        let text = visitor.page(page);
        assert!(text.contains("&lt;script&gt;alert(") && !text.contains("<script>"), "{page}");
    }
    assert!(visitor.page(&pages[0]).contains("1 reading<"));
}

#[test]
fn a_chart_of_many_readings_is_small_and_keeps_their_extremes_and_gaps() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    let seconds = (0..20_000).filter(|second| !(5000..6000).contains(second));
    project.push(
        "readings",
        &Vec::from_iter(seconds.map(|second| reading("a", second, if second == 12_345 { 90 } else { second % 7 }))),
    );
    project.status_when_current();
    let period = encoded(&[("from", &time(0)), ("to", &time(20_000))]);
    let page = Visitor::signed_in(&project, &project.token).page(&format!("device?stream=readings&series=a&{period}"));
    assert!(
        page.contains("19,000 readings")
            && page.contains("No readings from 2026-01-01 01:23:19 to 2026-01-01 01:40:00")
    );
    let path = between(between(&page, "<path", ">"), " d=\"", "\"").replace("h0", "");
    let heights: Vec<f64> =
        path.split(['M', 'L']).skip(1).map(|it| it.split_once(' ').unwrap().1.parse().unwrap()).collect();
    assert!((1000..=1200).contains(&heights.len()), "{}", heights.len());
    assert_eq!((path.matches('M').count(), heights.iter().filter(|height| **height < 50.0).count()), (2, 1));
}

#[test]
fn the_sql_page_keeps_every_digit_and_downloads_the_whole_answer() {
    let project = Project::serving(&[&readings("1.0.0", 100)]);
    project.push("readings", &Vec::from_iter((0..1500).map(|second| reading("=a", second, 1))));
    let visitor = Visitor::signed_in(&project, &project.token);
    let page = format!(
        "sql?{}",
        encoded(&[("query", "select device, cast('12345678901234567890.12' as decimal(30,2)) as d from readings")])
    );
    let shown = visitor.page(&page);
    assert!(shown.contains("The first 1,000 rows") && shown.contains("12345678901234567890.12"));
    let file = visitor.page(&format!("{page}&download=csv"));
    assert_eq!((file.lines().count(), file.lines().last()), (1501, Some("'=a,12345678901234567890.12")));
    let (status, refusal) = answer(visitor.get("sql?query=select+*+from+reading"));
    assert!(status >= 400 && refusal.as_str().unwrap().contains("did you mean <code>readings</code>"), "{refusal}");
}

#[test]
fn an_amendment_outlasts_the_file_that_it_amended() {
    let mut project = with_one_rejection();
    let visitor = Visitor::signed_in(&project, &project.token);
    let amending = visitor.post("contract?stream=readings", &[("action", "apply"), ("text", &readings("1.1.0", 300))]);
    assert_eq!(answer(amending).0, 200);
    let exported = visitor.page("files?name=c0.odcs.yaml");
    let version = |project: &Project| project.sql("select version from system.streams");

    project.run(&["apply", "."]).expect(0).says("was amended in the console, and stays so");
    project.write("c0.odcs.yaml", readings("1.0.0", 100) + "# a remark\n");
    project.run(&["rename", "readings.value", "level"]).says("download c0.odcs.yaml from its Files page first");
    project.apply(&readings("1.0.1", 101)).expect(1).says("was amended in the console, and c0.odcs.yaml lacks that");
    project.write("c0.odcs.yaml", readings("1.0.0", 100) + "# a remark\n");
    project.across_restarts(|project| assert_eq!(version(project), json!([["1.1.0"]])));
    assert!(!project.apply(&exported).expect(0).out.contains("console"));
    project.apply(&readings("1.2.0", 400)).expect(0).says("replaces the amendment");
    assert_eq!(version(&project), json!([["1.2.0"]]));
}

#[test]
fn a_form_does_not_act_on_what_came_after_its_page() {
    let project = with_one_rejection();
    let visitor = Visitor::signed_in(&project, &project.token);
    let hidden = |page, name| between(&visitor.page(page), &format!("name=\"{name}\" value=\""), "\"").to_owned();
    let [quarantine, contract] = ["quarantine?stream=readings", "contract?stream=readings"];
    let (until, base) = (hidden(quarantine, "until"), hidden(contract, "base"));
    project.push("readings", &[reading("later", 0, 900)]);
    assert_eq!(
        answer(visitor.post(quarantine, &[("action", "discard"), ("reason", "junk"), ("until", &until)])).0,
        200
    );
    assert_eq!(project.sql("select _series from quarantine.readings"), json!([["later"]]));

    project.apply(&readings("1.1.0", 200)).expect(0);
    let stale = visitor.post(contract, &[("action", "apply"), ("base", &base), ("text", &readings("1.2.0", 300))]);
    assert_eq!((answer(stale).0, project.sql("select version from system.streams")), (409, json!([["1.1.0"]])));
}

#[test]
fn editing_a_value_keeps_its_sub_attributes() {
    let project = Project::serving(&[]);
    let flow = json!({"type": "Property", "value": 1, "unitCode": "MQH", "accuracy": {"type": "Property", "value": 2}});
    let entity = json!({"id": "urn:p:1", "type": "Pump", "flow": flow});
    assert_eq!(answer(project.request("POST", "/ngsi-ld/v1/entities").json(&entity)).0, 201);
    let fields =
        [("action", "save"), ("name", "flow"), ("kind", "number"), ("value", "7"), ("unit", "L2"), ("was", "1")];
    Visitor::signed_in(&project, &project.token).post("entity?id=urn:p:1", &fields).send().unwrap();
    let edited = answer(project.request("GET", "/ngsi-ld/v1/entities/urn:p:1")).1["flow"].take();
    assert_eq!(edited, json!({"type": "Property", "value": 7, "unitCode": "L2", "accuracy": flow["accuracy"]}));
}

#[test]
fn the_demo_s_link_signs_in_once_and_leads_to_no_dead_end() {
    let mut project = Project::new();
    project.start_with(&["demo"]);
    let link = eventually("the link", || {
        Some(project.read("server.log").split_once("/console/")?.1.lines().next()?.to_owned())
    });
    let mut visitor = Visitor::new(&project);
    visitor.keep_cookie(&visitor.get(&link).send().unwrap());
    assert_eq!(answer(Visitor::new(&project).get(&link)).0, 401);
    eventually("an incident", || (project.count("system.incidents where state = 'open'") > 0).then_some(()));

    // Two addresses of each page are enough, for each set of fields.
    let (mut waiting, mut seen) = (vec![String::new()], std::collections::HashMap::<_, Vec<_>>::new());
    while let Some(page) = waiting.pop() {
        for link in visitor.page(&page).split("href=\"/console/").skip(1) {
            let link = link.split('"').next().unwrap().replace("&amp;", "&");
            let alike = seen
                .entry(Vec::from_iter(link.split('&').map(|it| it.split('=').next().unwrap().to_owned())))
                .or_default();
            if alike.len() < 2 && !alike.contains(&link) && !link.contains("download=") {
                alike.push(link.clone());
                waiting.push(link);
            }
        }
    }
    for page in ["device?stream", "incident?id", "entity?id", "pipeline?name", "template?template", "contract?stream"] {
        assert!(seen.keys().any(|fields| fields[0] == page), "no link leads to {page}");
    }
}

#[test]
fn a_join_s_pipeline_leads_to_its_forecast() {
    let places = contract(
        "places",
        "1.0.0",
        "mode: upsert",
        &["{name: device, logicalType: string, primaryKey: true}", "{name: room, logicalType: string}"],
    );
    let pipeline = "kind: Pipeline\nname: placed\nsql: select r.device, r.at, p.room from readings r join places p on r.device = p.device\n";
    let mut project = Project::new();
    project.write("placed.yaml", pipeline);
    project.write("places.odcs.yaml", places);
    project.write("readings.odcs.yaml", readings("1.0.0", 100));
    project.start();
    project.push("places", &[json!({"device": "a", "room": "hall"})]);
    project.push("readings", &[reading("a", 0, 1), reading("a", 1, 1), reading("b", 0, 1)]);
    let visitor = Visitor::signed_in(&project, &project.token);
    assert!(visitor.page("pipeline?name=placed").contains("/console/forecast?stream=placed"));
    assert!(visitor.page("forecast?stream=placed").contains("The inner join</b></td><td class=\"number\">2<"));
}

#[test]
fn a_template_of_two_stages_is_planned_and_started_but_never_over_another() {
    let project = with_one_rejection();
    let visitor = Visitor::signed_in(&project, &project.token);
    let press = |action, within| {
        let fields =
            [("action", action), ("name", "lone"), ("p.first", "readings"), ("p.time", "at"), ("p.within", within)];
        answer(visitor.post("template?template=absence", &fields))
    };
    let (status, page) = press("preview", "5m");
    assert!(status == 200 && page.as_str().unwrap().contains("<code>lone_waiting</code> is made"), "{page}");
    assert!(between(page.as_str().unwrap(), "name=\"p.then_time\"", "</select>").contains("value=\"at\""));
    assert_eq!([press("start", "5m").0, press("start", "9m").0], [303, 409]);
    assert_eq!(project.sql("select name from system.pipelines order by 1"), json!([["lone"], ["lone_waiting"]]));
}

#[test]
fn a_query_is_saved_linked_and_exported_with_the_entities() {
    let project = with_one_rejection();
    let visitor = Visitor::signed_in(&project, &project.token);
    let save = |sql: &str, replace: &str| {
        let fields = [("action", "save"), ("name", "latest"), ("query", sql), ("replace", replace)];
        answer(visitor.post("sql", &fields)).0
    };
    assert_eq!([save("select 1 as one", ""), save("select 2 as two", "")], [303, 409]);
    assert_eq!(save("select value -- a: b\r\nfrom readings", "on"), 303);
    let made = visitor.post("query?name=latest", &[("action", "link")]).send().unwrap();
    let page = header(&made, "location").trim_start_matches("/console/");
    let path = between(&visitor.page(page), "id=\"link\">", "<").replace(&project.url, "");
    assert!(!visitor.page(page).contains(&path) && project.count("system.links") == 1);
    assert!(answer(project.request_as("", "GET", &path)).1.as_str().unwrap().ends_with("value\n1.0\n"));

    let pump = json!({"id": "urn:p:1", "type": "Pump", "code": {"type": "Property", "value": "00417"}});
    let mut measured = pump.clone();
    measured["flow"] = json!({"type": "Property", "value": 4, "observedAt": "2026-01-01T00:00:00Z"});
    assert_eq!(answer(project.request("POST", "/ngsi-ld/v1/entities").json(&measured)).0, 201);
    let mut copy = Project::new();
    copy.write("pumps.yaml", visitor.page("entities?download=Pump"));
    copy.write("latest.yaml", visitor.page("files?name=queries/latest.yaml"));
    copy.start();
    assert_eq!(
        answer(copy.request("GET", "/ngsi-ld/v1/entities/urn:p:1").header("accept", "application/json")).1,
        pump
    );
    assert_eq!(answer(copy.request("GET", "/api/v1/queries")).1[0]["sql"], "select value -- a: b\nfrom readings\n");
}
