//! A message as plain JSON, under its fields' own names. A field that cannot be absent has its default, so 0 is 0.

use prost_reflect::{DynamicMessage, Kind, MapKey, ReflectMessage, Value};
use weir_core::{Context, Error, Result};

use super::Schema;
use crate::avro::read_long;
use crate::logical::*;

impl Schema {
    /// `bytes` start with the way to one of the file's messages: a count, then an index for each level.
    pub fn decode(&self, mut bytes: &[u8], out: &mut String) -> Result<()> {
        let missing = || Error::invalid("it names a message that its schema does not have");
        let levels = read_long(&mut bytes)?;
        let mut index = || usize::try_from(read_long(&mut bytes)?).map_err(|_| missing());
        let first = if levels == 0 { 0 } else { index()? };
        let mut described = self.0.messages().nth(first).ok_or_else(missing)?;
        for _ in 1..levels {
            let inner = described.child_messages().filter(|it| !it.is_map_entry()).nth(index()?);
            described = inner.ok_or_else(missing)?;
        }
        message(&DynamicMessage::decode(described, bytes).or_invalid("it is not as its schema says")?, 0, out)
    }
}

fn message(held: &DynamicMessage, depth: usize, out: &mut String) -> Result<()> {
    let described = held.descriptor();
    let part = |number| held.get_field_by_number(number).map(|value| value.into_owned());
    let whole = |number| part(number).and_then(|it| it.as_i64().or(it.as_i32().map(i64::from))).unwrap_or(0);
    let name = described.full_name();
    match name.strip_prefix("google.protobuf.").unwrap_or(name) {
        "Timestamp" if name != "Timestamp" => {
            let nanos = u32::try_from(whole(2)).ok();
            let at = nanos.and_then(|nanos| chrono::DateTime::from_timestamp(whole(1), nanos));
            write_text(&format!("{:?}", at.ok_or_else(|| Error::invalid("a timestamp is out of range"))?), out);
        }
        "Duration" if name != "Duration" => {
            let sign = if whole(1) < 0 || whole(2) < 0 { "-" } else { "" };
            let seconds = format!("{}.{:09}", whole(1).unsigned_abs(), whole(2).unsigned_abs());
            write_text(&format!("{sign}{}s", seconds.trim_end_matches('0').trim_end_matches('.')), out);
        }
        "google.type.Date" => write_text(&format!("{:04}-{:02}-{:02}", whole(1), whole(2), whole(3)), out),
        "google.type.TimeOfDay" => {
            write_text(&format!("{:02}:{:02}:{:02}.{:09}", whole(1), whole(2), whole(3), whole(4)), out);
        }
        "confluent.type.Decimal" => {
            write_decimal(&part(1).and_then(|it| it.as_bytes().cloned()).unwrap_or_default(), whole(3), out)?;
        }
        // Each of these only wraps a value.
        short if short != name && (short == "Struct" || short.ends_with("Value")) => {
            match described.fields().find(|field| short != "Value" || held.has_field(field)) {
                Some(field) => value(&held.get_field(&field), &field.kind(), depth, out)?,
                None => out.push_str("null"),
            }
        }
        _ => {
            out.push('{');
            for field in described.fields().filter(|field| !field.supports_presence() || held.has_field(field)) {
                write_separator(Some(field.name()), out);
                value(&held.get_field(&field), &field.kind(), depth + 1, out)?;
            }
            out.push('}');
        }
    }
    Ok(())
}

fn value(held: &Value, kind: &Kind, depth: usize, out: &mut String) -> Result<()> {
    check_room(depth, out)?;
    match held {
        Value::Bool(it) => write_bare(it, out),
        Value::I32(it) => write_bare(it, out),
        Value::I64(it) => write_bare(it, out),
        Value::U32(it) => write_bare(it, out),
        Value::U64(it) => write_bare(it, out),
        Value::F32(it) => write_float(*it, out),
        Value::F64(it) => write_float(*it, out),
        Value::String(it) => write_text(it, out),
        Value::Bytes(it) => write_bytes(it, out),
        Value::Message(it) => message(it, depth, out)?,
        Value::EnumNumber(number) => match kind.as_enum().and_then(|values| values.get_value(*number)) {
            Some(named) if named.full_name() == "google.protobuf.NULL_VALUE" => out.push_str("null"),
            Some(named) => write_text(named.name(), out),
            None => write_bare(number, out),
        },
        Value::List(items) => {
            out.push('[');
            for item in items {
                write_separator(None, out);
                value(item, kind, depth + 1, out)?;
            }
            out.push(']');
        }
        Value::Map(entries) => {
            let kind = kind.as_message().map_or(Kind::String, |entry| entry.map_entry_value_field().kind());
            // In order, so that a message which comes twice has the same content.
            let mut entries = Vec::from_iter(entries);
            entries.sort_by_key(|(key, _)| *key);
            out.push('{');
            for (key, item) in entries {
                write_separator(Some(&key_text(key)), out);
                value(item, &kind, depth + 1, out)?;
            }
            out.push('}');
        }
    }
    Ok(())
}

fn key_text(key: &MapKey) -> String {
    match key {
        MapKey::Bool(it) => it.to_string(),
        MapKey::I32(it) => it.to_string(),
        MapKey::I64(it) => it.to_string(),
        MapKey::U32(it) => it.to_string(),
        MapKey::U64(it) => it.to_string(),
        MapKey::String(it) => it.clone(),
    }
}
