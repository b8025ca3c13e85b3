//! Entities and attributes from JSON, in the normalized or the concise form.

use serde_json::Value;
use weir_context::query::geometry_of;
use weir_context::{Attribute, Datum, Fate, Fragment, Kind, Name, Terms};

use super::NULL;
use crate::fault::{Answer, Problem, bad, quoted};
use crate::shape::Shape;

/// Each kind's `type`, and the member that holds its value.
pub(super) const KINDS: [(Kind, &str, &str); 8] = [
    (Kind::Property, "Property", "value"),
    (Kind::Relationship, "Relationship", "object"),
    (Kind::GeoProperty, "GeoProperty", "value"),
    (Kind::LanguageProperty, "LanguageProperty", "languageMap"),
    (Kind::VocabProperty, "VocabProperty", "vocab"),
    (Kind::JsonProperty, "JsonProperty", "json"),
    (Kind::ListProperty, "ListProperty", "valueList"),
    (Kind::ListRelationship, "ListRelationship", "objectList"),
];
/// Members of an attribute that hold terms, and are kept among its sub-attributes.
pub(super) const TERM_MEMBERS: [&str; 2] = ["objectType", "valueType"];
const PLACES: [&str; 3] = ["location", "observationSpace", "operationSpace"];
const MOST_NAME_BYTES: usize = 2048;

/// A member of an entity that is not an attribute.
pub(super) fn is_entity_member(name: &str) -> bool {
    matches!(name, "id" | "@id" | "type" | "@type" | "@context" | "scope" | "createdAt" | "modifiedAt" | "deletedAt")
}

/// A member of an attribute that is not a sub-attribute.
pub(super) fn is_attribute_member(name: &str) -> bool {
    matches!(name, "observedAt" | "unitCode" | "datasetId" | "instanceId")
        || (is_entity_member(name) && name != "scope")
        || KINDS.iter().any(|(.., key)| *key == name)
}

pub(super) fn uri(text: &str) -> Answer<&str> {
    let is_scheme = |it: &str| {
        it.starts_with(|c: char| c.is_ascii_alphabetic())
            && it.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let is_unfit = |c: char| c.is_control() || c.is_whitespace() || "<>\"".contains(c);
    match text.split_once(':') {
        _ if text.len() > MOST_NAME_BYTES => Err(bad(format!("a URI has at most {MOST_NAME_BYTES} bytes"))),
        Some((scheme, rest)) if is_scheme(scheme) && !rest.is_empty() && !rest.contains(is_unfit) => Ok(text),
        _ => Err(bad(format!("{} is not a URI, such as urn:ngsi-ld:Device:1", quoted(text)))),
    }
}

/// Of a type or an attribute.
pub(super) fn name(term: &str, terms: &Terms) -> Answer<Name> {
    let is_unfit = |c: char| c.is_control() || c.is_whitespace() || "<>\"'=;(){}|,".contains(c);
    let name = terms.expand(term);
    match name.is_empty() || name.len() > MOST_NAME_BYTES || name.starts_with('@') || name.contains(is_unfit) {
        false if !matches!(&*name, "id" | "type") => Ok(name),
        _ => Err(bad(format!("{} cannot be the name of a type or an attribute", quoted(term)))),
    }
}

pub(super) fn names<'a>(list: impl IntoIterator<Item = &'a str>, terms: &Terms) -> Answer<Vec<Name>> {
    list.into_iter().map(|term| name(term, terms)).collect()
}

fn either<'a>(body: &Value, keyword: &'a str) -> &'a str {
    if body.get(keyword).is_some() { keyword } else { &keyword[1..] }
}

pub(super) fn id(body: &Value) -> Answer<&str> {
    uri(body.needed_text(either(body, "@id"))?)
}

/// With at most one instance for each dataset, as all but the temporal API want.
pub(super) fn fragment(body: &Value, terms: &Terms) -> Answer<Fragment> {
    let fragment = series(body, terms)?;
    let mut places: Vec<_> = fragment.attributes.iter().map(|it| (&it.name, &it.dataset_id)).collect();
    places.sort_unstable();
    match places.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(bad(format!("{} has two instances with the same datasetId", quoted(pair[0].0)))),
        None => Ok(fragment),
    }
}

pub(super) fn series(body: &Value, terms: &Terms) -> Answer<Fragment> {
    let mut fragment = Fragment { types: names(body.texts(either(body, "@type"))?, terms)?, ..Fragment::default() };
    if body.get("scope").is_some() {
        let scopes = body.texts("scope")?.into_iter().filter(|scope| *scope != NULL);
        fragment.scopes = Some(scopes.map(Name::from).collect());
    }
    for (term, json) in body.as_object().into_iter().flatten().filter(|(term, _)| !is_entity_member(term)) {
        if term == "expiresAt" {
            return Err(Problem::UNSUPPORTED.because("entities do not expire: Weir deletes nothing unasked"));
        }
        let name = name(term, terms)?;
        for json in instances(json) {
            let attribute = attribute(name.clone(), json, terms)?;
            if PLACES.contains(&&*name) && attribute.kind != Kind::GeoProperty && !attribute.is_deleted() {
                return Err(bad(format!("`{name}` must be a GeoProperty")));
            }
            fragment.attributes.push(attribute);
        }
    }
    Ok(fragment)
}

/// A list is of instances, unless it is the value of a concise Property.
pub(super) fn instances(json: &Value) -> &[Value] {
    match json {
        Value::Array(items) if !items.is_empty() && items.iter().all(is_wrapped) => items,
        one => std::slice::from_ref(one),
    }
}

/// Whether it is an attribute's object, and not a bare value.
pub(super) fn is_wrapped(json: &Value) -> bool {
    json.is_object() && KINDS.iter().any(|(_, type_name, key)| json["type"] == *type_name || json.get(key).is_some())
}

pub(super) fn attribute(name: Name, json: &Value, terms: &Terms) -> Answer<Attribute> {
    let fault = |what: &str| bad(format!("the attribute {} {what}", quoted(&name)));
    let (is_wrapped, by_key) = (is_wrapped(json), || KINDS.iter().find(|(.., key)| json.get(key).is_some()));
    let (mut kind, value) = match json.get("type").filter(|_| is_wrapped) {
        None if !is_wrapped => (Kind::Property, json),
        stated => {
            let found = stated.map_or_else(by_key, |stated| KINDS.iter().find(|(_, type_name, _)| stated == type_name));
            let (kind, _, key) = found.ok_or_else(|| fault("has a `type` that is not one of NGSI-LD's"))?;
            if let Some((.., other)) = KINDS.iter().find(|(.., other)| other != key && json.get(other).is_some()) {
                return Err(fault(&format!("cannot have `{other}`")));
            }
            (*kind, json.get(key).ok_or_else(|| fault(&format!("has no `{key}`")))?)
        }
    };
    let is_deleted = value == NULL || (kind == Kind::LanguageProperty && value["@none"] == NULL);
    let datum = Datum::from(value);
    let is_inferred = !is_wrapped || json.get("type").is_none();
    if kind == Kind::Property && is_inferred && value.is_object() && geometry_of(&datum).is_some() {
        kind = Kind::GeoProperty;
    }
    let is_uri = |it: &Value| it.get("object").unwrap_or(it).as_str().is_some_and(|text| uri(text).is_ok());
    let one_or_all = |test: &dyn Fn(&Value) -> bool| value.as_array().map_or(test(value), |all| all.iter().all(test));
    let is_words = |it: &Value| it.is_string() || it.as_array().is_some_and(|all| all.iter().all(Value::is_string));
    let (is_right, wanted) = match kind {
        Kind::Property => (!value.is_null(), "a value that is not null"),
        Kind::Relationship => (one_or_all(&|it| it.is_string() && is_uri(it)), "a URI as its object"),
        Kind::GeoProperty => (geometry_of(&datum).is_some(), "a GeoJSON geometry, in longitude and latitude"),
        Kind::LanguageProperty => (value.as_object().is_some_and(|it| it.values().all(is_words)), "texts by language"),
        Kind::VocabProperty => (is_words(value), "a term or a list of terms"),
        Kind::JsonProperty => (value.is_object() || value.is_array(), "an object or a list"),
        Kind::ListProperty => (value.is_array(), "a list"),
        Kind::ListRelationship => (value.is_array() && one_or_all(&is_uri), "a list of URIs"),
    };
    if !is_right && !is_deleted {
        return Err(fault(&format!("needs {wanted}")));
    }
    let datum = if kind == Kind::VocabProperty { expanded(value, terms) } else { datum };
    let mut attribute = Attribute::new(name.clone(), kind, datum);
    if is_wrapped {
        attribute.observed_at = json.time("observedAt")?;
        attribute.unit_code = json.text("unitCode")?.filter(|code| *code != NULL).map(Name::from);
        attribute.dataset_id = dataset(json.text("datasetId")?)?;
        attribute.members = members(json, terms)?.into_iter().collect();
    }
    if is_deleted {
        (attribute.fate, attribute.value) = (Fate::Deleted, Datum::Null);
    }
    Ok(attribute)
}

pub(super) fn dataset(text: Option<&str>) -> Answer<Option<Name>> {
    text.filter(|text| *text != "@none").map(|text| uri(text).map(Name::from)).transpose()
}

fn members(json: &Value, terms: &Terms) -> Answer<Vec<Attribute>> {
    let mut members = Vec::new();
    for (term, json) in json.as_object().into_iter().flatten().filter(|(term, _)| !is_attribute_member(term)) {
        let name = name(term, terms)?;
        for json in instances(json) {
            members.push(match TERM_MEMBERS.contains(&term.as_str()) && json != NULL {
                true => Attribute::new(name.clone(), Kind::VocabProperty, expanded(json, terms)),
                false => attribute(name.clone(), json, terms)?,
            });
        }
    }
    members.retain(|member| !member.is_deleted());
    Ok(members)
}

fn expanded(value: &Value, terms: &Terms) -> Datum {
    (&map_texts(value, &|term| terms.expand(term).to_string())).into()
}

/// A text, or each text of a list.
pub(super) fn map_texts(value: &Value, map: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => map(text).into(),
        Value::Array(items) => items.iter().map(|item| map_texts(item, map)).collect(),
        other => other.clone(),
    }
}

/// Each name in a selection of types or of members, with the signs between them kept.
pub(super) fn map_names(value: &mut Value, map: &dyn Fn(&str) -> String) {
    let is_sign = |c: char| "(){},;|".contains(c);
    let mapped = |piece: &str| match piece.trim_end_matches(is_sign) {
        "" | "*" => piece.to_owned(),
        name => map(name) + &piece[name.len()..],
    };
    *value = map_texts(value, &|text| text.split_inclusive(is_sign).map(mapped).collect());
}
