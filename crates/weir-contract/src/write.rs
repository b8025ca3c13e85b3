//! From the model to ODCS YAML that reads back as the same model.

mod rules;
mod settings;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeMap, HashMap};

pub(crate) use self::settings::{deliveries_text, watch_text};
pub use self::settings::{epoch_name, zone_name};
pub(crate) use self::tree::scalar;
use self::tree::{Map, Yaml};
use crate::{Bound, Check, Contract, IntegerFormat, Literal, Object, Property, Rule, Server, Type};

pub fn write(contract: &Contract) -> String {
    write_with_comments(contract, &[], &BTreeMap::new())
}

/// `head` opens the file. The keys of `per_property` are paths as in [`Object::paths`], or `object.path`.
pub fn write_with_comments(contract: &Contract, head: &[String], per_property: &BTreeMap<String, String>) -> String {
    let objects = contract.objects.iter().map(|object| ObjectWriter::new(contract, object, per_property).object());
    let needs_odcs_3_2 = contract.objects.iter().any(is_newer_object) || contract.servers.iter().any(is_newer_server);
    let root = Map::block()
        .with("apiVersion", if needs_odcs_3_2 { "v3.2.0" } else { "v3.1.0" })
        .with("kind", "DataContract")
        .with("id", &contract.id)
        .maybe("name", contract.name.as_ref())
        .with("version", &contract.version)
        .with("status", "draft")
        .maybe("description", contract.description.as_ref().map(|purpose| Map::block().with("purpose", purpose)))
        .maybe("team", contract.owner.as_ref().map(|name| Map::default().with("name", name)))
        .unless_empty("schema", Yaml::list(objects))
        .unless_empty("slaProperties", Yaml::list(contract.objects.iter().flat_map(rules::service_levels)))
        .without_variables()
        .unless_empty("servers", Yaml::list(contract.servers.iter().map(server)));
    let mut text = String::new();
    head.iter().for_each(|comment| tree::write_comment(comment, "", &mut text));
    root.write("", &mut text);
    text
}

fn is_newer_object(object: &Object) -> bool {
    let is_newer =
        |property: &Property| property.limits.allowed.is_some() || matches!(property.data_type, Type::Map { .. });
    object.paths().iter().any(|(_, property)| is_newer(property))
        || object.rules.iter().any(|rule| rules::relationship_id(rule).is_some())
}

fn is_newer_server(server: &Server) -> bool {
    const TYPES: &str = "btrieve exasol fastobjects hana iceberg ingres poet teradata vectorwise versant";
    let has = |key: &str| server.values.contains_key(key);
    TYPES.split(' ').any(|kind| kind == server.kind)
        || has("encoding")
        || has("workgroup")
        || (server.kind == "athena" && !has("stagingDir"))
        || server.values.get("port").is_some_and(|port| port.parse::<u16>().is_err())
}

fn server(server: &Server) -> Map {
    let named = Map::default().with("server", &server.name).with("type", &server.kind);
    let others = server.values.iter().filter(|(key, _)| !matches!(key.as_str(), "server" | "type"));
    others.fold(named, |map, (key, value)| match value.parse::<u16>() {
        Ok(_) if key == "port" => map.with(key, Yaml::bare(value)),
        _ => map.with(key, value),
    })
}

struct ObjectWriter<'a> {
    contract: &'a Contract,
    object: &'a Object,
    comments: &'a BTreeMap<String, String>,
    /// By the path that they stand on. Under `None` are the object's own, and any whose property is not declared.
    rules: HashMap<Option<String>, Vec<&'a Rule>>,
}

impl<'a> ObjectWriter<'a> {
    fn new(contract: &'a Contract, object: &'a Object, comments: &'a BTreeMap<String, String>) -> Self {
        let mut rules: HashMap<_, _> = object.paths().into_iter().map(|(path, _)| (Some(path), Vec::new())).collect();
        for rule in &object.rules {
            let place = if rules.contains_key(&rule.property) { rule.property.clone() } else { None };
            rules.entry(place).or_default().push(rule);
        }
        Self { contract, object, comments, rules }
    }

    fn object(&self) -> Map {
        let object = self.object;
        let properties = object.properties.iter().enumerate().map(|(index, property)| {
            self.property(property, &property.name, object.key.iter().position(|part| *part == index))
        });
        Map::block()
            .with("name", &object.name)
            .maybe("id", object.id.as_ref())
            .maybe("physicalName", object.physical_name.as_ref())
            .maybe("description", object.description.as_ref())
            .then(weir_property(settings::of_object(&object.settings)))
            .unless_empty("properties", Yaml::list(properties))
            .then(self.rules(None, &Type::Any))
    }

    fn property(&self, property: &Property, path: &str, place_in_key: Option<usize>) -> Map {
        let (logical, physical) = type_names(&property.data_type);
        let position = place_in_key.filter(|_| self.object.key.len() > 1).map(|place| Yaml::bare(place + 1));
        let allowed = property.limits.allowed.iter().flatten();
        let allowed = allowed.map(|it| Map::default().with("value", value(it, &property.data_type)));
        let named = if property.name.is_empty() { Map::default() } else { Map::block().with("name", &property.name) };
        let mut map = named
            .maybe("id", property.id.as_ref())
            .maybe("physicalName", property.physical_name.as_ref())
            .maybe("description", property.description.as_ref())
            .maybe("logicalType", logical)
            .maybe("physicalType", physical)
            .unless_empty("logicalTypeOptions", options(property))
            .flag("primaryKey", place_in_key.is_some())
            .maybe("primaryKeyPosition", position)
            .flag("required", property.required)
            .flag("unique", property.unique)
            .maybe("classification", property.classification.as_ref())
            .unless_empty("enum", Yaml::list(allowed))
            .then(weir_property(settings::of_property(property)))
            .then(self.parts(property, path))
            .then(self.rules(Some(path), &property.data_type));
        map.comment = self.comments.get(&format!("{}.{path}", self.object.name)).or(self.comments.get(path)).cloned();
        map
    }

    fn parts(&self, property: &Property, path: &str) -> Map {
        let mut parts = property.children(path).into_iter().map(|(path, child)| self.property(child, &path, None));
        match property.data_type {
            Type::Array(_) => Map::default().maybe("items", parts.next()),
            Type::Map { .. } => {
                Map::default().with("map", Map::default().maybe("key", parts.next()).maybe("value", parts.next()))
            }
            _ => Map::default().unless_empty("properties", Yaml::list(parts)),
        }
    }

    fn rules(&self, path: Option<&str>, data_type: &Type) -> Map {
        let here = self.rules.get(&path.map(str::to_owned)).map_or(&[][..], Vec::as_slice);
        let relationships = here.iter().filter_map(|rule| match &rule.check {
            Check::ForeignKey { from, to } => Some(rules::relationship(rule, from, to, self.object, self.contract)),
            _ => None,
        });
        Map::default()
            .unless_empty("quality", Yaml::list(here.iter().filter_map(|rule| rules::quality(rule, data_type))))
            .unless_empty("relationships", Yaml::list(relationships))
    }
}

fn weir_property(settings: Map) -> Map {
    if settings.is_empty() {
        return settings;
    }
    let entry = Map::default().with("property", "weir").with("value", settings);
    Map::default().with("customProperties", Yaml::list([entry]))
}

/// The `logicalType`, and the `physicalType` where that says too little.
fn type_names(data_type: &Type) -> (Option<String>, Option<String>) {
    match data_type {
        Type::Any => (None, None),
        Type::Binary => (Some("string".into()), Some(data_type.to_string())),
        Type::Decimal { .. } => (Some("number".into()), Some(data_type.to_string())),
        Type::Number { .. } => (Some("number".into()), None),
        Type::Integer(_) => (Some("integer".into()), None),
        _ => (Some(data_type.to_string()), None),
    }
}

fn options(property: &Property) -> Map {
    let Property { data_type, limits, notation, .. } = property;
    let format = match data_type {
        Type::Integer(format) if *format != IntegerFormat::I64 => Some(format.to_string()),
        Type::Number { single: true } => Some("f32".to_owned()),
        _ => notation.time_format.as_ref().or(limits.format.as_ref()).map(|format| format.text.clone()),
    };
    let counted = match data_type {
        Type::Array(_) => "Items",
        Type::Object(_) | Type::FreeObject | Type::Map { .. } => "Properties",
        _ => "Length",
    };
    Map::default()
        .maybe("format", format)
        .then(bounds(&limits.minimum, &limits.maximum, data_type))
        .maybe("multipleOf", limits.multiple_of.as_ref().map(|step| value(step, data_type)))
        .maybe(&format!("min{counted}"), limits.min_size.map(Yaml::bare))
        .maybe(&format!("max{counted}"), limits.max_size.map(Yaml::bare))
        .maybe("pattern", limits.pattern.as_ref().map(|pattern| pattern.as_str()))
        .flag("uniqueItems", limits.unique_items)
        .unless_empty("required", Yaml::list(&limits.required_members))
        .maybe("timezone", notation.has_offset)
        .maybe("defaultTimezone", zone_name(notation.zone))
}

fn bounds(minimum: &Option<Bound>, maximum: &Option<Bound>, data_type: &Type) -> Map {
    let sides = [(minimum, "minimum", "exclusiveMinimum"), (maximum, "maximum", "exclusiveMaximum")];
    sides.into_iter().fold(Map::default(), |map, (bound, inclusive, exclusive)| match bound {
        Some(bound) => map.with(if bound.exclusive { exclusive } else { inclusive }, value(&bound.value, data_type)),
        None => map,
    })
}

/// The literal with its own spelling, bare only where the property's type makes it a number or a boolean.
fn value(literal: &Literal, data_type: &Type) -> Yaml {
    let text = &literal.text;
    let is_bare = match data_type {
        Type::Boolean => text.parse::<bool>().is_ok(),
        _ => data_type.is_numeric() && text.parse::<f64>().is_ok_and(f64::is_finite),
    };
    if is_bare { Yaml::bare(text) } else { text.into() }
}
