//! Avro schemas: a record, or a list of named types.

use std::collections::HashMap;

use serde_json::Value;
use weir_contract::{IntegerFormat, Object, Property, Type, type_of_physical};
use weir_core::{Error, Result};

use super::arguments::{description, items, keys, literals};
use super::columns::NUMBER;
use super::expansion::{Budget, cut_recursion, map_of, object_of, record};
use crate::constraints::literal;
use crate::notes::Notes;

const TYPE_KEYS: &str = "type name namespace doc fields symbols items values size logicalType precision scale";

pub(super) fn objects(root: &Value, notes: &mut Notes) -> Result<Vec<Object>> {
    let mut importer = Importer { notes, budget: Budget::default(), named: HashMap::new(), open: Vec::new() };
    let mut objects = Vec::new();
    for schema in root.as_array().map_or(std::slice::from_ref(root), Vec::as_slice) {
        let name = schema["name"].as_str().and_then(|name| name.rsplit('.').next()).unwrap_or_default();
        objects.extend(object_of(name, importer.value(schema, "", name, 0)?));
    }
    if objects.is_empty() {
        return Err(Error::invalid("the schema describes no record with `fields`"));
    }
    Ok(objects)
}

struct Importer<'a> {
    notes: &'a mut Notes,
    budget: Budget,
    /// Each named type by its full name, with the namespace that it was defined in.
    named: HashMap<String, (&'a Value, &'a str)>,
    /// The records that enclose the type being read.
    open: Vec<&'a Value>,
}

impl<'a> Importer<'a> {
    /// An unnamed property that is `required` if it cannot be null.
    fn value(&mut self, schema: &'a Value, namespace: &'a str, path: &str, depth: usize) -> Result<Property> {
        self.budget.spend(depth, path.len() + namespace.len() + 16 * keys(schema).count())?;
        let kind = match schema {
            Value::Array(choices) => return self.union(choices, namespace, path, depth),
            Value::String(kind) => kind,
            _ => match &schema["type"] {
                Value::String(kind) => kind,
                Value::Null => return Err(Error::invalid(format!("`{path}` has no `type`"))),
                inner => return self.value(inner, namespace, path, depth + 1),
            },
        };
        self.notes.other_keys(path, keys(schema), TYPE_KEYS);
        let namespace = self.define(schema, namespace);
        let mut property = Property { required: kind != "null", ..Property::default() };
        property.description = description(&schema["doc"]);
        let mut inner =
            |key: &str, step: &str| self.value(&schema[key], namespace, &format!("{path}{step}"), depth + 1);
        property.data_type = match kind.as_str() {
            "null" => Type::Any,
            "boolean" => Type::Boolean,
            "int" => Type::Integer(IntegerFormat { signed: true, bits: 32 }),
            "long" => Type::Integer(IntegerFormat::I64),
            "float" => Type::Number { single: true },
            "double" => NUMBER,
            "bytes" | "fixed" => Type::Binary,
            "string" | "enum" => Type::String,
            "array" => Type::Array(Box::new(inner("items", "[]")?)),
            "map" => map_of(Type::String, inner("values", ".value")?),
            "record" | "error" => self.fields(schema, namespace, path, depth)?,
            name => {
                let named = self.named.get(&format!("{namespace}.{name}")).or(self.named.get(name)).copied();
                let (schema, namespace) = named
                    .ok_or_else(|| Error::invalid(format!("`{path}` has the type `{name}`, which is not defined")))?;
                return self.value(schema, namespace, path, depth);
            }
        };
        if kind == "enum" {
            property.limits.allowed = literals(items(&schema["symbols"])).ok();
        }
        self.logical_type(schema, &mut property, path);
        if property.data_type == Type::Binary {
            [property.limits.min_size, property.limits.max_size] = [schema["size"].as_u64(); 2];
        }
        self.budget.spend_on(&property)?;
        Ok(property)
    }

    /// Remembers a named type, and returns the namespace of what is inside it.
    fn define(&mut self, schema: &'a Value, enclosing: &'a str) -> &'a str {
        let is_named = matches!(schema["type"].as_str(), Some("record" | "error" | "enum" | "fixed"));
        let Some(name) = schema["name"].as_str().filter(|_| is_named) else { return enclosing };
        let (namespace, name) =
            name.rsplit_once('.').unwrap_or((schema["namespace"].as_str().unwrap_or(enclosing), name));
        let full_name = if namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") };
        self.named.insert(full_name, (schema, namespace));
        namespace
    }

    fn union(&mut self, choices: &'a [Value], namespace: &'a str, path: &str, depth: usize) -> Result<Property> {
        let mut values = Vec::new();
        for choice in choices {
            // A union adds no level to the contract, unless it holds another, which Avro forbids.
            values.push(self.value(choice, namespace, path, depth + usize::from(choice.is_array()))?);
        }
        values.retain(|value| value.required);
        let required = values.len() == choices.len();
        if values.len() > 1 {
            self.notes.add(path, "a union of several types becomes a property that takes any value");
            values.clear();
        }
        Ok(Property { required, ..values.pop().unwrap_or_else(|| Property::new("", Type::Any)) })
    }

    fn fields(&mut self, schema: &'a Value, namespace: &'a str, path: &str, depth: usize) -> Result<Type> {
        if self.open.iter().any(|open| std::ptr::eq(*open, schema)) {
            return Ok(cut_recursion(path, self.notes));
        }
        self.open.push(schema);
        let mut members = Vec::new();
        for field in items(&schema["fields"]) {
            let name = field["name"].as_str().unwrap_or_default();
            let path = format!("{path}.{name}");
            let says_more = |key: &&String| !field[key].is_null();
            self.notes.other_keys(&path, keys(field).filter(says_more), "name type doc");
            let value = self.value(&field["type"], namespace, &path, depth + 1)?;
            let member = Property {
                name: name.to_owned(),
                description: description(&field["doc"]).or(value.description),
                ..value
            };
            self.budget.spend(depth, 16 * keys(field).count() + member.description.as_ref().map_or(0, String::len))?;
            members.push(member);
        }
        self.open.pop();
        Ok(record(members))
    }

    fn logical_type(&mut self, schema: &Value, property: &mut Property, path: &str) {
        let Some(name) = schema["logicalType"].as_str() else { return };
        property.data_type = match name {
            "date" => Type::Date,
            "time-millis" | "time-micros" => Type::Time,
            _ if name.trim_start_matches("local-").starts_with("timestamp-") => Type::Timestamp,
            "uuid" => {
                property.limits.format = Some(literal("uuid"));
                Type::String
            }
            "decimal" => {
                let name = format!("decimal({},{})", schema["precision"], schema["scale"].as_u64().unwrap_or(0));
                let data_type = type_of_physical(&name).unwrap_or(NUMBER);
                if data_type == NUMBER {
                    self.notes
                        .add(path, format!("`{name}` is not a decimal of up to 38 digits, so it becomes a number"));
                }
                data_type
            }
            _ => return self.notes.left_out(path, format!("the logical type `{name}`")),
        };
    }
}
