use super::*;

/// Each case is an old schema, a new one, and whether that is backward and forward compatible.
#[track_caller]
fn check(kind: &str, cases: impl IntoIterator<Item = (String, String, [bool; 2])>) {
    let project = Project::serving(&[]);
    for (subject, (old, new, [backward, forward])) in cases.into_iter().enumerate() {
        let body = |schema| json!({"schemaType": kind, "schema": schema});
        ok(&project, &format!("POST /subjects/{subject}/versions"), body(&old));
        for (level, expected) in [("BACKWARD", backward), ("FORWARD", forward), ("FULL", backward && forward)] {
            ok(&project, "PUT /config", json!({"compatibility": level}));
            let request = |schema| {
                ok(&project, &format!("POST /compatibility/subjects/{subject}/versions/1?verbose=true"), body(schema))
            };
            assert_eq!(request(&new)["is_compatible"], expected, "{level}: {old} to {new}: {}", request(&new));
            assert_eq!(request(&old)["messages"], json!([]), "{old} with itself");
        }
    }
}

const BOTH: [bool; 2] = [true, true];
const BACKWARD: [bool; 2] = [true, false];
const FORWARD: [bool; 2] = [false, true];
const NEITHER: [bool; 2] = [false, false];

#[test]
fn avro_follows_its_rules_of_resolution() {
    let of = |name: &str, data_type: Value| record(json!([{"name": name, "type": data_type}]));
    let symbols = |symbols: &[&str]| json!({"type": "enum", "name": "E", "symbols": symbols});
    let decimal = |scale| json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale});
    let cases = [
        (record(json!([])), of("a", json!("int")), FORWARD),
        (record(json!([])), record(json!([{"name": "a", "type": "int", "default": 0}])), BOTH),
        (of("a", json!("int")), of("a", json!("long")), BACKWARD),
        (of("a", json!("int")), of("a", json!(["null", "int"])), BACKWARD),
        (of("a", json!("int")), record(json!([{"name": "b", "type": "int", "aliases": ["a"]}])), BACKWARD),
        (of("next", json!(["null", "Pallet"])), of("next", json!(["null", "Pallet", "int"])), BACKWARD),
        (record(json!([])), json!({"type": "record", "name": "Crate", "fields": []}), NEITHER),
        (json!("string"), json!("bytes"), BOTH),
        (json!({"type": "map", "values": "double"}), json!({"type": "map", "values": "float"}), FORWARD),
        (symbols(&["A"]), symbols(&["A", "B"]), BACKWARD),
        (symbols(&["A", "B"]), json!({"type": "enum", "name": "E", "symbols": ["A"], "default": "A"}), BOTH),
        (decimal(2), decimal(3), NEITHER),
    ];
    check("AVRO", cases.map(|(old, new, expected)| (old.to_string(), new.to_string(), expected)));
}

#[test]
fn protobuf_follows_the_wire() {
    let cases = [
        ("int32 a = 1;", "int64 renamed = 1; string b = 2;", BOTH),
        ("int32 a = 1;", "sint32 a = 1;", NEITHER),
        ("float a = 1;", "double a = 1;", NEITHER),
        ("string a = 1;", "repeated bytes a = 1;", BOTH),
        ("int32 a = 1;", "repeated int32 a = 1;", NEITHER),
        ("int32 a = 1;", "E a = 1; enum E { X = 0; }", BOTH),
        ("int32 a = 1;", "optional int32 a = 1; message N {}", BACKWARD),
        ("N a = 1; message N { bool b = 1; }", "N a = 1; message N { string b = 1; }", NEITHER),
        ("map<string, int32> a = 1;", "map<string, string> a = 1;", NEITHER),
        ("oneof o { int32 a = 1; }", "oneof o { int32 a = 1; int32 b = 2; }", BACKWARD),
        ("int32 a = 1; int32 b = 2;", "oneof o { int32 a = 1; int32 b = 2; }", FORWARD),
    ];
    let file = |fields| format!("syntax = 'proto3'; message M {{ {fields} }}");
    let required = ("message M {}".to_owned(), "message M { required int32 a = 1; }".to_owned(), NEITHER);
    check("PROTOBUF", cases.map(|(old, new, expected)| (file(old), file(new), expected)).into_iter().chain([required]));
}

#[test]
fn json_schema_follows_what_each_accepts() {
    let (text, whole) = (json!({"type": "string"}), json!({"type": "integer"}));
    let object = |properties: Value, is_open: bool| json!({"type": "object", "properties": properties, "additionalProperties": is_open});
    let tree = |value: &Value| json!({"$ref": "#/$defs/n", "$defs": {"n": {"properties": {"v": value, "next": {"$ref": "#"}}}}});
    let cases = [
        (object(json!({}), false), object(json!({"a": text}), false), BACKWARD),
        (object(json!({}), true), object(json!({"a": text}), true), FORWARD),
        (object(json!({}), false), object(json!({}), true), BACKWARD),
        (json!({"type": "object"}), json!({"type": "object", "required": ["a"]}), FORWARD),
        (whole.clone(), json!({"type": "number", "description": "any"}), BACKWARD),
        (whole.clone(), text.clone(), NEITHER),
        (text.clone(), json!({"oneOf": [{"type": "null"}, text]}), BACKWARD),
        (json!({"type": ["string", "integer"]}), json!({"anyOf": [whole, text]}), BOTH),
        (json!({"enum": ["a"]}), json!({"enum": ["a", "b"]}), BACKWARD),
        (json!({"maximum": 5}), json!({"exclusiveMaximum": 5}), FORWARD),
        (json!({"minLength": 2}), json!({"minLength": 1}), BACKWARD),
        (json!({"multipleOf": 2}), json!({"multipleOf": 4}), FORWARD),
        (json!({"pattern": "a"}), json!({"pattern": "b"}), NEITHER),
        (json!({"not": {"type": "null"}}), json!({}), BACKWARD),
        (json!({"items": whole}), json!({"items": [whole]}), BACKWARD),
        (json!({"allOf": [{"minimum": 1}, {"maximum": 2}]}), json!({"allOf": [{"maximum": 2}]}), BACKWARD),
        (tree(&whole), tree(&json!({"type": "number"})), BACKWARD),
    ];
    check("JSON", cases.map(|(old, new, expected)| (old.to_string(), new.to_string(), expected)));
}

#[test]
fn a_transitive_level_looks_at_every_version_that_is_not_deleted() {
    let project = Project::serving(&[]);
    let register = |schema: &Value| call(&project, "POST /subjects/a/versions", schema.clone());
    let set = |level| ok(&project, "PUT /config/a", json!({"compatibility": level}));
    register(&pallet(&[]));
    register(&pallet(&[json!({"name": "kg", "type": "int", "default": 0})]));
    let without_default = pallet(&[json!({"name": "kg", "type": "int"})]);
    let could_register = || ok(&project, "POST /compatibility/subjects/a/versions", without_default.clone());
    assert_eq!(could_register(), json!({"is_compatible": true}));
    set("BACKWARD_TRANSITIVE");
    let (status, refusal) = register(&without_default);
    assert!(status == 409 && refusal["message"].as_str().unwrap().contains("version 1 with it, `Pallet.kg`"));
    set("FORWARD_TRANSITIVE");
    assert_eq!(could_register()["is_compatible"], true);
    set("FULL_TRANSITIVE");
    assert_eq!(could_register()["is_compatible"], false);
    ok(&project, "DELETE /subjects/a/versions/1", json!({}));
    assert_eq!(register(&without_default).0, 200);
    assert_eq!(register(&avro(json!("string"))).0, 409);
    set("NONE");
    assert_eq!(register(&avro(json!("string"))).0, 200);
    assert_eq!(get(&project, "/config"), json!({"compatibilityLevel": "BACKWARD"}));
}
