//! A stored record in Avro's binary encoding, by the schema that its contract exports to.

use chrono::{DateTime, NaiveDate, NaiveTime, Timelike, Utc};
use weir_core::Result;

use super::{Node, Schema, Shape};
use crate::logical::Logical;
use crate::rendered::Rendered;

impl Schema {
    pub fn encode(&self, record: Rendered, out: &mut Vec<u8>) -> Result<()> {
        self.put(&self.root, record, out)
    }

    fn put(&self, node: &Node, value: Rendered, out: &mut Vec<u8>) -> Result<()> {
        match node {
            Node::Union(branches) => {
                let fitting = branches.iter().position(|branch| matches!(branch, Node::Null) == value.is_null());
                let branch = fitting.ok_or_else(|| value.misfit())?;
                long(branch as i64, out);
                self.put(&branches[branch], value, out)?;
            }
            Node::Null => {}
            _ if value.is_null() => return Err(value.misfit()),
            Node::Boolean => out.push(value.parsed::<bool>()?.into()),
            Node::Int(logical) | Node::Long(logical) => long(count(*logical, value)?, out),
            Node::Float => out.extend(value.parsed::<f32>()?.to_le_bytes()),
            Node::Double => out.extend(value.parsed::<f64>()?.to_le_bytes()),
            // A decimal is rendered with all the digits of its scale.
            Node::Bytes(Some(_)) => {
                let unscaled = Rendered(&value.text()?.replace('.', "")).parsed::<i128>()?;
                let sign_bits = unscaled.leading_zeros().max(unscaled.leading_ones()) as usize;
                counted(&unscaled.to_be_bytes()[(sign_bits - 1) / 8..], out);
            }
            Node::Bytes(None) => counted(&value.bytes()?, out),
            Node::String => counted(value.text()?.as_bytes(), out),
            Node::Array(item) => block(value.items()?, out, |value, out| self.put(item, value, out))?,
            Node::Map(item) => block(value.members()?, out, |(key, value), out| {
                counted(key.as_bytes(), out);
                self.put(item, value, out)
            })?,
            Node::Named(place) => match &self.named[*place].shape {
                Shape::Record(fields) => {
                    for (field, (name, member)) in fields.iter().zip(value.members()?) {
                        self.put(&field.node, member, out).map_err(|error| error.within(name))?;
                    }
                }
                Shape::Enum { symbols, .. } => {
                    let symbol = value.text()?;
                    long(symbols.iter().position(|it| *it == symbol).ok_or_else(|| value.misfit())? as i64, out);
                }
                Shape::Fixed(..) => return Err(value.misfit()),
            },
        }
        Ok(())
    }
}

/// Contracts export times in microseconds.
fn count(logical: Option<Logical>, value: Rendered) -> Result<i64> {
    Ok(match logical {
        Some(Logical::Date) => value.parsed::<NaiveDate>()?.to_epoch_days().into(),
        Some(Logical::Time(_)) => {
            let time: NaiveTime = value.parsed()?;
            i64::from(time.num_seconds_from_midnight()) * 1_000_000 + i64::from(time.nanosecond() / 1000)
        }
        Some(_) => value.parsed::<DateTime<Utc>>()?.timestamp_micros(),
        None => value.parsed()?,
    })
}

fn block<T>(items: Vec<T>, out: &mut Vec<u8>, put: impl Fn(T, &mut Vec<u8>) -> Result<()>) -> Result<()> {
    if !items.is_empty() {
        long(items.len() as i64, out);
    }
    items.into_iter().try_for_each(|item| put(item, out)).map(|()| long(0, out))
}

fn counted(bytes: &[u8], out: &mut Vec<u8>) {
    long(bytes.len() as i64, out);
    out.extend(bytes);
}

fn long(value: i64, out: &mut Vec<u8>) {
    prost_reflect::prost::encoding::encode_varint((value << 1 ^ value >> 63) as u64, out);
}
