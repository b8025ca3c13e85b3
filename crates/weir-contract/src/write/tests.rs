use std::collections::BTreeMap;

use crate::*;

fn usable(text: &str) -> Contract {
    let reading = read(Document::new("t.yaml", text), &variables::none);
    assert!(reading.diagnostics.iter().all(|it| it.level == Level::Note), "{text}\n{:?}", reading.diagnostics);
    reading.contract
}

fn holding(property: Property) -> Contract {
    let object = Object { name: "t".into(), properties: vec![property], ..Object::default() };
    Contract { id: "t".into(), version: "1.0.0".into(), objects: vec![object], ..Contract::default() }
}

#[test]
fn every_part_of_the_model_reads_back() {
    let first = usable(include_str!("everything.odcs.yaml"));
    let second = usable(&write(&first));
    assert_eq!(second.objects, first.objects);
    assert_eq!(second.servers, first.servers);
    let heading = |it: Contract| (it.id, it.name, it.version, it.description, it.owner);
    assert_eq!(heading(second), heading(first));
}

#[test]
fn any_text_stays_that_text() {
    let pieces = [
        "",
        " ",
        "\n",
        "\r",
        "\t",
        "a",
        "00417",
        "NO",
        "null",
        "~",
        ": ",
        ":",
        " #",
        "'",
        "\"",
        "\\",
        "- ",
        ",",
        "]",
        "{",
        "*",
        "---",
        "<<",
        "é",
        "\0",
        "\u{85}",
        "\u{2028}",
        "\u{feff}",
        "${HOME}",
        "${A:-b}",
        "${object}",
    ];
    for text in pieces.iter().flat_map(|a| pieces.iter().flat_map(move |b| [format!("{a}{b}"), format!("x{a}{b}x")])) {
        let mut property = Property { description: Some(text.clone()), ..Property::new("p", Type::String) };
        property.notation.missing = vec![text.clone()];
        let contract = holding(property);
        let written = write_with_comments(&contract, std::slice::from_ref(&text), &[("p".into(), text.clone())].into());
        assert_eq!(usable(&written).objects, contract.objects, "{written}");
    }
}

#[test]
fn the_layout_is_compact_and_other_readers_see_strings() {
    let mut property = Property::new("code", Type::String);
    property.limits.max_size = Some(5);
    property.notation.missing = ["00417", "NO", "null", "a: b", "MM"].map(str::to_owned).into();
    let comments = BTreeMap::from([("code".to_owned(), "Has leading zeros".to_owned())]);
    let expected = "\
# A draft
apiVersion: v3.1.0
kind: DataContract
id: t
version: 1.0.0
status: draft
schema:
  - name: t
    properties:
      # Has leading zeros
      - name: code
        logicalType: string
        logicalTypeOptions: {maxLength: 5}
        customProperties:
          - {property: weir, value: {missing: ['00417', 'NO', 'null', 'a: b', MM]}}
";
    assert_eq!(write_with_comments(&holding(property), &["A draft".into()], &comments), expected);
}

#[test]
fn a_port_in_a_variable_needs_odcs_3_2() {
    for (port, version) in [("9092", "v3.1.0"), ("${PORT}", "v3.2.0")] {
        let server = Server { name: "s".into(), kind: "custom".into(), values: [("port".into(), port.into())].into() };
        let contract = Contract { servers: vec![server], ..holding(Property::new("p", Type::Any)) };
        assert!(write(&contract).starts_with(&format!("apiVersion: {version}")));
    }
}
