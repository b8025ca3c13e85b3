//! A proto3 file with one message for each object.

use std::collections::BTreeSet;

use weir_contract::{Object, Property, Type};
use weir_core::text;

use super::names::{Scope, type_name};
use crate::notes::Notes;

pub(super) fn file(objects: &mut [Object], notes: &mut Notes) -> String {
    let mut exporter = Exporter { notes, imports: BTreeSet::new(), types: Scope::default(), messages: Vec::new() };
    let names: Vec<_> = objects.iter().map(|object| exporter.types.claim(&type_name(&object.name))).collect();
    for (object, name) in objects.iter_mut().zip(names) {
        exporter.message(&name, object.description.take(), &mut object.properties, &object.name);
    }
    let imports: String =
        exporter.imports.iter().map(|name| format!("import \"google/protobuf/{name}.proto\";\n")).collect();
    let sections = ["syntax = \"proto3\";\n".to_owned(), imports].into_iter().chain(exporter.messages);
    sections.filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

struct Exporter<'a> {
    notes: &'a mut Notes,
    imports: BTreeSet<&'static str>,
    types: Scope,
    messages: Vec<String>,
}

fn comment(description: Option<String>, indent: &str) -> String {
    let lines = description.iter().flat_map(|text| text.lines());
    lines.map(|line| format!("{indent}// {}", text::printable(line)).trim_end().to_owned() + "\n").collect()
}

impl Exporter<'_> {
    fn message(&mut self, name: &str, description: Option<String>, members: &mut [Property], path: &str) {
        // Protobuf keeps these field numbers for itself.
        let numbers = (1..19_000).chain(20_000..);
        let position = self.messages.len();
        let mut text = format!("{}message {name} {{\n", comment(description, ""));
        let mut fields = Scope::default();
        for (member, number) in members.iter_mut().zip(numbers) {
            let path = format!("{path}.{}", member.name);
            let field = fields.field(member, &path, self.notes);
            text += &comment(member.description.take(), "  ");
            text += &format!("  {} {field} = {number};\n", self.field_type(member, &format!("{name}_{field}"), &path));
        }
        self.messages.insert(position, text + "}\n");
    }

    fn field_type(&mut self, property: &mut Property, name: &str, path: &str) -> String {
        match &mut property.data_type {
            // The items of a list and the entries of a map cannot be null.
            Type::Array(item) => {
                item.required = false;
                format!("repeated {}", self.value(item, name, &format!("{path}[]")))
            }
            Type::Map { key, value } => {
                (key.required, value.required) = (false, false);
                let key = match key.data_type {
                    Type::Integer(_) | Type::Boolean | Type::String => self.value(key, name, &format!("{path}.key")),
                    _ => self.as_string(&key.data_type, &format!("{path}.key")),
                };
                format!("map<{key}, {}>", self.value(value, name, &format!("{path}.value")))
            }
            _ => format!("{}{}", if property.required { "" } else { "optional " }, self.value(property, name, path)),
        }
    }

    fn value(&mut self, property: &mut Property, name: &str, path: &str) -> String {
        let mut well_known = |file, name| {
            self.imports.insert(file);
            format!("google.protobuf.{name}")
        };
        match &mut property.data_type {
            Type::String => "string".to_owned(),
            Type::Integer(format) if format.bits <= 64 => {
                if format.bits < 32 {
                    self.notes.left_out(path, format!("the range of {format}"));
                }
                format!("{}int{}", if format.signed { "" } else { "u" }, format.bits.max(32))
            }
            Type::Number { single } => if *single { "float" } else { "double" }.to_owned(),
            Type::Boolean => "bool".to_owned(),
            Type::Binary => "bytes".to_owned(),
            Type::Timestamp => well_known("timestamp", "Timestamp"),
            Type::FreeObject => well_known("struct", "Struct"),
            Type::Any => well_known("struct", "Value"),
            Type::Object(members) => {
                let name = self.types.claim(&type_name(name));
                self.message(&name, None, members, path);
                name
            }
            Type::Array(_) | Type::Map { .. } => {
                self.notes.add(path, "a list or map cannot hold another, so it is wrapped in a message");
                let name = self.types.claim(&type_name(name));
                let inner = self.field_type(property, &format!("{name}_values"), path);
                self.messages.push(format!("message {name} {{\n  {inner} values = 1;\n}}\n"));
                name
            }
            other => self.as_string(other, path),
        }
    }

    fn as_string(&mut self, data_type: &Type, path: &str) -> String {
        self.notes.add(path, format!("the type {data_type} becomes a string"));
        "string".to_owned()
    }
}
