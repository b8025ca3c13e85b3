//! Protobuf 2 and 3. Each message that no other uses becomes an object.

use std::collections::{HashMap, HashSet};

use prost_reflect::{Cardinality, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};
use weir_contract::{IntegerFormat, Object, Property, Type};
use weir_core::{Error, Result, limits};

use super::columns::NUMBER;
use super::expansion::{Budget, cut_recursion, map_of, object_of, record};
use crate::constraints::literal;
use crate::notes::Notes;

const FILE_NAME: &str = "schema.proto";

/// Knows the text being imported and the well-known types, and nothing on disk.
struct OneFile(String);

impl FileResolver for OneFile {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if name == FILE_NAME { File::from_source(name, &self.0) } else { GoogleFileResolver::new().open_file(name) }
    }
}

/// Refuses source that would overflow the compiler's stack.
pub fn check_protobuf_nesting(text: &str) -> Result<()> {
    if deepest_bracket(text) > limits::NESTING {
        return Err(Error::invalid(format!("nested more than {} levels deep", limits::NESTING)));
    }
    Ok(())
}

fn compile(text: &str) -> Result<FileDescriptor> {
    check_protobuf_nesting(text)?;
    let mut compiler = protox::Compiler::with_file_resolver(OneFile(text.to_owned()));
    compiler.include_source_info(true).open_file(FILE_NAME).map_err(|cause| {
        // The debug form has the line and column.
        let error = Error::invalid(format!("{cause:?}").replacen(&format!("{FILE_NAME}:"), "line ", 1));
        if cause.is_file_not_found() {
            return error.hint("only google/protobuf/ files can be imported; copy the other messages into this file");
        }
        error
    })?;
    compiler.descriptor_pool().get_file_by_name(FILE_NAME).ok_or_else(|| Error::internal("the file was not compiled"))
}

/// The compiler reads the values of options by recursion, with no limit of its own.
fn deepest_bracket(text: &str) -> usize {
    let (mut rest, mut depth, mut deepest) = (text.as_bytes(), 0_usize, 0);
    let mut closing: &[u8] = b"";
    while let [byte, tail @ ..] = rest {
        let mut skip = 0;
        match (closing, byte, tail) {
            ([], b'/', [b'/', ..]) | ([], b'#', _) => closing = b"\n",
            ([], b'/', [b'*', ..]) => (closing, skip) = (b"*/", 1),
            ([], b'"' | b'\'', _) => closing = &rest[..1],
            ([], b'{' | b'[' | b'<', _) => depth += 1,
            ([], b'}' | b']' | b'>', _) => depth = depth.saturating_sub(1),
            ([b'"' | b'\''], b'\\', [_, ..]) => skip = 1,
            ([_, ..], ..) if rest.starts_with(closing) => (closing, skip) = (b"", closing.len() - 1),
            _ => {}
        }
        deepest = deepest.max(depth);
        rest = &tail[skip..];
    }
    deepest
}

pub(super) fn objects(text: &str, notes: &mut Notes) -> Result<Vec<Object>> {
    let file = compile(text)?;
    file.services().for_each(|service| notes.left_out(service.name(), "a service"));
    file.extensions().for_each(|extension| notes.left_out(extension.name(), "an extension"));
    let places = file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let comments = places.filter_map(|place| {
        let lines = place.leading_comments.as_ref().or(place.trailing_comments.as_ref())?.trim().lines();
        Some((&place.path[..], lines.map(str::trim).collect::<Vec<_>>().join("\n")))
    });
    let mut importer = Importer {
        notes,
        budget: Budget::default(),
        comments: comments.collect(),
        open: Vec::new(),
        visited: HashSet::new(),
    };

    let used: HashSet<_> = (file.parent_pool().all_messages())
        .flat_map(|user| user.fields().map(|field| (user.clone(), field.kind())).collect::<Vec<_>>())
        .filter_map(|(user, kind)| kind.as_message().filter(|it| **it != user).map(|it| it.full_name().to_owned()))
        .collect();
    // Messages that only use each other come last, and the first of them stands for the rest.
    let mut messages: Vec<_> = file.messages().collect();
    messages.sort_by_key(|message| used.contains(message.full_name()));
    let mut objects = Vec::new();
    for message in messages {
        if !importer.visited.contains(message.full_name()) {
            let data_type = importer.message(&message, message.name(), 0)?;
            let description = importer.comments.get(message.path()).cloned();
            match object_of(message.name(), Property { description, ..Property::new("", data_type) }) {
                Some(object) => objects.push(object),
                None => importer.notes.left_out(message.name(), "a message with no fields"),
            }
        }
    }
    if objects.is_empty() {
        return Err(Error::invalid("the file has no message with fields"));
    }
    Ok(objects)
}

struct Importer<'a> {
    notes: &'a mut Notes,
    budget: Budget,
    comments: HashMap<&'a [i32], String>,
    /// The messages that enclose the field being read.
    open: Vec<MessageDescriptor>,
    visited: HashSet<String>,
}

impl Importer<'_> {
    fn message(&mut self, message: &MessageDescriptor, path: &str, depth: usize) -> Result<Type> {
        if self.open.contains(message) {
            return Ok(cut_recursion(path, self.notes));
        }
        self.visited.insert(message.full_name().to_owned());
        self.open.push(message.clone());
        let members = message.fields().map(|field| self.field(&field, &format!("{path}.{}", field.name()), depth + 1));
        let members = members.collect::<Result<_>>()?;
        self.open.pop();
        for group in message.oneofs().filter(|group| group.fields().len() > 1) {
            self.notes.left_out(path, format!("the rule that `{}` has one field at most", group.name()));
        }
        Ok(record(members))
    }

    fn field(&mut self, field: &FieldDescriptor, path: &str, depth: usize) -> Result<Property> {
        let mut property = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let key = self.value(entry.map_entry_key_field().kind(), path, depth)?;
                let value = self.value(entry.map_entry_value_field().kind(), &format!("{path}.value"), depth + 1)?;
                Property::new("", map_of(key.data_type, value))
            }
            kind if field.is_list() => {
                Property::new("", Type::Array(Box::new(self.value(kind, &format!("{path}[]"), depth + 1)?)))
            }
            kind => self.value(kind, path, depth)?,
        };
        property.name = field.name().to_owned();
        // Any other field is left out of a message when it has its default value.
        property.required = field.cardinality() == Cardinality::Required;
        if field.parent_file().name() == FILE_NAME {
            property.description = self.comments.get(field.path()).cloned();
        }
        let declared = field.field_descriptor_proto();
        if declared.default_value.is_some() || declared.options.is_some() {
            self.notes.left_out(path, "a default or another option");
        }
        self.budget.spend(depth, property.description.as_ref().map_or(0, String::len))?;
        Ok(property)
    }

    fn value(&mut self, kind: Kind, path: &str, depth: usize) -> Result<Property> {
        self.budget.spend(depth, path.len())?;
        let integer = |signed, bits| Type::Integer(IntegerFormat { signed, bits });
        let mut property = Property::default();
        property.data_type = match kind {
            Kind::Double => NUMBER,
            Kind::Float => Type::Number { single: true },
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => integer(true, 32),
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => integer(true, 64),
            Kind::Uint32 | Kind::Fixed32 => integer(false, 32),
            Kind::Uint64 | Kind::Fixed64 => integer(false, 64),
            Kind::Bool => Type::Boolean,
            Kind::String => Type::String,
            Kind::Bytes => Type::Binary,
            Kind::Enum(values) => {
                property.limits.allowed = Some(values.values().map(|value| literal(value.name())).collect());
                self.budget.spend_on(&property)?;
                Type::String
            }
            Kind::Message(message) => {
                match (message.full_name().strip_prefix("google.protobuf."), message.get_field(1)) {
                    (Some("Timestamp"), _) => Type::Timestamp,
                    (Some("Duration" | "FieldMask"), _) => Type::String,
                    (Some("Struct" | "Any" | "Empty"), _) => Type::FreeObject,
                    (Some("Value"), _) => Type::Any,
                    (Some("ListValue"), _) => Type::Array(Box::new(Property::new("", Type::Any))),
                    (Some(name), Some(wrapped)) if name.ends_with("Value") => {
                        return self.value(wrapped.kind(), path, depth + 1);
                    }
                    _ => self.message(&message, path, depth)?,
                }
            }
        };
        Ok(property)
    }
}
