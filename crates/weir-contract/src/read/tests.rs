use crate::*;

fn reading(schema: &str) -> Reading {
    let text = format!("apiVersion: v3.1.0\nkind: DataContract\nid: t\nversion: 1.10\nschema:\n{schema}");
    read(Document::new("t.yaml", text), &|name| (name == "LIMIT").then(|| "9".to_owned()))
}

fn findings(property: &str) -> Vec<String> {
    let reading = reading(&format!("- name: t\n  properties:\n  - {property}"));
    reading.diagnostics.iter().map(|diagnostic| reading.contract.document.brief(diagnostic)).collect()
}

#[test]
fn reads_keys_in_position_order_and_makes_them_required() {
    let schema = "- name: t\n  properties:
  - {name: a, logicalType: string, primaryKey: true, primaryKeyPosition: 2}
  - {name: b, logicalType: integer, primaryKey: true, primaryKeyPosition: 1}";
    let (contract, notices) = reading(schema).usable().unwrap();
    assert_eq!((contract.version.as_str(), notices.len()), ("1.10", 0));
    assert_eq!(contract.objects[0].key_names(), ["b", "a"]);
    assert!(contract.objects[0].properties.iter().all(|property| property.required));
}

#[test]
fn reads_the_spellings_of_odcs_3_0() {
    let schema = "- name: t\n  properties:
  - {name: at, logicalType: date, physicalType: timestamp, quality: [{rule: duplicateCount, mustBe: 0}]}
  - {name: n, logicalType: number, logicalTypeOptions: {minimum: 0, exclusiveMinimum: true, maximum: '${LIMIT}'}}";
    let (contract, _) = reading(schema).usable().unwrap();
    let object = &contract.objects[0];
    assert_eq!(object.properties[0].data_type, Type::Timestamp);
    assert_eq!(object.rules[0].check, Check::DuplicateValues(vec!["at".into()]));
    assert!(object.properties[1].limits.minimum.as_ref().unwrap().exclusive);
    assert_eq!(object.properties[1].limits.maximum.as_ref().unwrap().value.text, "9");
    assert_eq!(contract.variables["LIMIT"], "9");
}

#[test]
fn what_would_check_nothing_is_named_with_its_line() {
    for (property, expected) in [
        ("{name: a, requierd: true}", "t.yaml:8: a property has no key `requierd` (did you mean `required`?)"),
        ("{name: a, logicalType: integer, minimum: 0}", "t.yaml:8: `minimum` belongs under `logicalTypeOptions`"),
        ("{name: a, logicalType: strng}", "did you mean `string`?"),
        ("{name: a, logicalType: integer, logicalTypeOptions: {pattern: x}}", "of type integer has no key `pattern`"),
        ("{name: a, quality: [{mustBe: 0}]}", "has no metric"),
        ("{name: a, quality: [{metric: invalidValues, arguments: {validValue: [x]}, mustBe: 0}]}", "`validValues`?"),
        ("{name: a, logicalType: string, logicalTypeOptions: {pattern: '('}}", "not an ECMA-262 pattern"),
        ("{name: '${NOPE}'}", "the variable NOPE is not set"),
        ("{name: _offset}", "a column that Weir adds"),
    ] {
        let found = findings(property);
        assert!(found.iter().any(|line| line.contains(expected)), "{property}: {found:?}");
    }
}

#[test]
fn foreign_keys_by_id_resolve_to_names() {
    let schema = "- {name: parent, id: p, properties: [{name: code, id: c}]}
- {name: child, properties: [{name: ref, relationships: [{to: schema/p/properties/c}]}]}";
    let (contract, _) = reading(schema).usable().unwrap();
    let to = Reference { file: None, object: "parent".into(), properties: vec!["code".into()] };
    assert_eq!(contract.objects[1].rules[0].check, Check::ForeignKey { from: vec!["ref".into()], to });
}
