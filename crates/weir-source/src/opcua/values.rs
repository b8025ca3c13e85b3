//! A variable's value and status, as a reading.

use chrono::SecondsFormat;
use opcua::types::{DataValue, DateTime, Variant};
use weir_core::clock;

use crate::reading::{Reading, Value};
use crate::{Batch, Message};

/// What is before the name's first `/` is the device, and the rest the metric.
pub(super) fn add(batch: &mut Batch, name: &str, data: &DataValue) {
    let (device, metric) = name.split_once('/').unwrap_or((name, "value"));
    let stamp = [&data.source_timestamp, &data.server_timestamp].into_iter().flatten().find(|it| !it.is_null());
    let time = stamp.map_or_else(|| clock::to_rfc3339(batch.received_at()), time);
    let quality = data.status.filter(|status| !status.is_good());
    let quality = quality.map(|it| (if it.is_uncertain() { "suspect" } else { "fail" }, it.sub_code().to_string()));
    match data.value.as_ref().map_or(Some(Value::Null), value) {
        Some(value) => batch.message(Reading { device, metric, time, value, quality }.into_message(name)),
        None => batch.unreadable(
            Message::new(name, format!("{time} {:?}", data.value).into()),
            "its value is a structure; name the variables of its fields instead".to_owned(),
        ),
    }
}

fn time(time: &DateTime) -> String {
    time.as_chrono().to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

fn value(variant: &Variant) -> Option<Value> {
    Some(match variant {
        Variant::Empty => Value::Null,
        Variant::Boolean(truth) => Value::number(u8::from(*truth)),
        Variant::SByte(number) => Value::number(number),
        Variant::Byte(number) => Value::number(number),
        Variant::Int16(number) => Value::number(number),
        Variant::UInt16(number) => Value::number(number),
        Variant::Int32(number) => Value::number(number),
        Variant::UInt32(number) => Value::number(number),
        Variant::Int64(number) => Value::number(number),
        Variant::UInt64(number) => Value::number(number),
        Variant::Float(number) => Value::float(number),
        Variant::Double(number) => Value::float(number),
        Variant::String(text) => text.value().clone().map_or(Value::Null, Value::Text),
        Variant::DateTime(at) => Value::Text(time(at)),
        Variant::Guid(guid) => Value::Text(guid.to_string()),
        Variant::StatusCode(status) => Value::Text(status.to_string()),
        Variant::ByteString(bytes) => Value::Text(bytes.as_base64()),
        Variant::XmlElement(xml) => Value::Text(xml.to_string()),
        Variant::QualifiedName(name) => Value::Text(name.name.to_string()),
        Variant::LocalizedText(text) => Value::Text(text.text.to_string()),
        Variant::NodeId(id) => Value::Text(id.to_string()),
        Variant::ExpandedNodeId(id) => Value::Text(id.to_string()),
        Variant::Variant(inner) => value(inner)?,
        Variant::Array(array) => Value::array(array.values.iter().map(value).collect::<Option<Vec<_>>>()?),
        Variant::ExtensionObject(_) | Variant::DataValue(_) | Variant::DiagnosticInfo(_) => return None,
    })
}
