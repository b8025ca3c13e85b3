//! JSON Schema, from draft 4 to 2020-12.

use std::collections::HashSet;

use serde_json::Value;
use weir_contract::{Bound, IntegerFormat, Object, Pattern, Property, Type};
use weir_core::{Error, Result};

use super::arguments::{description, items, keys, literals, scalar};
use super::columns::NUMBER;
use super::expansion::{Budget, cut_recursion, map_of, object_of};
use crate::constraints::{bound, literal};
use crate::notes::Notes;

const HANDLED: &str = "$schema $schemaVersion $bundled modelTags \
    $id id $defs definitions $ref allOf anyOf oneOf title description type nullable enum const \
    properties required additionalProperties items format contentEncoding pattern minimum maximum exclusiveMinimum \
    exclusiveMaximum multipleOf minLength maxLength minItems maxItems minProperties maxProperties uniqueItems";
const STRING_FORMATS: [&str; 8] = ["email", "uuid", "uri", "hostname", "ipv4", "ipv6", "json", "byte"];

pub(super) fn objects(root: &Value, name: &str, notes: &mut Notes) -> Result<Vec<Object>> {
    let mut importer = Importer { root, notes, budget: Budget::default(), open: Vec::new() };
    let records = if root["type"] == "array" { &root["items"] } else { root };
    let mut objects = Vec::from_iter(importer.object(name, records)?);
    if objects.is_empty() {
        for (name, schema) in ["$defs", "definitions"].iter().filter_map(|key| root[key].as_object()).flatten() {
            objects.extend(importer.object(name, schema)?);
        }
    } else if root["type"] == "array" {
        importer.notes.other_keys(name, keys(root), "$schema $bundled $id $defs definitions title type items");
    }
    if objects.is_empty() {
        return Err(Error::invalid("the schema describes no object with `properties`"));
    }
    Ok(objects)
}

struct Importer<'a> {
    root: &'a Value,
    notes: &'a mut Notes,
    budget: Budget,
    /// The schemas that enclose the one being read.
    open: Vec<&'a Value>,
}

/// The schemas that all apply to one value, with references and unions followed.
#[derive(Default)]
struct Parts<'a> {
    schemas: Vec<&'a Value>,
    constants: Vec<Value>,
    /// The type that all the choices of a union have.
    shared_kind: Option<&'a str>,
    takes_null: bool,
    is_recursive: bool,
}

impl<'a> Parts<'a> {
    fn all(&self, key: &str) -> Vec<&'a Value> {
        self.schemas.iter().filter_map(|schema| schema.get(key)).collect()
    }

    fn get(&self, key: &str) -> &'a Value {
        self.all(key).first().copied().unwrap_or(&Value::Null)
    }

    fn listed(&self) -> Option<&[Value]> {
        let stated = self.get("enum").as_array().map(Vec::as_slice);
        let only = self.all("const").first().copied().map(std::slice::from_ref);
        stated.or(only).or(Some(&self.constants[..]).filter(|constants| !constants.is_empty()))
    }

    /// The JSON types that a value may have: those stated, or else those that other keywords imply.
    fn kinds(&self) -> Vec<&str> {
        let kind_of = |value: &Value| match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() => "number",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            _ => "any",
        };
        let mut kinds: Vec<_> = match (self.get("type"), self.listed()) {
            (Value::String(kind), _) => vec![kind.as_str()],
            (Value::Array(kinds), _) => kinds.iter().filter_map(Value::as_str).collect(),
            (_, Some(values)) => values.iter().map(kind_of).collect(),
            _ if self.get("properties").is_object() => vec!["object"],
            _ if self.get("items").is_object() => vec!["array"],
            _ => Vec::from_iter(self.shared_kind),
        };
        kinds.sort_unstable();
        kinds.dedup();
        kinds
    }

    fn bound(&self, inclusive: &str, exclusive: &str, is_tighter: fn(f64, f64) -> bool) -> Option<Bound> {
        let (closed, open) = (self.get(inclusive), self.get(exclusive));
        match (closed.as_f64(), open.as_f64()) {
            (Some(closed_at), Some(open_at)) if is_tighter(closed_at, open_at) => Some(bound(scalar(closed)?, false)),
            (_, Some(_)) => Some(bound(scalar(open)?, true)),
            // In draft 4 the exclusive keyword is a flag on the other.
            _ => Some(bound(scalar(closed)?, *open == true)),
        }
    }
}

impl<'a> Importer<'a> {
    fn object(&mut self, name: &str, schema: &'a Value) -> Result<Option<Object>> {
        let (record, is_closed) = self.value(&[schema], name, 0)?;
        let mut object = object_of(name, record.clone());
        if let Some(object) = &mut object {
            object.settings.strict = is_closed;
            if record.limits != Default::default() {
                self.notes.left_out(name, "a limit on the whole record");
            }
        }
        Ok(object)
    }

    fn gather(&mut self, schema: &'a Value, parts: &mut Parts<'a>, path: &str, depth: usize) -> Result<()> {
        self.budget.spend(depth, path.len() + 16 * (keys(schema).count() + items(&schema["type"]).len()))?;
        if !schema.is_object() {
            if *schema != true {
                self.notes.left_out(path, "a tuple, or a schema that allows nothing,");
            }
            return Ok(());
        }
        if self.open.iter().any(|open| std::ptr::eq(*open, schema)) {
            parts.is_recursive = true;
            return Ok(());
        }
        parts.schemas.push(schema);
        self.notes.other_keys(path, keys(schema), HANDLED);
        if let Some(reference) = schema["$ref"].as_str() {
            match reference.strip_prefix('#').and_then(|pointer| self.root.pointer(&pointer.replace("%20", " "))) {
                Some(target) => self.gather(target, parts, path, depth + 1)?,
                None => self.notes.left_out(path, format!("`{reference}`, which was not found,")),
            }
        }
        for part in items(&schema["allOf"]) {
            self.gather(part, parts, path, depth + 1)?;
        }
        for key in ["anyOf", "oneOf"] {
            self.budget.spend(depth, 16 * items(&schema[key]).len())?;
            let (nulls, others): (Vec<_>, Vec<_>) = items(&schema[key]).iter().partition(|it| it["type"] == "null");
            parts.takes_null |= !nulls.is_empty();
            match others[..] {
                [] => {}
                [only] => self.gather(only, parts, path, depth + 1)?,
                _ if others.iter().all(|it| it.get("const").is_some()) => {
                    parts.constants.extend(others.iter().map(|it| it["const"].clone()));
                }
                [first, ..] => {
                    parts.shared_kind =
                        first["type"].as_str().filter(|kind| others.iter().all(|it| it["type"] == *kind));
                    self.notes.left_out(path, format!("`{key}` with several choices"));
                }
            }
        }
        Ok(())
    }

    /// An unnamed property that is `required` if it cannot be null, and whether it refuses undeclared members.
    fn value(&mut self, schemas: &[&'a Value], path: &str, depth: usize) -> Result<(Property, bool)> {
        let mut parts = Parts::default();
        for schema in schemas {
            // References are limited apart from nesting, since a level may take several.
            self.gather(schema, &mut parts, path, 0)?;
        }
        self.budget.spend(depth, 0)?;
        let mut kinds = parts.kinds();
        let takes_null = parts.takes_null || kinds.contains(&"null") || *parts.get("nullable") == true;
        kinds.retain(|kind| *kind != "null");

        let data_type = match kinds[..] {
            _ if parts.is_recursive => {
                cut_recursion(path, self.notes);
                Type::Any
            }
            ["object"] => self.members(&parts, path, depth)?,
            ["array"] => {
                Type::Array(Box::new(self.inner(&parts, &|it| it.get("items"), &format!("{path}[]"), depth)?))
            }
            _ => self.scalar_type(&kinds, &parts, path),
        };

        let mut property = Property { required: !takes_null, ..Property::new("", data_type) };
        property.description = description(parts.get("description")).or_else(|| description(parts.get("title")));
        self.limits(&parts, &mut property, path);
        self.budget.spend_on(&property)?;
        Ok((property, *parts.get("additionalProperties") == false))
    }

    /// A member or an item. `pick` finds its schema in each of the enclosing parts that has one.
    fn inner(
        &mut self,
        parts: &Parts<'a>,
        pick: &dyn Fn(&'a Value) -> Option<&'a Value>,
        path: &str,
        depth: usize,
    ) -> Result<Property> {
        self.budget.spend(depth, parts.schemas.len())?;
        let (owners, schemas): (Vec<&Value>, Vec<_>) =
            parts.schemas.iter().filter_map(|it| Some((*it, pick(it)?))).unzip();
        let enclosing = self.open.len();
        self.open.extend(owners);
        let (mut property, is_closed) = self.value(&schemas, path, depth + 1)?;
        self.open.truncate(enclosing);
        if is_closed {
            self.notes.left_out(path, "`additionalProperties: false` below the top level");
        }
        property.required &= !schemas.is_empty();
        Ok(property)
    }

    fn members(&mut self, parts: &Parts<'a>, path: &str, depth: usize) -> Result<Type> {
        let declared = parts.all("properties");
        let required = required_names(parts);
        let is_required: HashSet<_> = required.iter().collect();
        let others = parts.get("additionalProperties");
        let has_others = keys(others).next().is_some();
        if declared.iter().all(|it| keys(it).next().is_none()) {
            self.budget.spend(depth, required.iter().map(|name| name.len() + 16).sum())?;
            let value = has_others
                .then(|| self.inner(parts, &|it| it.get("additionalProperties"), &format!("{path}.value"), depth))
                .transpose()?;
            return Ok(value.map_or(Type::FreeObject, |value| map_of(Type::String, value)));
        }
        if has_others {
            self.notes.left_out(path, "the schema of `additionalProperties`");
        }
        let mut seen = HashSet::new();
        let mut members = Vec::new();
        for name in declared.iter().flat_map(|it| keys(it)).map(String::as_str).chain(required.iter().copied()) {
            if !seen.insert(name) {
                continue;
            }
            let path = format!("{path}.{name}");
            let member = self.inner(parts, &|it| it["properties"].get(name), &path, depth)?;
            let takes_null = !member.required && declared.iter().any(|it| it.get(name).is_some());
            let is_listed = is_required.contains(&name);
            if is_listed && takes_null {
                self.notes.add(&path, "it must be present and may be null, which a contract can only call optional");
            }
            members.push(Property { name: name.to_owned(), required: is_listed && !takes_null, ..member });
        }
        Ok(Type::Object(members))
    }

    fn scalar_type(&mut self, kinds: &[&str], parts: &Parts, path: &str) -> Type {
        let format = parts.get("format").as_str().unwrap_or_default();
        let encoding = parts.get("contentEncoding");
        let (data_type, is_format_kept) = match (kinds, format) {
            (["string"], "date-time") => (Type::Timestamp, true),
            (["string"], "date") => (Type::Date, true),
            (["string"], "time") => (Type::Time, true),
            (["string"], _) if encoding == "base64" => (Type::Binary, false),
            (["string"], _) => (Type::String, STRING_FORMATS.contains(&format)),
            (["integer"], "int32") => (Type::Integer(IntegerFormat { signed: true, bits: 32 }), true),
            (["integer"], _) => (Type::Integer(IntegerFormat::I64), format == "int64"),
            (["number"], "float") => (Type::Number { single: true }, true),
            (["number"] | ["integer", "number"], _) => (NUMBER, format == "double"),
            (["boolean"], _) => (Type::Boolean, false),
            ([], _) => (Type::Any, false),
            _ => {
                self.notes.left_out(path, format!("the type `{}`", kinds.join(" or ")));
                (Type::Any, false)
            }
        };
        if !is_format_kept && !format.is_empty() {
            self.notes.left_out(path, format!("the format `{format}`"));
        }
        if !encoding.is_null() && data_type != Type::Binary {
            self.notes.left_out(path, "`contentEncoding`");
        }
        data_type
    }

    fn limits(&mut self, parts: &Parts, property: &mut Property, path: &str) {
        let Property { data_type, limits, .. } = property;
        for key in HANDLED.split_whitespace().skip_while(|key| *key != "type") {
            let is_merged = matches!(key, "properties" | "required" | "items");
            if !is_merged && parts.schemas.len() > 1 && parts.all(key).windows(2).any(|pair| pair[0] != pair[1]) {
                self.notes.left_out(path, format!("a second `{key}`"));
            }
        }
        limits.minimum = parts.bound("minimum", "exclusiveMinimum", |closed, open| closed > open);
        limits.maximum = parts.bound("maximum", "exclusiveMaximum", |closed, open| closed < open);
        limits.multiple_of = scalar(parts.get("multipleOf")).map(literal);
        let counted = match data_type {
            Type::Array(_) => "Items",
            Type::Object(_) | Type::FreeObject | Type::Map { .. } => "Properties",
            _ => "Length",
        };
        [limits.min_size, limits.max_size] = ["min", "max"].map(|end| parts.get(&format!("{end}{counted}")).as_u64());
        if *data_type == Type::Binary && (limits.min_size.take().is_some() | limits.max_size.take().is_some()) {
            self.notes.left_out(path, "the length of base64 text");
        }
        limits.unique_items = counted == "Items" && *parts.get("uniqueItems") == true;
        if matches!(data_type, Type::FreeObject | Type::Map { .. }) {
            limits.required_members = required_names(parts).into_iter().map(str::to_owned).collect();
            limits.required_members.sort_unstable();
            limits.required_members.dedup();
        }
        limits.format = parts.get("format").as_str().filter(|it| STRING_FORMATS.contains(it)).map(literal);
        if let Some(source) = parts.get("pattern").as_str() {
            let invalid = |cause| self.notes.add(path, format!("the pattern is left out: {cause}"));
            limits.pattern = Pattern::new(source).map_err(invalid).ok();
        }
        if let Some(values) = parts.listed() {
            limits.allowed =
                literals(values).map_err(|_| self.notes.left_out(path, "an `enum` of objects or arrays")).ok();
        }
    }
}

fn required_names<'a>(parts: &Parts<'a>) -> Vec<&'a str> {
    parts.all("required").into_iter().flat_map(items).filter_map(Value::as_str).collect()
}
