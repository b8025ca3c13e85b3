use super::*;

fn mapping(text: &str) -> Mapping {
    Mapping::in_file(&format!("mapping: {text}")).unwrap()
}

fn made(text: &str, message: &Message) -> Result<String, String> {
    match mapping(text)
        .apply(message, &Setting { received_at: 1_000_000, sole_key: Some("id"), takes_deletes: true })?
    {
        Content::Mapped(lines) => Ok(String::from_utf8(lines.into()).unwrap()),
        other => panic!("{other:?}"),
    }
}

fn mapped(text: &str, payload: &'static str) -> Result<String, String> {
    made(text, &Message::new("site/a/flow", payload.into()))
}

#[test]
fn values_keep_their_text_and_what_no_field_takes_is_kept() {
    let payload = r#"{"d": {"v": 9007199254740993, "q": 1}, "l": [3.5e-12], "x": NaN}"#;
    let fields = r#"fields: {v: d.v, w: "l[0]", device: {topic: 1}, metric: {topic: -1}, sscc: {constant: 00417}}"#;
    let taken = r#"{"v":9007199254740993,"w":3.5e-12,"device":"a","metric":"flow","sscc":"00417""#;
    assert_eq!(mapped(&format!("{{{fields}}}"), payload).unwrap(), format!(r#"{taken},"d":{{"q":1}},"x":NaN}}"#));
    assert_eq!(mapped(&format!("{{{fields}, rest: drop}}"), payload).unwrap(), format!("{taken}}}"));
}

#[test]
fn one_message_gives_many_records() {
    let lines = mapped("{records: r, fields: {id: $.id}}", r#"{"id": "a", "r": [{"v": 1}, {"v": 2}]}"#).unwrap();
    assert_eq!(lines, "{\"id\":\"a\",\"v\":1}\n{\"id\":\"a\",\"v\":2}");
    let lines = mapped("{fields: {metric: {item: name}, v: .}}", r#"{"t": 21, "h": 40}"#).unwrap();
    assert_eq!(lines, "{\"metric\":\"t\",\"v\":21}\n{\"metric\":\"h\",\"v\":40}");
    let lines = mapped("{format: csv, columns: [a, b], delimiter: ';'}", "1;x\n2;\n").unwrap();
    assert_eq!(lines, "{\"a\":\"1\",\"b\":\"x\"}\n{\"a\":\"2\"}");
    assert_eq!(mapped(r#"{fields: {t: "[0]", v: "[1]"}}"#, "[1, 2]").unwrap(), r#"{"t":1,"v":2}"#);
}

#[test]
fn a_bare_value_needs_a_field() {
    let fields = "fields: {v: ., at: {message: received}}";
    assert_eq!(mapped(&format!("{{{fields}}}"), "0.0").unwrap(), r#"{"v":0.0,"at":"1970-01-01T00:00:01Z"}"#);
    assert_eq!(mapped("{format: text, fields: {v: .}}", "\"ON\"\n").unwrap(), r#"{"v":"\"ON\""}"#);
    assert!(mapped("{fields: {v: a}}", "0.0").unwrap_err().contains("no field takes it"));
    for payload in ["21-5", "007", "21 5", "{\"v\": 1"] {
        assert!(mapped(&format!("{{{fields}}}"), payload).unwrap_err().contains("not valid JSON"), "{payload}");
    }
}

#[test]
fn a_count_becomes_a_time_only_where_it_is_plausible() {
    let time = |payload| mapped("{fields: {at: {path: ., epoch: ms}}}", payload).unwrap();
    assert_eq!(time("1700000000000.5"), r#"{"at":"2023-11-14T22:13:20.000500Z"}"#);
    assert!(time("1700000000").contains("it may be in another unit"));
}

#[test]
fn a_tombstone_deletes_its_key() {
    let tombstone = |key: &'static str| Message { key: Some(key.into()), is_delete: true, ..Message::default() };
    assert_eq!(made("{}", &tombstone("007")).unwrap(), r#"{"id":"007","_op":"delete"}"#);
    assert_eq!(made("{rest: drop}", &tombstone(r#"{"a": 1}"#)).unwrap(), r#"{"a":1,"_op":"delete"}"#);
}

#[test]
fn a_debezium_event_is_its_row_or_its_deletion() {
    let event = |payload| mapped("{format: debezium, fields: {at: {path: $.ts_ms, epoch: ms}}}", payload);
    let updated =
        event(r#"{"op": "u", "before": {"id": 1, "v": 1}, "after": {"id": 1, "v": 2}, "ts_ms": 1700000000000}"#);
    assert_eq!(updated.unwrap(), r#"{"at":"2023-11-14T22:13:20Z","id":1,"v":2}"#);
    assert_eq!(event(r#"{"op": "d", "before": {"id": 1}, "after": null}"#).unwrap(), r#"{"id":1,"_op":"delete"}"#);
    assert!(event(r#"{"op": "t"}"#).unwrap_err().contains("truncated"));
    assert!(event(r#"{"op": "c", "after": null}"#).unwrap_err().contains("not a row"));
    assert!(event(r#"{"id": 1}"#).unwrap_err().contains("not a Debezium event"));
}

#[test]
fn faults_in_the_file_name_their_place() {
    for (text, said) in [
        ("{fields: {v: a..b}}", "fields: v: `a..b` is not a path"),
        ("{fields: {v: {topic: 1, header: h}}}", "exactly one of"),
        ("{fields: {v: {path: a, epoch: days}}}", "`days` is not known"),
        ("{format: text}", "no field takes the text"),
        ("{feilds: {}}", "`feilds` is not known"),
    ] {
        let error = Mapping::in_file(&format!("mapping: {text}")).unwrap_err();
        assert!(error.message.contains(said), "{error}");
    }
}
