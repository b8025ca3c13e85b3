//! What FIWARE's Smart Data Models add to JSON Schema: each describes one type of entity in its key-values form, and
//! keeps units and vocabulary in its descriptions.

use serde_json::{Value, json};
use weir_contract::{Link, Mode, Object, Property, Type};

use crate::constraints::children_mut;

const PUBLISHERS: [&str; 2] = ["smart-data-models", "smartdatamodels.org"];
/// A description starts with the kind of its attribute.
const KINDS: [&str; 4] = ["Property", "Relationship", "GeoProperty", "Geoproperty"];

fn is_published(address: &str) -> bool {
    PUBLISHERS.iter().any(|publisher| address.contains(publisher))
}

/// By its own address, or that of a schema that it builds on.
pub(super) fn is_one(root: &Value) -> bool {
    let parts = super::arguments::items(&root["allOf"]).iter().map(|part| &part["$ref"]);
    parts.chain([&root["$id"]]).filter_map(Value::as_str).any(is_published)
}

/// The fields that nearly every model takes from the common schema, for when that file is not at hand.
pub(super) fn known_document(address: &str) -> Option<Value> {
    let typed = |kind: &str, about: &str| json!({"type": kind, "description": about});
    let text = |about: &str| typed("string", about);
    let time = |about: &str| json!({"type": "string", "format": "date-time", "description": about});
    let list = |about: &str| json!({"type": "array", "items": {"type": "string"}, "description": about});
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let address_parts =
        "streetAddress addressLocality addressRegion addressCountry postalCode postOfficeBoxNumber streetNr district";
    let definitions = || {
        json!({
            "EntityIdentifierType": text("An entity's id"),
            "dateObserved": time("When it was observed"),
            "timeInstant": time("When the device took the reading"),
            "email": text("A mail address"),
            "GSMA-Commons": object(json!({
                "id": text("The entity's id"),
                "dateCreated": time("When the entity was made"),
                "dateModified": time("When the entity last changed"),
                "source": text("Where the data comes from"),
                "name": text("What it is called"),
                "alternateName": text("What else it is called"),
                "description": text("What it is"),
                "dataProvider": text("Who provides the data"),
                "owner": list("The ids of its owners"),
                "seeAlso": {"description": "One address with more about it, or several"},
            })),
            "Location-Commons": object(json!({
                "location": typed("object", "Where it is, as a GeoJSON geometry"),
                "address": object(address_parts.split(' ').map(|part| (part, json!({"type": "string"}))).collect()),
                "areaServed": text("The area that it serves"),
            })),
            "PhysicalObject-Commons": object(json!({
                "color": text("Its colour"),
                "image": text("The address of a picture of it"),
                "annotations": list("Remarks on it"),
            })),
        })
    };
    (is_published(address) && address.ends_with("/common-schema.json")).then(|| json!({"definitions": definitions()}))
}

/// Binds the object to the one type that its `type` allows. `None` if it has no such property, or no `id`.
pub(super) fn bind(object: &mut Object) -> Option<()> {
    let (id, kind) = (object.index_of("id")?, object.index_of("type")?);
    let [only] = object.properties[kind].limits.allowed.as_deref()? else { return None };
    object.name = only.text.clone();
    // The stream says which type its records are.
    object.properties[kind].required = false;
    (object.properties[id].data_type, object.properties[id].required) = (Type::String, true);
    (object.key, object.settings.mode) = (vec![id], Mode::Upsert);
    object.settings.entity =
        Some(Link { entity_type: object.name.clone(), id: "id".to_owned(), prefix: String::new() });
    for property in &mut object.properties {
        property.is_relationship = property.description.as_ref().is_some_and(|it| it.starts_with("Relationship."));
        read_description(property);
    }
    Some(())
}

/// Of `Property. Model:'https://schema.org/Number'. Its power. Units:'kW'`, keeps `Its power` and the unit.
fn read_description(property: &mut Property) {
    if let Some(written) = property.description.take() {
        let mut text =
            KINDS.iter().find_map(|kind| written.strip_prefix(kind)?.strip_prefix('.')).unwrap_or(&written).to_owned();
        take_tag(&mut text, "Model:");
        property.unit = take_tag(&mut text, "Units:").filter(|unit| !unit.is_empty());
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        property.description = Some(words.trim_end_matches('.').to_owned()).filter(|text| !text.is_empty());
    }
    children_mut(property, "").into_iter().for_each(|(_, child)| read_description(child));
}

/// Many published models lack the last tag's closing quote.
fn take_tag(text: &mut String, tag: &str) -> Option<String> {
    let (before, after) = text.split_once(tag)?;
    let quoted = after.trim_start().strip_prefix('\'')?;
    let (value, rest) = quoted.split_once('\'').unwrap_or((quoted, ""));
    let value = value.trim().to_owned();
    *text = format!("{before}{}", rest.trim_start_matches('.'));
    Some(value)
}
