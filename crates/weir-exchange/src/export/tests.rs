use serde_json::{Value, json};
use weir_contract::{Contract, Document, diff, read, variables};

use crate::import::tests::{SAMPLES, sample};
use crate::{ExportFormat, Exported, export, import};

fn contract(properties: Value) -> Contract {
    let schema = json!([{"name": "t", "properties": properties}]);
    let root = json!({"apiVersion": "v3.2.0", "kind": "DataContract", "id": "t", "version": "1", "schema": schema});
    read(Document::new("t.yaml", root.to_string()), &variables::none).usable().unwrap().0
}

fn there_and_back(format: ExportFormat, contract: &Contract, object: Option<&str>) -> Contract {
    let Exported { text, .. } = export(format, contract, object).unwrap();
    let imported = import(format.name().parse().unwrap(), &contract.objects[0].name, &text);
    imported.unwrap_or_else(|error| panic!("{error}\n{text}")).contract
}

#[test]
fn every_sample_exports_to_every_format_with_all_its_properties() {
    for contract in SAMPLES.map(|(name, _)| sample(name).contract) {
        for (object, format) in contract.objects.iter().flat_map(|it| ExportFormat::ALL.iter().map(move |to| (it, *to)))
        {
            let back = there_and_back(format, &contract, Some(&object.name));
            assert_eq!(back.objects[0].properties.len(), object.properties.len(), "{} as {format}", object.name);
        }
    }
}

#[test]
fn a_format_keeps_what_was_imported_from_it() {
    let changed = |name, format| {
        let first = sample(name).contract;
        let changes = diff(&first, &there_and_back(format, &first, None)).into_iter().filter(|it| it.is_breaking());
        let mut places: Vec<_> = changes.map(|change| change.property.unwrap_or(change.object)).collect();
        places.dedup();
        places
    };
    // JSON Schema states an integer's width as bounds; Avro's free-form values become strings.
    assert_eq!(changed("delivery.json", ExportFormat::JsonSchema), ["cans"]);
    assert_eq!(changed("batch.avsc", ExportFormat::Avro), ["label", "starter"]);
    assert_eq!(changed("pump.proto", ExportFormat::Protobuf), [""; 0]);
    assert_eq!(changed("postgres.sql", ExportFormat::Sql), ["area"]);
}

#[test]
fn text_cannot_break_out() {
    let hostile = "x\\'\"; */ }\rint32 b = 9;\n-- DROP TABLE t;";
    let contract = contract(json!([
        {"name": hostile, "description": hostile, "logicalType": "string", "enum": [{"value": hostile}]},
        {"name": "a b"}, {"name": "a_b"}, {"name": "9"}, {"name": "é"},
    ]));
    for format in ExportFormat::ALL {
        let back = there_and_back(*format, &contract, None);
        assert_eq!((back.objects.len(), back.objects[0].properties.len()), (1, 5), "{format}");
    }
    let back = there_and_back(ExportFormat::Sql, &contract, None);
    assert_eq!(back.objects[0].properties[0].name, hostile);
    assert_eq!(back.objects[0].properties[0].limits, contract.objects[0].properties[0].limits);
}

#[test]
fn what_a_format_cannot_say_is_listed() {
    let own = |test: Value| json!({"type": "custom", "engine": "weir", "implementation": test});
    let contract = contract(json!([{
        "name": "n", "logicalType": "integer", "primaryKey": true, "logicalTypeOptions": {"minimum": 1},
        "quality": [
            {"metric": "invalidValues", "arguments": {"validValues": [1, 2]}, "mustBe": 0},
            own(json!({"test": "mean", "mustBe": 1})),
            own(json!({"test": "expression", "condition": "true); drop table t; --"})),
        ],
    }]));
    let rules = ["t.n: the rule `mean` is left out", "t.n: the rule `expression` is left out"];
    let Exported { text, left_out } = export(ExportFormat::Sql, &contract, None).unwrap();
    let column = r#""n" bigint NOT NULL CHECK ("n" >= 1 AND "n" IN (1, 2))"#;
    assert_eq!(text, format!("CREATE TABLE \"t\" (\n  {column},\n  PRIMARY KEY (\"n\")\n);\n"));
    assert_eq!(left_out, rules);
    let limits = ["t: the key is left out", "t.n: a bound is left out", "t.n: the list of allowed values is left out"];
    assert_eq!(export(ExportFormat::Avro, &contract, None).unwrap().left_out, [&limits[..], &rules].concat());
}

#[test]
fn a_schema_for_one_record_needs_one_object() {
    let error = export(ExportFormat::Avro, &sample("postgres.sql").contract, None).unwrap_err();
    assert_eq!(error.hint.unwrap(), "choose one with --object: Milk Farms, pickups");
}
