//! Entities, attributes and what selects them, from NGSIv2's JSON.

use std::sync::Arc;

use serde_json::Value;
use weir_context::query::{
    self, Condition, Dialect, GeoQuery, Logic, Relation, Scope, Selection, Selector, geometry_of,
};
use weir_context::{Attribute, Datum, Kind, Name, Time};

use super::places;
use crate::call::Call;
use crate::fault::{Answer, Problem, bad, quoted};
use crate::shape::Shape;

pub(super) const EVERY_PATH: &str = "/#";
const MOST_NAME_BYTES: usize = 256;
const MOST_PATHS: usize = 10;
const OPERATORS: [&str; 10] =
    ["$inc", "$mul", "$min", "$max", "$push", "$addToSet", "$pull", "$pullAll", "$set", "$unset"];

/// An id, a type or a name.
pub(super) fn word(text: &str) -> Answer<&str> {
    let is_unfit = |c: char| c.is_control() || c.is_whitespace() || "&?/#<>\"'=;()".contains(c);
    match (1..=MOST_NAME_BYTES).contains(&text.len()) && !text.contains(is_unfit) {
        true => Ok(text),
        false => Err(bad(format!("{} cannot be an id, a type or a name", quoted(text)))),
    }
}

/// The one that a write is in, with no last slash.
pub(super) fn service_path<'a>(call: &Call<'a>) -> Answer<&'a str> {
    let path = call.header("fiware-servicepath").unwrap_or("/");
    check_path(path).map(|()| path.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(path))
}

fn check_path(path: &str) -> Answer<()> {
    let is_level = |level: &str| level.len() <= 50 && level.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    match path.starts_with('/') && path.matches('/').count() <= 10 && path.split('/').all(is_level) {
        true => Ok(()),
        false => Err(bad(format!("{} is not a service path, such as /plant/hall_1", quoted(path)))),
    }
}

/// Those that a query or a subscription covers. `None` is all.
pub(super) fn service_paths(header: Option<&str>) -> Answer<Option<Logic<Scope>>> {
    let paths: Vec<_> = header.unwrap_or(EVERY_PATH).split(',').map(str::trim).collect();
    if paths.len() > MOST_PATHS {
        return Err(bad(format!("a request has at most {MOST_PATHS} service paths")));
    }
    paths
        .iter()
        .try_for_each(|path| check_path(path.strip_suffix('#').filter(|it| it.ends_with('/')).unwrap_or(path)))?;
    Ok((!paths.contains(&EVERY_PATH)).then(|| query::scopes(&paths.join(","))).transpose()?)
}

pub(super) fn default_type(value: &Datum) -> &'static str {
    match value {
        Datum::Null => "None",
        Datum::Bool(_) => "Boolean",
        Datum::Number(_) => "Number",
        Datum::Text(_) => "Text",
        Datum::Point(..) | Datum::Json(_) => "StructuredValue",
    }
}

/// With no metadata.
pub(super) fn typed(name: &str, type_name: Option<&str>, value: &Value) -> Answer<Attribute> {
    let unfit = |wanted: &str| bad(format!("the value of {} is not {wanted}", quoted(name)));
    if OPERATORS.iter().any(|operator| value.get(operator).is_some()) {
        return Err(Problem::UNSUPPORTED.because("Weir has no update operators; send the new value"));
    }
    let shape = type_name.and_then(|it| it.strip_prefix("geo:")).filter(|_| !value.is_null());
    let (kind, datum) = match (type_name, shape) {
        (_, Some("json")) => (Kind::GeoProperty, value.into()),
        (_, Some(shape @ ("point" | "line" | "box" | "polygon"))) => {
            let pairs = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(Value::as_str);
            let geometry = pairs.collect::<Option<Vec<_>>>().and_then(|pairs| places::to_geojson(shape, &pairs));
            (Kind::GeoProperty, geometry.as_ref().map_or(Datum::Null, Datum::from))
        }
        (Some("Relationship"), _) if value.is_string() || value.is_array() => (Kind::Relationship, value.into()),
        (Some("DateTime" | "ISO8601"), _)
            if !value.is_null() && value.as_str().and_then(Time::parse_date_too).is_none() =>
        {
            return Err(unfit("a time such as 2026-01-31T08:00:00Z"));
        }
        _ => (Kind::Property, Datum::from(value)),
    };
    if kind == Kind::GeoProperty && geometry_of(&datum).is_none() {
        return Err(unfit("a place of its type"));
    }
    let label = type_name.filter(|it| *it != default_type(&datum)).map(word).transpose()?.map(Name::from);
    Ok(Attribute { label, ..Attribute::new(name.into(), kind, datum) })
}

/// The metadata `TimeInstant` and `unitCode` are also what NGSI-LD knows them as.
pub(super) fn attribute(name: &str, json: &Value) -> Answer<Attribute> {
    json.only(&format!("the attribute {}", quoted(name)), "type value metadata")?;
    let metadatum = |(name, json): (&String, &Value)| {
        json.only(&format!("the metadata {}", quoted(name)), "type value")?;
        typed(word(name)?, json.text("type")?, &json["value"])
    };
    let metadata = json.typed("metadata", "an object", Value::as_object)?.into_iter().flatten();
    let mut attribute = typed(name, json.text("type")?, &json["value"])?;
    attribute.members = metadata.map(metadatum).collect::<Answer<_>>()?;
    let text = |name| attribute.member(name).and_then(|member| member.value.as_str());
    (attribute.observed_at, attribute.unit_code) =
        (text("TimeInstant").and_then(Time::parse), text("unitCode").map(Name::from));
    Ok(attribute)
}

pub(super) fn selector(json: &Value) -> Answer<Selector> {
    json.only("an element of `entities`", "id idPattern type typePattern")?;
    let (ids, types, pattern) = (json.texts("id")?, json.texts("type")?, |name| json.text(name));
    let (id_pattern, type_pattern) = (pattern("idPattern")?, pattern("typePattern")?);
    if (!ids.is_empty() && id_pattern.is_some()) || (!types.is_empty() && type_pattern.is_some()) {
        return Err(bad("an id or a type cannot go with a pattern for it"));
    }
    Ok(Selector {
        ids: ids.into_iter().map(Arc::from).collect(),
        id_pattern: id_pattern.map(query::pattern).transpose()?,
        types: (!types.is_empty()).then(|| Logic::Any(types.into_iter().map(|it| Logic::One(it.into())).collect())),
        type_pattern: type_pattern.map(query::pattern).transpose()?,
    })
}

/// `expression` has `q`, `mq` and the geo-query, or is null.
pub(super) fn selection(entities: &[Value], expression: &Value, paths: Option<&str>) -> Answer<Selection> {
    let text = |name| expression.text(name).map(|text| text.filter(|text| !text.is_empty()));
    let mut conditions = Vec::new();
    for (name, dialect) in [("q", Dialect::Values), ("mq", Dialect::Metadata)] {
        conditions.extend(text(name)?.map(|text| Condition::parse(text, dialect)).transpose()?);
    }
    let geo = match (text("georel")?, text("geometry")?, text("coords")?) {
        (None, None, None) => None,
        (Some(relation), Some(shape), Some(pairs)) => {
            let geometry = places::to_geojson(shape, &pairs.split(';').collect::<Vec<_>>());
            let geometry = geometry.and_then(|json| geometry_of(&Datum::from(&json)));
            let geometry = geometry.ok_or_else(|| bad("`coords` are not those of such a `geometry`"))?;
            Some(GeoQuery { property: None, relation: Relation::parse(relation)?, geometry })
        }
        _ => return Err(bad("`georel`, `geometry` and `coords` go together")),
    };
    let selectors = entities.iter().map(selector).collect::<Answer<_>>()?;
    Ok(Selection { selectors, attributes: Vec::new(), conditions, geo, scopes: service_paths(paths)? })
}
