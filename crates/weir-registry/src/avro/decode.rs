//! One value in Avro's binary encoding, as plain JSON: a union is its branch, and a logical type what it stands for.

use weir_core::{Context, Error, Result};

use super::{Node, Schema, Shape};
use crate::logical::*;

impl Schema {
    pub fn decode(&self, mut bytes: &[u8], out: &mut String) -> Result<()> {
        self.value(&self.root, &mut bytes, 0, out)?;
        match bytes.len() {
            0 => Ok(()),
            left => Err(Error::invalid(format!("{left} bytes are left after the value that its schema describes"))),
        }
    }

    fn value(&self, node: &Node, bytes: &mut &[u8], depth: usize, out: &mut String) -> Result<()> {
        check_room(depth, out)?;
        match node {
            Node::Null => out.push_str("null"),
            Node::Boolean => out.push_str(choice(&["false", "true"], take(bytes, 1)?[0].into())?),
            Node::Int(Some(logical)) | Node::Long(Some(logical)) => logical.write(read_long(bytes)?, out),
            Node::Int(None) | Node::Long(None) => write_bare(read_long(bytes)?, out),
            Node::Float => write_float(f32::from_le_bytes(array(bytes)?), out),
            Node::Double => write_float(f64::from_le_bytes(array(bytes)?), out),
            Node::Bytes(logical) => binary(counted(bytes)?, logical, out)?,
            Node::String => write_text(string(bytes)?, out),
            Node::Union(branches) => self.value(choice(branches, read_long(bytes)?)?, bytes, depth, out)?,
            Node::Array(item) => self.blocks(item, false, bytes, depth + 1, out)?,
            Node::Map(value) => self.blocks(value, true, bytes, depth + 1, out)?,
            Node::Named(place) => match &self.named[*place].shape {
                Shape::Enum { symbols, .. } => write_text(choice(symbols, read_long(bytes)?)?, out),
                Shape::Fixed(size, logical) => binary(take(bytes, *size)?, logical, out)?,
                Shape::Record(_) if self.named[*place].full_name == "io.debezium.data.VariableScaleDecimal" => {
                    let scale = read_long(bytes)?;
                    write_decimal(counted(bytes)?, scale, out)?;
                }
                Shape::Record(fields) => {
                    out.push('{');
                    for field in fields {
                        write_separator(Some(&field.name), out);
                        self.value(&field.node, bytes, depth + 1, out)?;
                    }
                    out.push('}');
                }
            },
        }
        Ok(())
    }

    fn blocks(&self, item: &Node, is_map: bool, bytes: &mut &[u8], depth: usize, out: &mut String) -> Result<()> {
        out.push(if is_map { '{' } else { '[' });
        while let Some(count) = Some(read_long(bytes)?).filter(|count| *count != 0) {
            // A negative count is followed by the block's size, for readers that skip it.
            if count < 0 {
                read_long(bytes)?;
            }
            for _ in 0..count.unsigned_abs() {
                write_separator(is_map.then(|| string(bytes)).transpose()?, out);
                self.value(item, bytes, depth, out)?;
            }
        }
        out.push(if is_map { '}' } else { ']' });
        Ok(())
    }
}

fn binary(bytes: &[u8], logical: &Option<Logical>, out: &mut String) -> Result<()> {
    match logical {
        Some(Logical::Decimal { scale, .. }) => write_decimal(bytes, *scale, out)?,
        _ => write_bytes(bytes, out),
    }
    Ok(())
}

fn choice<T>(choices: &[T], index: i64) -> Result<&T> {
    let chosen = usize::try_from(index).ok().and_then(|index| choices.get(index));
    chosen.ok_or_else(|| Error::invalid(format!("it names choice {index}, where its schema has {}", choices.len())))
}

fn cut_short() -> Error {
    Error::invalid("it ends before its schema does")
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    bytes.split_off(..count).ok_or_else(cut_short)
}

fn array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    take(bytes, N)?.try_into().map_err(|_| cut_short())
}

fn counted<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = read_long(bytes)?.try_into().map_err(|_| Error::invalid("it has a negative length"))?;
    take(bytes, length)
}

fn string<'a>(bytes: &mut &'a [u8]) -> Result<&'a str> {
    str::from_utf8(counted(bytes)?).or_invalid("a string is not UTF-8")
}

/// A zigzag varint.
pub(crate) fn read_long(bytes: &mut &[u8]) -> Result<i64> {
    let zigzag = prost_reflect::prost::encoding::decode_varint(bytes).map_err(|_| cut_short())?;
    Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}
