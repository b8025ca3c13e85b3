use super::*;
use crate::{Document, read, variables};

fn contract(text: &str) -> Contract {
    read(Document::new("c.yaml", text), &variables::none).usable().unwrap_or_else(|it| panic!("{it}\n{text}")).0
}

fn edit(text: &str, property: Option<&str>, new_name: &str) -> Result<Edited> {
    let contract = contract(text);
    Rename::new(&contract, "t", property, new_name)?.edit(&contract, &|_| false)
}

fn renamed(text: &str, property: Option<&str>, new_name: &str) -> String {
    let edited = edit(text, property, new_name).unwrap().text;
    contract(&edited);
    edited
}

#[test]
fn block_style_keeps_its_comments_quotes_and_line_endings() {
    let before = "id: é
version: 'v1.4.2' # bumped by CI
schema:
- name: t
  customProperties:
  - property: weir
    value:
      # when it happened
      time: \"at\"
  properties:
    - name: at   # UTC
      logicalType: timestamp
      customProperties:
        # for the catalogue
        - {property: owner, value: at}
";
    let after = "id: é
version: 'v2.0.0' # bumped by CI
schema:
- name: t
  customProperties:
  - property: weir
    value:
      # when it happened
      time: \"seen: at\"
  properties:
    - name: 'seen: at'   # UTC
      physicalName: at
      logicalType: timestamp
      customProperties:
        # for the catalogue
        - {property: weir, value: {formerly: at}}
        - {property: owner, value: at}
";
    assert_eq!(renamed(before, Some("at"), "seen: at"), after);
    assert_eq!(renamed(&before.replace('\n', "\r\n"), Some("at"), "seen: at"), after.replace('\n', "\r\n"));
    let expected = "- name: u\n  physicalName: t\n  customProperties:\n  - property: weir\n    value:\n      \
                    # when it happened\n      formerly: t\n      time:";
    assert!(renamed(before, None, "u").contains(expected));
}

#[test]
fn a_second_rename_keeps_the_first_name_for_producers() {
    let head = "id: c\nversion: 1.0.0\nschema:\n  - name: t\n    properties:\n      - ";
    for property in ["name: a", "{name: a}", "{name: a, customProperties: []}", "{name: a, # why\n        }"] {
        let twice = contract(&renamed(&renamed(&format!("{head}{property}"), Some("a"), "b"), Some("b"), "null"));
        let Property { name, physical_name, formerly, .. } = &twice.objects[0].properties[0];
        assert_eq!((&**name, physical_name.as_deref(), formerly.as_deref()), ("null", Some("a"), Some("b")));
        assert_eq!(twice.version, "3.0.0");
    }
}

#[test]
fn json_stays_json() {
    let before = r#"{"id": "c", "version": "1", "schema": [{"name": "t", "properties": [{"name": "a"}]}]}"#;
    let after: serde_json::Value = serde_json::from_str(&renamed(before, Some("a"), "b")).unwrap();
    assert_eq!(after["schema"][0]["properties"][0]["customProperties"][0]["value"]["formerly"], "a");
}

const MENTIONS: &str = "id: c
version: 1.0.0
slaProperties: [{property: latency, value: 1, unit: d, element: 't.a, u.a'}, {property: freshness, value: 1d, element: a}]
schema:
  - name: t
    customProperties: [{property: weir, value: {time: a, series: a, read: {unpivot: {name: n, value: a}}}}]
    quality:
      - {metric: duplicateValues, arguments: {properties: [n, a]}, mustBe: 0}
      - {type: sql, query: 'select count(A) from {object}', mustBe: 0}
    properties:
      - {name: a, logicalType: date}
      - {name: n, quality: [{engine: weir, implementation: {test: order, per: [a]}}]}
  - name: u
    relationships: [{from: [u.a], to: [/schema/t/properties/a]}]
    properties:
      - name: a
        logicalType: date
        relationships: [{to: t.a}, {to: 'other.yaml#t.a'}]
        quality: [{engine: weir, implementation: {test: reconcile, with: t, property: a}}]
";

#[test]
fn every_mention_follows_and_namesakes_stay() {
    let column = edit(MENTIONS, Some("a"), "b").unwrap();
    for expected in [
        "element: 't.b, u.a'",
        "element: 'a, t.b'",
        "{time: b, series: b, read: {unpivot: {name: n, value: b}}}",
        "properties: [n, b]",
        "per: [b]",
        "{from: [u.a], to: ['/schema/t/properties/b']}",
        "- name: a\n",
        "[{to: t.b}, {to: 'other.yaml#t.a'}]",
        "with: t, property: b",
    ] {
        assert!(column.text.contains(expected), "no {expected} in {}", column.text);
    }
    assert_eq!(column.not_updated, ["c.yaml:9: select count(A) from {object}"]);

    let object = renamed(MENTIONS, None, "plant.t");
    for expected in ["'plant.t.a, u.a'", "{to: schema/plant.t/properties/a}", "with: plant.t, property: a"] {
        assert!(object.contains(expected), "no {expected} in {object}");
    }
}

#[test]
fn what_is_shared_or_computed_is_left_to_the_author() {
    let refusal = |text: &str| edit(text, Some("a"), "b").unwrap_err().message;
    let objects = "schema:\n  - {name: t, properties: [&shared {name: a}]}\n";
    let shared = format!("id: c\nversion: 1.0.0\n{objects}  - {{name: u, properties: [*shared]}}");
    assert!(refusal(&shared).contains("c.yaml:4: an alias uses this"));
    assert!(refusal(&format!("id: c\nversion: ${{V:-1}}\n{objects}")).contains("comes from a variable"));
    assert!(refusal(&format!("id: c\nversion: >-\n  1.0.0\n{objects}")).contains("not written on one line"));
}
