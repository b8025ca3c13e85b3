//! Which changes to a file keep its messages readable, and field numbers that last from one contract to the next.

use std::collections::HashSet;

use prost_reflect::prost_types::descriptor_proto::ReservedRange;
use prost_reflect::{Cardinality, FieldDescriptor, Kind, MessageDescriptor};

use super::{Schema, print};

pub(crate) fn obstacles(Schema(reader): &Schema, Schema(writer): &Schema) -> Vec<String> {
    if reader.package_name() != writer.package_name() {
        return vec![format!("the package was `{}`, and is `{}`", writer.package_name(), reader.package_name())];
    }
    let (mut waiting, mut met, mut obstacles) = (Vec::from_iter(writer.messages()), HashSet::new(), Vec::new());
    while let Some(written) = waiting.pop() {
        if !met.insert(written.full_name().to_owned()) {
            continue;
        }
        let Some(read) = reader.parent_pool().get_message_by_name(written.full_name()) else {
            obstacles.push(format!("the message `{}` is missing", written.full_name()));
            continue;
        };
        compare(&read, &written, &mut obstacles);
        waiting.extend(written.child_messages().filter(|it| !it.is_map_entry()));
        // Those of other files matter only where a field still holds them.
        let held = |field: FieldDescriptor| {
            let (message, kept) = (value_of(field.clone()).as_message()?.clone(), read.get_field(field.number())?);
            (value_of(kept).as_message()?.full_name() == message.full_name()).then_some(message)
        };
        waiting.extend(written.fields().filter_map(held));
    }
    obstacles
}

fn value_of(field: FieldDescriptor) -> Kind {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => entry.map_entry_value_field().kind(),
        kind => kind,
    }
}

/// The same for types that can take each other's place on the wire.
fn family(kind: &Kind) -> String {
    match kind {
        Kind::Int32 | Kind::Int64 | Kind::Uint32 | Kind::Uint64 | Kind::Bool | Kind::Enum(_) => "a varint".to_owned(),
        Kind::Sint32 | Kind::Sint64 => "a zigzag varint".to_owned(),
        Kind::Fixed32 | Kind::Sfixed32 => "a fixed32".to_owned(),
        Kind::Fixed64 | Kind::Sfixed64 => "a fixed64".to_owned(),
        Kind::Float => "a float".to_owned(),
        Kind::Double => "a double".to_owned(),
        Kind::String | Kind::Bytes => "a string or bytes".to_owned(),
        Kind::Message(entry) if entry.is_map_entry() => {
            let [key, value] = [entry.map_entry_key_field(), entry.map_entry_value_field()].map(|it| it.kind());
            let value = value.as_message().map_or_else(|| family(&value), |it| format!("`{}`", it.full_name()));
            format!("a map from {} to {value}", key.as_message().map_or_else(|| family(&key), |it| it.name().into()))
        }
        Kind::Message(message) => format!("`{}`", message.full_name()),
    }
}

fn oneof_of(field: &FieldDescriptor) -> Option<String> {
    let is_declared = !field.field_descriptor_proto().proto3_optional();
    field.containing_oneof().filter(|_| is_declared).map(|oneof| oneof.name().to_owned())
}

fn compare(read: &MessageDescriptor, written: &MessageDescriptor, obstacles: &mut Vec<String>) {
    let is_required = |field: &FieldDescriptor| field.cardinality() == Cardinality::Required;
    let mut note = |field: &FieldDescriptor, what: &str| {
        obstacles.push(format!("field {} (`{}`) {what}", field.number(), field.full_name()));
    };
    for field in written.fields() {
        let Some(kept) = read.get_field(field.number()) else {
            if is_required(&field) {
                note(&field, "was required, and is missing");
            } else if oneof_of(&field).is_some_and(|name| read.oneofs().any(|it| it.name() == name)) {
                note(&field, "is missing from its oneof");
            }
            continue;
        };
        let (was, is) = (family(&field.kind()), family(&kept.kind()));
        if was != is {
            note(&kept, &format!("was written as {was}, and is read as {is}"));
        } else if field.is_list() != kept.is_list()
            && !matches!(kept.kind(), Kind::String | Kind::Bytes | Kind::Message(_))
        {
            note(&kept, "is a number that is repeated on one side only");
        }
    }
    for field in read.fields().filter(is_required) {
        if !written.get_field(field.number()).as_ref().is_some_and(is_required) {
            note(&field, "is required, and may not have been written");
        }
    }
    for oneof in read.oneofs() {
        let members: Vec<_> = oneof.fields().filter_map(|field| written.get_field(field.number())).collect();
        if let [first, others @ ..] = &members[..]
            && let Some(other) = others.iter().find(|it| oneof_of(it).is_none() || oneof_of(it) != oneof_of(first))
        {
            note(other, &format!("shares a oneof with `{}`, and both may have been written", first.name()));
        }
    }
}

impl Schema {
    /// The source of an exported contract, in which each field that `earlier` has keeps its number and no number
    /// passes to another field. An export alone numbers fields by their place.
    pub fn numbered_after(&self, earlier: Option<&Self>) -> String {
        let mut file = self.0.file_descriptor_proto().clone();
        for (described, message) in file.message_type.iter_mut().zip(self.0.messages()) {
            let Some(before) = earlier.and_then(|it| it.0.messages().find(|it| it.name() == message.name())) else {
                continue;
            };
            let reserved = before.reserved_ranges().map(|range| range.end.saturating_sub(1));
            let mut last = before.fields().map(|field| field.number()).chain(reserved).max().unwrap_or(0) as i32;
            for field in &mut described.field {
                let shape = |it: &FieldDescriptor| (family(&it.kind()), it.is_list());
                let now = message.get_field_by_name(field.name()).as_ref().map(shape);
                let same = before.get_field_by_name(field.name()).filter(|it| Some(shape(it)) == now);
                last += i32::from(same.is_none());
                field.number = Some(same.map_or(last, |it| it.number() as i32));
            }
            let numbers = before.fields().map(|field| field.number() as i32);
            let gone = numbers.filter(|number| described.field.iter().all(|field| field.number() != *number));
            let gone = gone.map(|number| ReservedRange { start: Some(number), end: Some(number + 1) });
            described.reserved_range = before.descriptor_proto().reserved_range.iter().cloned().chain(gone).collect();
        }
        print::file(&file)
    }
}
