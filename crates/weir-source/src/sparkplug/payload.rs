//! The parts of Sparkplug B's payload that Weir reads, and their values.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::{Message, Oneof};

use crate::mapping::time_of;
use crate::reading::Value;

pub(super) const BOOLEAN: u32 = 11;
const TYPE_NAMES: &str = "Unknown Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float Double Boolean String DateTime \
    Text UUID DataSet Bytes File Template PropertySet PropertySetList Int8Array Int16Array Int32Array Int64Array \
    UInt8Array UInt16Array UInt32Array UInt64Array FloatArray DoubleArray BooleanArray StringArray DateTimeArray";

#[derive(Clone, PartialEq, Message)]
pub(super) struct Payload {
    #[prost(uint64, optional, tag = "1")]
    pub timestamp: Option<u64>,
    #[prost(message, repeated, tag = "2")]
    pub metrics: Vec<Metric>,
    #[prost(uint64, optional, tag = "3")]
    pub seq: Option<u64>,
    /// Only in a payload that wraps a compressed one, or something of a vendor's own.
    #[prost(bytes = "vec", optional, tag = "5")]
    pub body: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Metric {
    #[prost(string, optional, tag = "1")]
    pub name: Option<String>,
    #[prost(uint64, optional, tag = "2")]
    pub alias: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = "4")]
    pub datatype: u32,
    #[prost(bool, tag = "6")]
    pub is_transient: bool,
    #[prost(bool, tag = "7")]
    pub is_null: bool,
    #[prost(message, optional, tag = "9")]
    pub properties: Option<Properties>,
    #[prost(oneof = "Held", tags = "10, 11, 12, 13, 14, 15, 16, 17, 18")]
    pub value: Option<Held>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(super) enum Held {
    #[prost(uint32, tag = "10")]
    Int(u32),
    #[prost(uint64, tag = "11")]
    Long(u64),
    #[prost(float, tag = "12")]
    Float(f32),
    #[prost(double, tag = "13")]
    Double(f64),
    #[prost(bool, tag = "14")]
    Boolean(bool),
    #[prost(string, tag = "15")]
    Text(String),
    #[prost(bytes = "vec", tag = "16")]
    Bytes(Vec<u8>),
    #[prost(message, tag = "17")]
    DataSet(DataSet),
    #[prost(message, tag = "18")]
    Template(Template),
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Template {
    #[prost(message, repeated, tag = "2")]
    pub metrics: Vec<Metric>,
    #[prost(bool, tag = "5")]
    pub is_definition: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Properties {
    #[prost(string, repeated, tag = "1")]
    keys: Vec<String>,
    #[prost(message, repeated, tag = "2")]
    values: Vec<Property>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Property {
    #[prost(uint32, optional, tag = "3")]
    int: Option<u32>,
    #[prost(uint64, optional, tag = "4")]
    long: Option<u64>,
    #[prost(string, optional, tag = "8")]
    pub text: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct DataSet {
    #[prost(string, repeated, tag = "2")]
    columns: Vec<String>,
    #[prost(uint32, repeated, tag = "3")]
    types: Vec<u32>,
    #[prost(message, repeated, tag = "4")]
    rows: Vec<Row>,
}

#[derive(Clone, PartialEq, Message)]
struct Row {
    #[prost(message, repeated, tag = "1")]
    cells: Vec<Cell>,
}

#[derive(Clone, PartialEq, Message)]
struct Cell {
    #[prost(uint32, optional, tag = "1")]
    int: Option<u32>,
    #[prost(uint64, optional, tag = "2")]
    long: Option<u64>,
    #[prost(float, optional, tag = "3")]
    float: Option<f32>,
    #[prost(double, optional, tag = "4")]
    double: Option<f64>,
    #[prost(bool, optional, tag = "5")]
    boolean: Option<bool>,
    #[prost(string, optional, tag = "6")]
    text: Option<String>,
}

pub(super) fn type_name(datatype: u32) -> &'static str {
    TYPE_NAMES.split_whitespace().nth(datatype as usize).unwrap_or("Unknown")
}

pub(super) fn time(millis: u64) -> String {
    time_of(&millis.to_string(), 1_000_000)
}

impl Metric {
    pub fn property(&self, key: &str) -> Option<&Property> {
        let Properties { keys, values } = self.properties.as_ref()?;
        values.get(keys.iter().position(|own| own == key)?)
    }

    /// The specification has 192, 0 and 500. The others are read as the OPC codes that those come from.
    pub fn quality(&self) -> Option<(&'static str, String)> {
        let property = self.property("Quality")?;
        match property.int.or(property.long.map(|long| long as u32))? as i32 {
            192..=255 => None,
            500 => Some(("suspect", "STALE (500)".to_owned())),
            code @ 64..=127 => Some(("suspect", format!("UNCERTAIN ({code})"))),
            code => Some(("fail", format!("BAD ({code})"))),
        }
    }

    pub fn integer(&self) -> Option<u64> {
        match self.value {
            Some(Held::Int(int)) => Some(int.into()),
            Some(Held::Long(long)) => Some(long),
            _ => None,
        }
    }
}

/// The error completes "the metric …".
pub(super) fn value_of(held: &Held, datatype: u32) -> Result<Value, String> {
    Ok(match held {
        Held::Int(int) => integer((*int).into(), datatype, true)?,
        Held::Long(long) => integer(*long, datatype, false)?,
        Held::Float(float) => Value::float(float),
        Held::Double(double) => Value::float(double),
        Held::Boolean(truth) => Value::number(u8::from(*truth)),
        Held::Text(text) => Value::Text(text.clone()),
        Held::Bytes(bytes) => packed(bytes, datatype)?,
        Held::DataSet(table) => {
            Value::array(table.rows.iter().map(|row| table.row(row)).collect::<Result<Vec<_>, _>>()?)
        }
        Held::Template(_) => Value::Null,
    })
}

/// A negative number comes in two's complement, of its own width or of its field's: senders differ.
fn integer(bits: u64, datatype: u32, is_narrow_field: bool) -> Result<Value, String> {
    let width = match datatype {
        1..=8 => 8 << ((datatype - 1) % 4),
        13 => return Ok(Value::Text(time(bits))),
        0 => return Err("has no known type, so its sign is not known".to_owned()),
        _ => return Err(format!("is a {}, and has an integer", type_name(datatype))),
    };
    let spare = 64 - width;
    let (unsigned, signed) = (bits << spare >> spare, (bits << spare) as i64 >> spare);
    let is_extended = bits == signed as u64 || (width < 64 && bits == u64::from(signed as u32));
    match datatype {
        4 if is_narrow_field => Ok(Value::number(bits as i32)),
        1..=4 if bits == unsigned || is_extended => Ok(Value::number(signed)),
        5..=8 if bits == unsigned || (is_extended && width == 32) => Ok(Value::number(unsigned)),
        _ => Err(format!("is an {}, and has {bits}", type_name(datatype))),
    }
}

/// Arrays are little-endian.
fn packed(bytes: &[u8], datatype: u32) -> Result<Value, String> {
    let cut_short = || format!("is a {} that is cut short", type_name(datatype));
    let each = |width: usize, value: &dyn Fn(u64) -> Result<Value, String>| {
        let bits = |item: &[u8]| item.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        let items =
            bytes.chunks(width).map(|item| if item.len() == width { value(bits(item)) } else { Err(cut_short()) });
        items.collect::<Result<Vec<_>, _>>().map(Value::array)
    };
    match datatype {
        22..=29 => each(1 << ((datatype - 22) % 4), &|bits| integer(bits, datatype - 21, false)),
        30 => each(4, &|bits| Ok(Value::float(f32::from_bits(bits as u32)))),
        31 => each(8, &|bits| Ok(Value::float(f64::from_bits(bits)))),
        32 => {
            let (count, bits) = bytes.split_first_chunk().ok_or_else(cut_short)?;
            let truth = |index: usize| Some(Value::number(bits.get(index / 8)? >> (7 - index % 8) & 1));
            let truths = (0..u32::from_le_bytes(*count) as usize).map(truth).collect::<Option<Vec<_>>>();
            truths.map(Value::array).ok_or_else(cut_short)
        }
        33 => {
            let texts = str::from_utf8(bytes).map_err(|_| "has text that is not UTF-8")?.split_terminator('\0');
            Ok(Value::array(texts.map(|text| Value::Text(text.to_owned()))))
        }
        34 => each(8, &|millis| Ok(Value::Text(time(millis)))),
        0 => Err("has no known type".to_owned()),
        _ => Ok(Value::Text(BASE64_STANDARD.encode(bytes))),
    }
}

impl DataSet {
    fn row(&self, row: &Row) -> Result<Value, String> {
        let member = |((name, datatype), cell): ((&String, &u32), &Cell)| {
            let numbers = cell.int.map(Held::Int).or(cell.long.map(Held::Long));
            let numbers = numbers.or(cell.float.map(Held::Float)).or(cell.double.map(Held::Double));
            let held = numbers.or(cell.boolean.map(Held::Boolean)).or(cell.text.clone().map(Held::Text));
            let value = held.map_or(Ok(Value::Null), |held| value_of(&held, *datatype))?;
            Ok(format!("{}:{}", Value::Text(name.clone()).into_json(), value.into_json()))
        };
        let members = self.columns.iter().zip(&self.types).zip(&row.cells).map(member);
        Ok(Value::Json(format!("{{{}}}", members.collect::<Result<Vec<_>, String>>()?.join(","))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn negative_numbers_come_in_any_width() {
        for (held, datatype, wanted) in [
            (Held::Int(4_294_967_291), 3, "-5"),
            (Held::Int(4_294_967_294), 2, "-2"),
            (Held::Int(65_534), 2, "-2"),
            (Held::Int(255), 1, "-1"),
            (Held::Long(u64::MAX), 4, "-1"),
            (Held::Long(4_294_967_295), 4, "4294967295"),
            (Held::Long(u64::MAX), 8, "18446744073709551615"),
            (Held::Long(4_294_967_291), 7, "4294967291"),
        ] {
            assert_eq!(value_of(&held, datatype), Ok(Value::number(wanted)));
        }
        assert!(value_of(&Held::Int(70_000), 2).is_err() && value_of(&Held::Int(u32::MAX), 5).is_err());
        assert!(value_of(&Held::Int(1), 0).is_err());
    }
}
