//! An Avro record.

use std::mem::take;

use serde_json::{Value, json};
use weir_contract::{Object, Property, Type};

use super::json_schema::set;
use super::names::{Scope, take_symbols, type_name};
use crate::notes::Notes;

pub(super) fn schema(object: &mut Object, notes: &mut Notes) -> Value {
    let mut exporter = Exporter { types: Scope::default(), notes };
    exporter.record(&object.name, object.description.take(), &mut object.properties, &object.name)
}

struct Exporter<'a> {
    types: Scope,
    notes: &'a mut Notes,
}

impl Exporter<'_> {
    fn record(&mut self, name: &str, doc: Option<String>, members: &mut [Property], path: &str) -> Value {
        let mut record = json!({"type": "record", "name": self.types.claim(&type_name(name))});
        set(&mut record, "doc", doc);
        let mut names = Scope::default();
        let field = |member: &mut Property| {
            let path = format!("{path}.{}", member.name);
            let name = names.field(member, &path, self.notes);
            let mut field = json!({"name": name});
            set(&mut field, "doc", member.description.take());
            field["type"] = self.nullable(member, &name, &path);
            let is_optional = field["type"].is_array();
            set(&mut field, "default", is_optional.then_some(Value::Null));
            field
        };
        record["fields"] = members.iter_mut().map(field).collect();
        record
    }

    fn nullable(&mut self, property: &mut Property, name: &str, path: &str) -> Value {
        let schema = self.value(property, name, path);
        if take(&mut property.required) { schema } else { json!(["null", schema]) }
    }

    fn value(&mut self, property: &mut Property, name: &str, path: &str) -> Value {
        if let Some(symbols) = take_symbols(property) {
            return json!({"type": "enum", "name": self.types.claim(&type_name(name)), "symbols": symbols});
        }
        let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
        let decimal = |precision: u8, scale: u8| json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale});
        match &mut property.data_type {
            Type::String if property.limits.format.take_if(|it| it.text == "uuid").is_some() => {
                logical("string", "uuid")
            }
            Type::String => "string".into(),
            Type::Integer(format) => {
                if !format.signed || format.bits < 32 {
                    self.notes.left_out(path, format!("the range of {format}"));
                }
                match format.range().1 {
                    most if most <= i32::MAX.into() => "int".into(),
                    most if most <= i64::MAX.into() => "long".into(),
                    _ => decimal(if format.bits == 64 { 20 } else { 38 }, 0),
                }
            }
            Type::Number { single } => if *single { "float" } else { "double" }.into(),
            Type::Decimal { precision, scale } => decimal(*precision, *scale),
            Type::Boolean => "boolean".into(),
            Type::Date => logical("int", "date"),
            Type::Time => logical("long", "time-micros"),
            Type::Timestamp => logical("long", "timestamp-micros"),
            Type::Binary => "bytes".into(),
            Type::Object(members) => self.record(name, None, members, path),
            Type::Array(item) => json!({"type": "array", "items": self.nullable(item, name, &format!("{path}[]"))}),
            Type::Map { key, value } => {
                key.required = false;
                if !matches!(key.data_type, Type::String | Type::Any) {
                    self.notes.left_out(path, "the type of a map's keys");
                }
                json!({"type": "map", "values": self.nullable(value, name, &format!("{path}.value"))})
            }
            Type::FreeObject | Type::Any => {
                self.notes.add(path, "Avro has no type for free-form values, so it becomes a string");
                "string".into()
            }
        }
    }
}
