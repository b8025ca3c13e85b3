//! A file's descriptor as source. It has all that decides how messages are encoded, and of options only those.

use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto};

pub(super) fn file(file: &FileDescriptorProto) -> String {
    let is_proto3 = file.syntax() == "proto3";
    let mut lines = vec![format!("syntax = \"proto{}\";", if is_proto3 { 3 } else { 2 })];
    lines.extend(file.package.iter().map(|package| format!("package {package};")));
    lines.extend(file.dependency.iter().zip(0..).map(|(name, at)| {
        format!("import {}{name:?};", if file.public_dependency.contains(&at) { "public " } else { "" })
    }));
    let messages = file.message_type.iter().map(|it| message(it, is_proto3));
    for definition in messages.chain(file.enum_type.iter().map(enumeration)) {
        lines.push(String::new());
        lines.extend(definition);
    }
    lines.join("\n") + "\n"
}

fn block(head: String, lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let inside = lines.into_iter().map(|line| format!("  {line}"));
    [format!("{head} {{")].into_iter().chain(inside).chain(["}".to_owned()]).collect()
}

fn enumeration(described: &EnumDescriptorProto) -> Vec<String> {
    let has_aliases = described.options.as_ref().is_some_and(|options| options.allow_alias());
    let values = described.value.iter().map(|value| format!("{} = {};", value.name(), value.number()));
    let option = has_aliases.then(|| "option allow_alias = true;".to_owned());
    block(format!("enum {}", described.name()), option.into_iter().chain(values))
}

fn is_map_entry(message: &DescriptorProto) -> bool {
    message.options.as_ref().is_some_and(|options| options.map_entry())
}

fn message(described: &DescriptorProto, is_proto3: bool) -> Vec<String> {
    let oneof_of = |field: &FieldDescriptorProto| field.oneof_index.filter(|_| !field.proto3_optional());
    let mut lines = Vec::new();
    for fields in described.field.chunk_by(|one, next| oneof_of(one) == oneof_of(next)) {
        match oneof_of(&fields[0]).and_then(|at| described.oneof_decl.get(at as usize)) {
            Some(oneof) => {
                let members = fields.iter().map(|field| declaration(&type_of(field), field));
                lines.extend(block(format!("oneof {}", oneof.name()), members));
            }
            None => lines.extend(fields.iter().map(|it| declaration(&labelled(it, described, is_proto3), it))),
        }
    }
    // Ranges end before their second number here, and with it in source.
    let reserved = described.reserved_range.iter().map(|range| ("reserved", range.start(), range.end() - 1));
    let extensions = described.extension_range.iter().map(|range| ("extensions", range.start(), range.end() - 1));
    lines.extend(reserved.chain(extensions).map(|(word, first, last)| match first == last {
        true => format!("{word} {first};"),
        false => format!("{word} {first} to {last};"),
    }));
    lines.extend(described.reserved_name.iter().map(|name| format!("reserved {name:?};")));
    lines.extend(described.nested_type.iter().filter(|it| !is_map_entry(it)).flat_map(|it| message(it, is_proto3)));
    lines.extend(described.enum_type.iter().flat_map(enumeration));
    block(format!("message {}", described.name()), lines)
}

fn type_of(field: &FieldDescriptorProto) -> String {
    field.type_name.clone().unwrap_or_else(|| field.r#type().as_str_name().replace("TYPE_", "").to_lowercase())
}

fn labelled(field: &FieldDescriptorProto, within: &DescriptorProto, is_proto3: bool) -> String {
    let is_its_entry = |it: &&DescriptorProto| {
        is_map_entry(it) && field.type_name().ends_with(&format!(".{}.{}", within.name(), it.name()))
    };
    if let Some([key, value]) = within.nested_type.iter().find(is_its_entry).map(|entry| &entry.field[..]) {
        return format!("map<{}, {}>", type_of(key), type_of(value));
    }
    let label = match field.label() {
        Label::Repeated => "repeated ",
        Label::Required => "required ",
        Label::Optional if is_proto3 && !field.proto3_optional() => "",
        Label::Optional => "optional ",
    };
    format!("{label}{}", type_of(field))
}

fn declaration(labelled: &str, field: &FieldDescriptorProto) -> String {
    let default = field.default_value.iter().map(|value| match field.r#type() {
        Type::String => format!("default = \"{}\"", value.as_bytes().escape_ascii()),
        Type::Bytes => format!("default = \"{value}\""),
        _ => format!("default = {value}"),
    });
    let packed = field.options.iter().filter_map(|options| options.packed).map(|packed| format!("packed = {packed}"));
    let options = default.chain(packed).collect::<Vec<_>>().join(", ");
    let options = if options.is_empty() { options } else { format!(" [{options}]") };
    format!("{labelled} {} = {}{options};", field.name(), field.number())
}
