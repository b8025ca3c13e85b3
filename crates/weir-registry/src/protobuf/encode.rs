//! A stored record as the first message of the file that its contract exports to.

use chrono::{DateTime, Utc};
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value, prost_types};
use weir_contract::Type;
use weir_core::{Context, Result};

use super::Schema;
use crate::rendered::Rendered;

impl Schema {
    pub fn encode(&self, record: Rendered, record_type: &Type, out: &mut Vec<u8>) -> Result<()> {
        let described = self.0.messages().next().ok_or_else(|| record.misfit())?;
        // The short way to name a file's first message.
        out.push(0);
        message(described, record_type, record)?.encode(out).context("encoding a record")
    }
}

fn message(described: MessageDescriptor, data_type: &Type, value: Rendered) -> Result<DynamicMessage> {
    let mut message = DynamicMessage::new(described.clone());
    // In the order in which they are declared, which is the contract's and may not be that of their numbers.
    let mut fields = described.descriptor_proto().field.iter().filter_map(|it| described.get_field(it.number() as u32));
    let transcoded = match data_type {
        Type::Timestamp => {
            let at: DateTime<Utc> = value.parsed()?;
            message.transcode_from(&prost_types::Timestamp {
                seconds: at.timestamp(),
                nanos: at.timestamp_subsec_nanos() as i32,
            })
        }
        Type::FreeObject => message.transcode_from(&structure(Rendered(&value.text()?))?),
        Type::Any => message.transcode_from(&free_value(value)?),
        Type::Object(members) => {
            for ((field, member), (name, value)) in fields.zip(members).zip(value.members()?) {
                set(&mut message, &field, &member.data_type, value).map_err(|error| error.within(name))?;
            }
            Ok(())
        }
        // A list or a map inside another is wrapped in a message.
        _ => Ok(set(&mut message, &fields.next().ok_or_else(|| value.misfit())?, data_type, value)?),
    };
    transcoded.context("encoding a record").map(|()| message)
}

fn set(message: &mut DynamicMessage, field: &FieldDescriptor, data_type: &Type, value: Rendered) -> Result<()> {
    let held = match (data_type, field.kind()) {
        _ if value.is_null() => return Ok(()),
        (Type::Array(item), kind) => {
            Value::List(value.items()?.into_iter().map(|it| single(&kind, &item.data_type, it)).collect::<Result<_>>()?)
        }
        (Type::Map { key: key_type, value: item }, Kind::Message(entry)) => {
            let entry = |(key, it): (String, Rendered)| {
                let quoted = serde_json::Value::from(key).to_string();
                let key = single(&entry.map_entry_key_field().kind(), &key_type.data_type, Rendered(&quoted))?;
                let held = single(&entry.map_entry_value_field().kind(), &item.data_type, it)?;
                Ok((key.into_map_key().ok_or_else(|| value.misfit())?, held))
            };
            Value::Map(value.members()?.into_iter().map(entry).collect::<Result<_>>()?)
        }
        (_, kind) => single(&kind, data_type, value)?,
    };
    message.try_set_field(field, held).context("encoding a record")
}

fn single(kind: &Kind, data_type: &Type, value: Rendered) -> Result<Value> {
    Ok(match kind {
        _ if value.is_null() && *data_type != Type::Any => return Err(value.misfit()),
        Kind::Message(described) => Value::Message(message(described.clone(), data_type, value)?),
        Kind::Bool => Value::Bool(value.parsed()?),
        Kind::Int32 => Value::I32(value.parsed()?),
        Kind::Int64 => Value::I64(value.parsed()?),
        Kind::Uint32 => Value::U32(value.parsed()?),
        Kind::Uint64 => Value::U64(value.parsed()?),
        Kind::Float => Value::F32(value.parsed()?),
        Kind::Double => Value::F64(value.parsed()?),
        Kind::Bytes => Value::Bytes(value.bytes()?.into()),
        _ => Value::String(value.text()?),
    })
}

fn structure(object: Rendered) -> Result<prost_types::Struct> {
    let fields = object.members()?.into_iter().map(|(name, member)| Ok((name, free_value(member)?)));
    Ok(prost_types::Struct { fields: fields.collect::<Result<_>>()? })
}

fn free_value(value: Rendered) -> Result<prost_types::Value> {
    use prost_types::value::Kind::*;
    let kind = match value.0.bytes().next() {
        Some(b'{') => StructValue(structure(value)?),
        Some(b'[') => {
            let values = value.items()?.into_iter().map(free_value).collect::<Result<_>>()?;
            ListValue(prost_types::ListValue { values })
        }
        Some(b'"') => StringValue(value.text()?),
        Some(b't' | b'f') => BoolValue(value.parsed()?),
        Some(b'n') => NullValue(0),
        _ => NumberValue(value.parsed()?),
    };
    Ok(prost_types::Value { kind: Some(kind) })
}
