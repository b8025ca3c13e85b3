//! `weir import` of schemas that refer to other files, and of Smart Data Models among them.

use serde_json::{Value, json};
use weir_contract::{Contract, Document, Mode, Type, variables};

use crate::support::*;

const COMMON: &str = "https://smart-data-models.github.io/data-models/common-schema.json#/definitions";

fn pump() -> Value {
    json!({
        "$schemaVersion": "0.2.1",
        "modelTags": "",
        "allOf": [
            {"$ref": format!("{COMMON}/GSMA-Commons")},
            {"$ref": format!("{COMMON}/Location-Commons")},
            {"$ref": "https://smart-data-models.github.io/dataModel.Water/water-schema.json#/definitions/Wet"},
            {"properties": {
                "type": {"type": "string", "enum": ["Pump"]},
                "power": {"type": "number", "minimum": 0, "description": "Property. Model:'https://schema.org/Number'. What it draws. Units:'kW"},
                "refWell": {"description": "Relationship. Its well", "anyOf": [{"type": "string", "maxLength": 9}, {"type": "string", "format": "uri"}]},
            }},
        ],
        "required": ["id", "type", "power"],
    })
}

fn contract_of(ran: &Ran) -> Contract {
    weir_contract::read(Document::new("c", &ran.out), &variables::none).usable().unwrap().0
}

#[test]
fn a_model_becomes_a_contract_that_is_bound_to_its_type() {
    let project = Project::new();
    project.write("water/Pump/schema.json", pump().to_string());
    let import = || project.run(&["import", "water/Pump/schema.json"]).expect(0);
    assert!(contract_of(&import().says("water-schema.json#/definitions/Wet")).objects[0].index_of("fluid").is_none());

    let fluid = json!({"fluid": {"$ref": "#/definitions/fluid"}});
    let wet = json!({"definitions": {"Wet": {"properties": fluid}, "fluid": {"enum": ["water", "brine"]}}});
    project.write("water/water-schema.json", wet.to_string());
    let imported = import().hides("water-schema.json").hides("$schemaVersion");
    let contract = contract_of(&imported);
    let (object, entity) = (&contract.objects[0], contract.objects[0].settings.entity.as_ref().unwrap());
    assert_eq!([&contract.id, &contract.version, &object.name, &entity.entity_type], ["Pump", "0.2.1", "Pump", "Pump"]);
    assert_eq!((object.key_names(), object.settings.mode), (vec!["id"], Mode::Upsert));
    let property = |name: &str| &object.properties[object.index_of(name).unwrap()];
    assert_eq!(
        [&property("power").unit, &property("power").description].map(Option::as_deref),
        [Some("kW"), Some("What it draws")]
    );
    let types = ["dateCreated", "location", "refWell"].map(|name| property(name).data_type.clone());
    assert_eq!(types, [Type::Timestamp, Type::FreeObject, Type::String]);

    project.write("c.yaml", &imported.out);
    let records = [
        json!({"id": "urn:pump:1", "type": "Pump", "power": 2, "fluid": "brine", "refWell": "urn:w:1", "location": {"type": "Point", "coordinates": [1, 2]}}),
        json!({"id": "urn:pump:2", "power": 2, "fluid": "milk"}),
        json!({"id": "urn:pump:3", "type": "Valve", "power": 2}),
        json!({"id": "urn:pump:4", "power": 2, "dateCreated": "yesterday"}),
    ];
    project.write("pumps.jsonl", lines(&records));
    assert_eq!(project.check("c.yaml pumps.jsonl").json()["bad_rows"], 3);

    let project = Project::serving(&[&imported.out]);
    let create = |id: &str, power: i32| {
        let entity = json!({"id": id, "type": "Pump", "power": power});
        answer(project.request("POST", "/ngsi-ld/v1/entities").json(&entity)).0
    };
    assert_eq!([create("urn:pump:5", 7), create("urn:pump:6", -7)], [201, 400]);
    project.push("Pump", &records[..1]);
    let well = answer(project.request("GET", "/ngsi-ld/v1/entities/urn:pump:1")).1["refWell"].take();
    assert_eq!(well, json!({"type": "Relationship", "object": "urn:w:1"}));
    let both = json!([["urn:pump:1", true], ["urn:pump:5", true]]);
    assert_eq!(
        project.sql("select id, p.power = e.power from Pump p join entities.Pump e using (id) order by 1"),
        both
    );
}

#[test]
fn references_are_followed_between_files_and_a_faulty_one_is_named() {
    let project = Project::new();
    let properties = json!({"a": {"$ref": "parts/a.json"}, "c": {"$ref": "https://plant.example/c.json"}});
    project.write("order.json", json!({"properties": properties}).to_string());
    project.write("parts/a.json", json!({"properties": {"b": {"$ref": "b.json"}, "next": {"$ref": "#"}}}).to_string());
    project.write("parts/b.json", json!({"type": "boolean"}).to_string());
    project.write("far/away/c.json", json!({"type": "string", "format": "date"}).to_string());
    let object =
        contract_of(&project.run(&["import", "order.json", "--schemas", "far/away"]).expect(0)).objects.remove(0);
    let types: Vec<_> = object.paths().into_iter().map(|(path, it)| format!("{path} {}", it.data_type)).collect();
    assert_eq!(types, ["a object", "a.b boolean", "a.next any", "c date"]);
    assert_eq!((object.name.as_str(), object.settings.entity), ("order", None));

    project.write("parts/b.json", "{");
    project.run(&["import", "order.json"]).expect(2).says("`parts/b.json` is not valid JSON");
}
