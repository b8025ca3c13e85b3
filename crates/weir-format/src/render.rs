//! Arrow values as text and as JSON, spelt so that the decoder reads them back unchanged.

use arrow::array::{Array, AsArray, OffsetSizeTrait, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Fields};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::prelude::{BASE64_STANDARD, Engine};
use weir_core::{Context, Result};

use crate::cells::{Kind, Value};
use crate::json;

static OPTIONS: FormatOptions<'static> = FormatOptions::new().with_display_error(true);

pub struct Renderer<'a> {
    nulls: Option<NullBuffer>,
    shape: Shape<'a>,
}

enum Shape<'a> {
    Scalar(ArrayFormatter<'a>, Kind),
    Binary(Box<dyn Fn(usize) -> &'a [u8] + 'a>),
    Object(Vec<(&'a str, Renderer<'a>)>),
    List(Box<dyn Fn(usize) -> std::ops::Range<usize> + 'a>, Box<Renderer<'a>>),
    Map(&'a [i32], Box<[Renderer<'a>; 2]>),
}

impl<'a> Renderer<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let shape = match array.data_type() {
            DataType::Struct(fields) => Self::object(fields, array.as_struct().columns())?,
            DataType::List(_) => Self::list::<i32>(array)?,
            DataType::LargeList(_) => Self::list::<i64>(array)?,
            DataType::FixedSizeList(_, length) => {
                let (length, items) = (*length as usize, Self::new(array.as_fixed_size_list().values())?);
                Shape::List(Box::new(move |row| row * length..(row + 1) * length), Box::new(items))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Shape::Map(map.value_offsets(), Box::new([Self::new(map.keys())?, Self::new(map.values())?]))
            }
            DataType::Binary => Shape::Binary(Box::new(|row| array.as_binary::<i32>().value(row))),
            DataType::LargeBinary => Shape::Binary(Box::new(|row| array.as_binary::<i64>().value(row))),
            DataType::BinaryView => Shape::Binary(Box::new(|row| array.as_binary_view().value(row))),
            DataType::FixedSizeBinary(_) => Shape::Binary(Box::new(|row| array.as_fixed_size_binary().value(row))),
            scalar => {
                let kind = if scalar.is_numeric() || *scalar == DataType::Boolean { Kind::Bare } else { Kind::Text };
                Shape::Scalar(ArrayFormatter::try_new(array, &OPTIONS).or_invalid("showing a value")?, kind)
            }
        };
        Ok(Self { nulls: array.logical_nulls(), shape })
    }

    /// Renders whole rows, as objects.
    pub fn of_rows(batch: &'a RecordBatch) -> Result<Self> {
        Ok(Self { nulls: None, shape: Self::object(batch.schema_ref().fields(), batch.columns())? })
    }

    fn object(fields: &'a Fields, columns: &'a [arrow::array::ArrayRef]) -> Result<Shape<'a>> {
        let members = fields.iter().zip(columns).map(|(field, column)| Ok((field.name().as_str(), Self::new(column)?)));
        Ok(Shape::Object(members.collect::<Result<_>>()?))
    }

    fn list<O: OffsetSizeTrait>(array: &'a dyn Array) -> Result<Shape<'a>> {
        let (offsets, items) = (array.as_list::<O>().value_offsets(), Self::new(array.as_list::<O>().values())?);
        Ok(Shape::List(Box::new(|row| offsets[row].as_usize()..offsets[row + 1].as_usize()), Box::new(items)))
    }

    pub(crate) fn kind(&self, row: usize) -> Kind {
        match &self.shape {
            _ if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Kind::Null,
            Shape::Scalar(_, kind) => *kind,
            Shape::Binary(_) => Kind::Text,
            _ => Kind::Nested,
        }
    }

    /// Whether the value is a string or a time, as against a number or a nested value.
    pub fn is_text(&self, row: usize) -> bool {
        self.kind(row) == Kind::Text
    }

    /// As a CSV cell holds it; nested values as JSON. `None` for null.
    pub fn text(&self, row: usize) -> Option<String> {
        let mut text = String::new();
        self.write_text(row, &mut text);
        (self.kind(row) != Kind::Null).then_some(text)
    }

    pub fn write_text(&self, row: usize, out: &mut String) {
        match &self.shape {
            _ if self.kind(row) == Kind::Null => {}
            // With `display_error`, a value that cannot be shown is written as its error, and a `String` never fails.
            Shape::Scalar(formatter, _) => formatter.value(row).write(out).unwrap_or(()),
            Shape::Binary(bytes) => BASE64_STANDARD.encode_string(bytes(row), out),
            _ => self.write_json(row, out),
        }
    }

    pub fn json(&self, row: usize) -> String {
        let mut json = String::new();
        self.write_json(row, &mut json);
        json
    }

    pub fn write_json(&self, row: usize, out: &mut String) {
        fn enclose<T>(
            ends: [char; 2],
            items: impl Iterator<Item = T>,
            out: &mut String,
            write: impl Fn(T, &mut String),
        ) {
            out.push(ends[0]);
            for (index, item) in items.enumerate() {
                out.extend((index > 0).then_some(','));
                write(item, out);
            }
            out.push(ends[1]);
        }
        let member = |name: &str, value: &Self, row, out: &mut String| {
            json::quote(name, out);
            out.push(':');
            value.write_json(row, out);
        };
        match (&self.shape, self.kind(row)) {
            (Shape::Object(members), Kind::Nested) => {
                enclose(['{', '}'], members.iter(), out, |(name, value), out| member(name, value, row, out));
            }
            (Shape::List(range, items), Kind::Nested) => {
                enclose(['[', ']'], range(row), out, |item, out| items.write_json(item, out));
            }
            (Shape::Map(offsets, parts), Kind::Nested) => {
                enclose(['{', '}'], offsets[row] as usize..offsets[row + 1] as usize, out, |entry, out| {
                    member(&parts[0].text(entry).unwrap_or_default(), &parts[1], entry, out);
                });
            }
            (_, kind) => json::write_value(Value { text: &self.text(row).unwrap_or_default(), kind }, out),
        }
    }
}
