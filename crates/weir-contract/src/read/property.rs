use weir_core::limits;

use super::fields::{Reader, Unknown};
use super::object::ELEMENT_KEYS;
use super::physical::type_of_physical;
use crate::yaml::Node;
use crate::{Bound, Diagnostic, IntegerFormat, Level, Limits, Property, Rule, Type};

const PROPERTY_KEYS: &str = "primaryKey primaryKeyPosition logicalTypeOptions required unique semanticType partitioned \
    partitionKeyPosition classification encryptedName transformSourceObjects transformLogic transformDescription \
    examples enum criticalDataElement items map";
const LOGICAL_TYPES: [&str; 11] =
    ["string", "integer", "number", "boolean", "date", "time", "timestamp", "object", "array", "map", "vector"];
const INTEGER_FORMATS: [&str; 10] = ["i8", "i16", "i32", "i64", "i128", "u8", "u16", "u32", "u64", "u128"];
pub(super) const BOUND_KEYS: &str = "minimum maximum exclusiveMinimum exclusiveMaximum";

impl Reader {
    /// The `properties` of an object or of a nested property. Their `quality` entries go to `rules`.
    pub(super) fn properties(&mut self, node: &Node, prefix: &str, rules: &mut Vec<Rule>) -> Vec<Property> {
        let mut properties = Vec::new();
        for node in self.list(node, "properties") {
            let name = self.name(node, "a property");
            let property = self.property(node, &format!("{prefix}{name}"), rules);
            let is_nested = !prefix.is_empty();
            if is_nested && (property.unique || node.get_text("primaryKey") == Some("true")) {
                let message = "`unique` and `primaryKey` are checked on top-level properties only";
                self.report(Diagnostic::new(Level::Note, property.at, message));
            }
            properties.push(Property { name, ..property });
        }
        self.distinct(properties.iter().map(|property| (property.name.as_str(), property.at)), "property");
        properties
    }

    fn property(&mut self, node: &Node, path: &str, rules: &mut Vec<Rule>) -> Property {
        self.placed_keys(node);
        self.annotations(node);
        if self.depth == limits::DECLARED_NESTING + 1 {
            let message = format!("properties nest more than {} levels deep", limits::DECLARED_NESTING);
            self.report(
                Diagnostic::error(node.at, message).hint("declare the inner part as an object with no properties"),
            );
        }
        self.depth += 1;
        let mut property = Property {
            id: self.text(node, "id"),
            physical_name: self.text(node, "physicalName"),
            description: self.text(node, "description"),
            classification: self.text(node, "classification"),
            data_type: self.data_type(node, path, rules),
            required: self.flag(node, "required").unwrap_or(false),
            unique: self.flag(node, "unique").unwrap_or(false),
            at: node.get("name").unwrap_or(node).at,
            ..Property::default()
        };
        self.depth -= 1;
        if let Some(options) = node.get("logicalTypeOptions") {
            self.options(options, node.get_text("logicalType") == Some("vector"), &mut property);
        }
        property.limits.allowed = self.enumeration(node);
        self.property_settings(node, &mut property);
        for rule in self.list(node, "quality") {
            rules.extend(self.quality(rule, Some(path)));
        }
        property
    }

    /// A limit written beside `logicalType` is a common slip, and would check nothing.
    fn placed_keys(&mut self, node: &Node) {
        let options = format!("{BOUND_KEYS} minLength maxLength pattern format multipleOf minItems maxItems");
        for (key, _) in node.entries() {
            if let Some(name) = key.text().filter(|name| options.split(' ').any(|option| option == *name)) {
                self.error(key.at, format!("`{name}` belongs under `logicalTypeOptions`"));
                return;
            }
        }
        self.keys(node, "a property", &format!("{ELEMENT_KEYS} {PROPERTY_KEYS}"), Unknown::RefusedIfMisspelt);
    }

    fn data_type(&mut self, node: &Node, path: &str, rules: &mut Vec<Rule>) -> Type {
        let physical = node.get_text("physicalType").and_then(type_of_physical);
        let implied = [("properties", "object"), ("items", "array"), ("map", "map")]
            .into_iter()
            .find_map(|(key, logical)| node.get(key).map(|_| logical));
        match (self.choice(node, "logicalType", &LOGICAL_TYPES).or(implied), physical) {
            (Some("string" | "array"), Some(Type::Binary)) => Type::Binary,
            (Some("string"), _) => Type::String,
            (Some("integer"), _) => Type::Integer(IntegerFormat::I64),
            (Some("number"), Some(decimal @ Type::Decimal { .. })) => decimal,
            (Some("number"), _) => Type::Number { single: false },
            (Some("boolean"), _) => Type::Boolean,
            // ODCS 3.0 has only `date` for all three.
            (Some("date"), Some(finer @ (Type::Timestamp | Type::Time))) => finer,
            (Some("date"), _) => match node.get("logicalTypeOptions").and_then(|it| it.get_text("format")) {
                Some(format) if format.contains("HH") && format.contains("yy") => Type::Timestamp,
                Some(format) if format.contains("HH") => Type::Time,
                _ => Type::Date,
            },
            (Some("time"), _) => Type::Time,
            (Some("timestamp"), _) => Type::Timestamp,
            (Some("object"), _) => match self.properties(node, &format!("{path}."), rules) {
                members if members.is_empty() => Type::FreeObject,
                members => Type::Object(members),
            },
            (Some("array"), _) => Type::Array(self.part(node.get("items"), &format!("{path}[]"), rules)),
            (Some("vector"), _) => Type::Array(Box::new(Property::new("", Type::Number { single: false }))),
            (Some("map"), _) => {
                self.require(node, "a map", "map", Level::Error);
                let map = node.get("map");
                map.inspect(|map| self.keys(map, "`map`", "key value", Unknown::Refused));
                map.inspect(|map| self.require(map, "`map`", "key value", Level::Error));
                Type::Map {
                    key: self.part(map.and_then(|map| map.get("key")), &format!("{path}.key"), rules),
                    value: self.part(map.and_then(|map| map.get("value")), &format!("{path}.value"), rules),
                }
            }
            (_, physical) => physical.unwrap_or(Type::Any),
        }
    }

    fn part(&mut self, node: Option<&Node>, path: &str, rules: &mut Vec<Rule>) -> Box<Property> {
        Box::new(node.map_or_else(|| Property::new("", Type::Any), |node| self.property(node, path, rules)))
    }

    fn options(&mut self, node: &Node, is_vector: bool, property: &mut Property) {
        let (known, sizes) = match property.data_type {
            _ if is_vector => (
                "dimensions elementType distanceMetric embeddingModel embeddingModelVersion normalized".to_owned(),
                ["dimensions"; 2],
            ),
            Type::String | Type::Any | Type::Binary => ("pattern format".to_owned(), ["minLength", "maxLength"]),
            Type::Array(_) => ("uniqueItems".to_owned(), ["minItems", "maxItems"]),
            Type::Object(_) | Type::FreeObject | Type::Map { .. } => {
                ("required".to_owned(), ["minProperties", "maxProperties"])
            }
            Type::Boolean => (String::new(), [""; 2]),
            Type::Date | Type::Time | Type::Timestamp => {
                (format!("{BOUND_KEYS} format timezone defaultTimezone"), [""; 2])
            }
            _ => (format!("{BOUND_KEYS} format multipleOf"), [""; 2]),
        };
        let what = format!("`logicalTypeOptions` of type {}", property.data_type);
        self.keys(node, &what, &format!("{known} {}", sizes.join(" ")), Unknown::Refused);

        let (minimum, maximum) = self.bounds(node);
        property.limits = Limits {
            minimum,
            maximum,
            multiple_of: self.literal(node, "multipleOf"),
            min_size: self.count(node, sizes[0]),
            max_size: self.count(node, sizes[1]),
            pattern: self.pattern(node, "pattern"),
            unique_items: self.flag(node, "uniqueItems").unwrap_or(false),
            required_members: self.texts(node, "required"),
            ..Limits::default()
        };
        if property.limits.min_size.zip(property.limits.max_size).is_some_and(|(least, most)| least > most) {
            self.error(node.at, format!("`{}` is above `{}`, so no value can pass", sizes[0], sizes[1]));
        }
        self.format(node, property);
    }

    fn format(&mut self, node: &Node, property: &mut Property) {
        match &mut property.data_type {
            Type::Integer(format) => {
                if let Some(name) = self.choice(node, "format", &INTEGER_FORMATS) {
                    *format = IntegerFormat { signed: name.starts_with('i'), bits: name[1..].parse().unwrap_or(64) };
                }
            }
            Type::Number { single } => *single = self.choice(node, "format", &["f32", "f64"]) == Some("f32"),
            Type::String | Type::Any => property.limits.format = self.literal(node, "format"),
            Type::Date | Type::Time | Type::Timestamp => {
                let expected = "a zone such as Europe/Lisbon or an offset such as +01:00";
                let notation = &mut property.notation;
                notation.time_format = self.literal(node, "format");
                notation.has_offset = self.flag(node, "timezone");
                notation.zone =
                    self.converted(node, "defaultTimezone", expected, |it| it.parse().ok()).unwrap_or_default();
            }
            Type::Object(members) => {
                for name in std::mem::take(&mut property.limits.required_members) {
                    match members.iter_mut().find(|member| member.name == name) {
                        Some(member) => member.required = true,
                        None => members.push(Property { required: true, ..Property::new(name, Type::Any) }),
                    }
                }
            }
            _ => {}
        }
    }

    pub(super) fn bounds(&mut self, node: &Node) -> (Option<Bound>, Option<Bound>) {
        (self.bound(node, "minimum", "exclusiveMinimum"), self.bound(node, "maximum", "exclusiveMaximum"))
    }

    fn bound(&mut self, node: &Node, inclusive_key: &str, exclusive_key: &str) -> Option<Bound> {
        match (self.literal(node, inclusive_key), self.literal(node, exclusive_key)) {
            // In ODCS 3.0 the exclusive key is a flag on the inclusive one.
            (value, Some(flag)) if matches!(flag.text.as_str(), "true" | "false") => {
                Some(Bound { value: value?, exclusive: flag.text == "true" })
            }
            (Some(_), Some(second)) => {
                self.error(second.at, format!("give `{inclusive_key}` or `{exclusive_key}`, not both"));
                None
            }
            (None, Some(value)) => Some(Bound { value, exclusive: true }),
            (value, None) => Some(Bound { value: value?, exclusive: false }),
        }
    }

    fn enumeration(&mut self, node: &Node) -> Option<Vec<crate::Literal>> {
        let at = node.get("enum")?.at;
        let mut values = Vec::new();
        for item in self.list(node, "enum") {
            if item.text().is_some() {
                let diagnostic = Diagnostic::new(Level::Invalid, item.at, "each `enum` item is a mapping");
                self.report(diagnostic.hint("write `- value: ...`"));
                values.extend(self.scalar(item, "enum"));
            } else {
                self.shape(
                    item,
                    "enum",
                    "value",
                    "id label description tags customProperties authoritativeDefinitions",
                );
                values.extend(self.literal(item, "value"));
            }
        }
        if values.is_empty() {
            self.error(at, "`enum` lists no value, so none can pass");
        }
        self.distinct(values.iter().map(|value| (value.text.as_str(), value.at)), "value");
        Some(values)
    }
}
