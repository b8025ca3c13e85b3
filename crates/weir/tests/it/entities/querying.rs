//! The query language, places, pages and `@context`s.

use super::*;

fn point(x: f64, y: f64) -> Value {
    json!({"type": "Point", "coordinates": [x, y]})
}

fn plant() -> Project {
    let project = Project::serving(&[]);
    let yard = json!({"type": "Polygon", "coordinates": [[[13.0, 52.0], [14.0, 52.0], [14.0, 53.0], [13.0, 52.0]]]});
    project.upsert(&[
        json!({"id": "urn:a", "type": "Pump", "n": 1, "tags": ["x", "y"], "name": "A;1", "location": point(13.5, 52.1),
            "in": {"object": "urn:yard"}, "t": {"value": {"deep": 5}, "observedAt": time(10), "by": {"value": "me"}}}),
        json!({"id": "urn:b", "type": ["Pump", "Asset"], "n": 2.0, "tags": "y", "location": point(13.501, 52.1)}),
        json!({"id": "urn:c", "type": "Valve", "n": "2", "at": "2026-01-01T01:00:00+01:00", "location": point(179.999, 0.0)}),
        json!({"id": "urn:yard", "type": "Area", "name": "Yard", "location": yard}),
    ]);
    project
}

#[test]
fn conditions_find_what_they_say() {
    let (project, path) = (plant(), format!("{LD}/entities"));
    let cases = [
        ("n==2", "b"),
        ("n==\"2\"", "c"),
        ("n!=2", "a c"),
        ("n==1..2;tags==\"x\"", "a"),
        ("n==1,2|name~=^Y", "a b yard"),
        ("(n<2|n>=2);tags!=\"x\"", "b"),
        ("name==\"A;1\"", "a"),
        ("!n", "yard"),
        ("at==2026-01-01T00:00:00Z", "c"),
        ("t[deep]>4;t.by==\"me\";t.observedAt<2026-01-02", "a"),
        ("in{name}==\"Yard\"", "a"),
        ("in{Pump:name}==\"Yard\"", ""),
    ];
    for (q, found) in cases {
        assert_eq!(project.found(&path, &[("q", q)]), found, "{q}");
    }
    assert_eq!(project.found(&path, &[("type", "(Pump;Asset),Valve")]), "b c");
    assert_eq!(project.found(&path, &[("type", "*"), ("orderBy", "name;desc,n")]), "yard a b c");

    project.ld("PATCH", "entities/urn:a/attrs/n", json!({"value": 2}), 204);
    assert_eq!([("q", "n==2"), ("q", "n==1")].map(|query| project.found(&path, &[query])), ["a b", ""]);
    for q in ["n==", "(n==1", "n==1;;n==2", "n=1", "name~=(", &format!("{}n{}", "(".repeat(99), ")".repeat(99))] {
        assert_eq!(answer(project.request("GET", &path).query(&[("q", q)])).0, 400, "{q}");
    }
}

#[test]
fn places_are_found_by_distance_and_by_shape() {
    let (project, path) = (plant(), format!("{LD}/entities"));
    // A thousandth of a degree is 68 m at this latitude, and 111 m at the equator.
    let cases = [
        ("near;maxDistance==65", "Point", "[13.5,52.1]", "a yard"),
        ("near;maxDistance==70", "Point", "[13.5,52.1]", "a b yard"),
        ("near;minDistance==70", "Point", "[13.5,52.1]", "c"),
        ("near;maxDistance==250", "Point", "[-179.999,0]", "c"),
        ("contains", "Point", "[13.9,52.5]", "yard"),
        ("within", "Polygon", "[[[13.5005,52],[15,52],[15,53],[13.5005,53],[13.5005,52]]]", "b"),
        ("overlaps", "Polygon", "[[[13.5005,52],[15,52],[15,53],[13.5005,53],[13.5005,52]]]", "yard"),
        ("disjoint", "LineString", "[[13,52.5],[15,52.5]]", "a b c"),
    ];
    for (georel, geometry, coordinates, found) in cases {
        let query = [("georel", georel), ("geometry", geometry), ("coordinates", coordinates)];
        assert_eq!(project.found(&path, &query), found, "{query:?}");
    }
}

#[test]
fn links_lead_through_every_page() {
    let project = Project::serving(&[]);
    project.upsert(&(0..250).map(|number| pump(number, number % 2, 0)).collect::<Vec<_>>());
    let (mut next, mut ids) = (Some(format!("{LD}/entities?q=flow==1&count=true&limit=50")), Vec::new());
    while let Some(path) = next {
        let reply = project.request("GET", &path).send().unwrap();
        assert_eq!(reply.headers()["ngsild-results-count"], "125");
        let links = reply.headers().get_all("link").into_iter().map(|link| link.to_str().unwrap());
        next = links.filter_map(|link| Some(link.split_once(">;rel=\"next\"")?.0[1..].to_owned())).next();
        ids.extend(reply.json::<Vec<Value>>().unwrap().into_iter().map(|mut entity| entity["id"].take()));
    }
    assert_eq!(ids, (1..250).step_by(2).map(|number| format!("urn:pump:{number}")).collect::<Vec<_>>());
}

#[test]
fn a_long_history_comes_in_ranges() {
    let mut project = Project::new();
    project.start_with(&["serve", "--temporal-page", "2"]);
    project.upsert(&[0, 1, 2].map(|second| pump(1, second, second)));
    let get =
        |query: &str| project.request("GET", &format!("{LD}/temporal/entities/urn:pump:1?{query}")).send().unwrap();
    let first = get("");
    assert_eq!(first.status(), 206);
    assert_eq!(first.headers()["content-range"], "date-time 2026-01-01T00:00:00Z-2026-01-01T00:00:01Z/*");
    let rest = get("timerel=after&timeAt=2026-01-01T00:00:01.000001Z");
    assert_eq!((rest.status().as_u16(), &rest.json::<Value>().unwrap()["flow"][0]["value"]), (200, &json!(2)));
}

#[test]
fn a_context_is_preloaded_or_fetched_from_a_granted_address_and_no_other() {
    let context = json!({"@context": {"ex": "https://example.org/", "Pump": "ex:Pump", "flow": {"@id": "ex:rate"}}});
    let [granted, other] = [0; 2].map(|_| {
        let context = context.clone();
        Receiver::answering(move |_| reply(200, &context))
    });
    let elsewhere = other.url("/c");
    let redirecting = Receiver::answering(move |_| reply(format!("302 Found\r\nlocation: {elsewhere}"), ""));
    let mut project = Project::new();
    project.write("c.jsonld", context.to_string());
    let grants = ["--grant-address", &granted.address, "--grant-address", &redirecting.address];
    project.start_with(&[&["serve", "--context", "https://plant.example/c=c.jsonld"], &grants[..]].concat());
    let with = |project: &Project, url: &str, method: &str, path: &str, body: Value| {
        let link = format!("<{url}>; rel=\"http://www.w3.org/ns/json-ld#context\"");
        project.call(method, &format!("{LD}/{path}"), &[("link", &link)], body)
    };
    assert_eq!(with(&project, "https://plant.example/c", "POST", "entities", pump(1, 4, 0)).0, 201);
    let simplified = "entities/urn:pump:1?options=keyValues";
    let expanded = json!({"id": "urn:pump:1", "type": "https://example.org/Pump", "https://example.org/rate": 4});
    assert_eq!(project.ld_get(simplified), expanded);

    for url in [other.url("/c"), redirecting.url("/c")] {
        let (status, problem) = with(&project, &url, "GET", simplified, Value::Null);
        assert_eq!((status, &problem["title"]), (503, &json!("LdContextNotAvailable")));
        assert!(problem["detail"].as_str().unwrap().contains("is not granted"), "{problem}");
    }
    assert!(other.requests().is_empty());
    // What was fetched once is kept, so it serves even when the grant is gone.
    project.across_restarts(|project| {
        let (_, entity) = with(project, &granted.url("/c"), "GET", simplified, Value::Null);
        assert_eq!(entity, json!({"id": "urn:pump:1", "type": "Pump", "flow": 4}));
    });
    assert_eq!(granted.requests().len(), 1);
}
