//! Builds one property's Arrow array from cells. A cell that cannot be read becomes a null and a fault.

mod nested;

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::kernels::cmp;
use arrow::compute::nullif;
use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use weir_contract::{Diagnostic, IntegerFormat, Literal, Property, Type};
use weir_core::{Context, Result, text};

use self::nested::Nested;
use crate::cells::{Kind, Value};
use crate::names::Names;
use crate::value::number::{self, Marks};
use crate::value::time::TimeReader;
use crate::value::{self, Problem};
use crate::{Fault, FaultKind, arrow_type, json};

/// All that is worked out once about a property.
#[derive(Debug)]
pub(crate) struct Column {
    pub path: Arc<str>,
    pub property: Property,
    pub arrow_type: DataType,
    pub time: TimeReader,
    /// Missing-value markers as text, for those such as `MM` that are not of the column's type.
    markers: Vec<String>,
    /// The others as values, so that `-200` also stands for `-200,0`.
    marker_values: Vec<Scalar<ArrayRef>>,
    children: Vec<Column>,
    member_names: Names,
}

/// What reading cells turns up besides their values.
pub(crate) struct Notes {
    pub row: u32,
    pub marks: Marks,
    pub faults: Vec<Fault>,
    /// Members that a nested object does not declare: row, path and JSON value.
    pub undeclared: Vec<(u32, String, String)>,
    /// For the column in hand, times with digits finer than a microsecond.
    pub nanos: Vec<(u32, u16)>,
    /// For the column in hand, the second occurrence of local times that occur twice.
    pub later: Vec<(u32, i64)>,
    /// Array indexes and map keys on the way to the cell in hand.
    steps: Vec<String>,
}

impl Notes {
    pub fn new(marks: Marks) -> Self {
        Self { row: 0, marks, faults: vec![], undeclared: vec![], nanos: vec![], later: vec![], steps: vec![] }
    }
}

impl Column {
    pub fn new(path: &str, property: &Property, shared_markers: &[String]) -> Result<Self, Diagnostic> {
        let children = property.children(path).into_iter().map(|(path, child)| Self::new(&path, child, shared_markers));
        let mut column = Self {
            path: path.into(),
            property: property.clone(),
            arrow_type: arrow_type(&property.data_type),
            time: TimeReader::new(&property.notation)?,
            markers: [shared_markers, &property.notation.missing].concat(),
            marker_values: Vec::new(),
            children: children.collect::<Result<_, _>>()?,
            member_names: if let Type::Object(members) = &property.data_type {
                Names::of(members)
            } else {
                Names::default()
            },
        };
        if !property.data_type.is_nested() {
            let values = column.markers.iter().filter_map(|marker| column.read_one(marker).ok());
            column.marker_values = values.filter(|value| value.is_valid(0)).map(Scalar::new).collect();
        }
        Ok(column)
    }

    fn read_one(&self, text: &str) -> Result<ArrayRef, String> {
        let (mut builder, mut notes) = (self.builder(1), Notes::new(Marks::STANDARD));
        builder.push(Value { text, kind: Kind::Text }, &mut notes);
        notes.faults.pop().map_or_else(|| builder.finish().map_err(|error| error.message), |fault| Err(fault.message))
    }

    pub fn builder(&self, rows: usize) -> Builder<'_> {
        let values = match &self.property.data_type {
            Type::String | Type::Any | Type::FreeObject => Values::Text(StringViewBuilder::with_capacity(rows)),
            Type::Integer(format) if self.arrow_type == DataType::Int64 => {
                Values::Integer(Int64Builder::with_capacity(rows), format.range())
            }
            Type::Integer(format) => Values::Decimal(self.decimals(rows), 0, format.range()),
            Type::Decimal { precision, scale } => {
                let largest = 10_i128.pow((*precision).into()) - 1;
                Values::Decimal(self.decimals(rows), *scale, (-largest, largest))
            }
            Type::Number { single } => Values::Number(Float64Builder::with_capacity(rows), *single),
            Type::Boolean => Values::Boolean(BooleanBuilder::with_capacity(rows)),
            Type::Date => Values::Date(Date32Builder::with_capacity(rows)),
            Type::Time => Values::Time(Time64MicrosecondBuilder::with_capacity(rows)),
            Type::Timestamp => Values::Timestamp(
                TimestampMicrosecondBuilder::with_capacity(rows).with_data_type(self.arrow_type.clone()),
            ),
            Type::Binary => Values::Binary(BinaryBuilder::with_capacity(rows, 0)),
            Type::Object(_) | Type::Array(_) | Type::Map { .. } => Values::Nested(Nested::new(self, rows)),
        };
        Builder { column: self, values }
    }

    fn decimals(&self, rows: usize) -> Decimal128Builder {
        Decimal128Builder::with_capacity(rows).with_data_type(self.arrow_type.clone())
    }

    pub fn without_markers(&self, mut values: ArrayRef) -> Result<ArrayRef> {
        for marker in &self.marker_values {
            let is_marker = cmp::eq(&values, marker).context("finding missing-value markers")?;
            if is_marker.true_count() > 0 {
                values = nullif(&values, &is_marker).context("clearing missing-value markers")?;
            }
        }
        Ok(values)
    }
}

/// Reads a contract's own values, such as bounds, as the property's values are read.
pub fn read_literals(property: &Property, literals: &[Literal]) -> Result<ArrayRef, Diagnostic> {
    let mut lenient = property.clone();
    lenient.notation.missing.clear();
    lenient.notation.has_offset = None;
    if matches!(lenient.data_type, Type::Integer(_)) && arrow_type(&lenient.data_type) == DataType::Int64 {
        lenient.data_type = Type::Integer(IntegerFormat::I64);
    }
    let column = Column::new(&property.name, &lenient, &[])?;
    let (mut builder, mut notes) = (column.builder(literals.len()), Notes::new(Marks::STANDARD));
    for literal in literals {
        builder.push(Value { text: &literal.text, kind: Kind::Text }, &mut notes);
        if let Some(fault) = notes.faults.pop() {
            return Err(Diagnostic::error(literal.at, format!("`{}` {}", literal.text, fault.message)));
        }
    }
    builder.finish().map_err(|error| Diagnostic::error(property.at, error.message))
}

pub(crate) struct Builder<'a> {
    column: &'a Column,
    values: Values<'a>,
}

enum Values<'a> {
    Text(StringViewBuilder),
    Integer(Int64Builder, (i128, i128)),
    Decimal(Decimal128Builder, u8, (i128, i128)),
    Number(Float64Builder, bool),
    Boolean(BooleanBuilder),
    Date(Date32Builder),
    Time(Time64MicrosecondBuilder),
    Timestamp(TimestampMicrosecondBuilder),
    Binary(BinaryBuilder),
    Nested(Nested<'a>),
}

impl Builder<'_> {
    /// Adds the value, or else a null. Says whether it was the value.
    #[inline(always)]
    pub fn push(&mut self, value: Value, notes: &mut Notes) -> bool {
        if value.kind != Kind::Null {
            match self.push_value(value, notes) {
                Ok(()) => return true,
                Err(problem) => self.note_fault(value, problem, notes),
            }
        }
        self.push_null();
        false
    }

    #[inline(always)]
    fn push_value(&mut self, value: Value, notes: &mut Notes) -> Result<(), Problem> {
        let Self { column, values } = self;
        let (text, data_type) = (value.text, &column.property.data_type);
        let marks = if value.kind == Kind::Text { notes.marks } else { Marks::STANDARD };
        let within = |number: i128, (least, most): (i128, i128)| match (least..=most).contains(&number) {
            true => Ok(number),
            false => Err(Problem::from(format!("does not fit {data_type}"))),
        };
        match values {
            Values::Text(values) => match (data_type, value.kind) {
                (Type::FreeObject, _) => values.append_value(nested::free_object(text, &column.property.limits)?),
                (Type::Any, Kind::Nested) => values.append_value(json::compact(text)),
                (_, Kind::Nested) => return Err("is not a string".into()),
                _ => values.append_value(text),
            },
            Values::Integer(values, range) => {
                values.append_value(within(number::integer(text, marks)?, *range)? as i64)
            }
            Values::Decimal(values, scale, range) => {
                values.append_value(within(number::decimal(text, *scale, marks)?, *range)?)
            }
            Values::Number(values, single) => match number::float(text, marks)? {
                number if *single && number.is_finite() && (number as f32).is_infinite() => {
                    return Err("does not fit number (f32)".into());
                }
                number => values.append_value(number),
            },
            Values::Boolean(values) => values.append_value(value::boolean(text)?),
            Values::Date(values) => values.append_value(column.time.date(text)?),
            Values::Time(values) => values.append_value(column.time.time(text)?),
            Values::Timestamp(values) => {
                let instant = column.time.timestamp(text)?;
                values.append_value(instant.micros);
                if instant.nanos != 0 {
                    notes.nanos.push((notes.row, instant.nanos));
                }
                if let Some(later) = instant.later {
                    notes.later.push((notes.row, later));
                }
            }
            Values::Binary(values) => values.append_value(BASE64_STANDARD.decode(text).map_err(|_| "is not base64")?),
            Values::Nested(nested) => nested.push(text, notes)?,
        }
        Ok(())
    }

    #[cold]
    fn note_fault(&self, value: Value, problem: Problem, notes: &mut Notes) {
        let trimmed = value.text.trim();
        let is_padding = trimmed.is_empty() && !value.text.is_empty();
        if !is_padding && !self.column.markers.iter().any(|marker| marker == trimmed) {
            notes.faults.push(Fault {
                row: notes.row,
                path: Some(self.column.path.clone()),
                kind: FaultKind::Type,
                value: Some(text::clipped(value.text)),
                message: problem.into_owned(),
            });
        }
    }

    fn push_null(&mut self) {
        match &mut self.values {
            Values::Text(values) => values.append_null(),
            Values::Integer(values, _) => values.append_null(),
            Values::Decimal(values, ..) => values.append_null(),
            Values::Number(values, _) => values.append_null(),
            Values::Boolean(values) => values.append_null(),
            Values::Date(values) => values.append_null(),
            Values::Time(values) => values.append_null(),
            Values::Timestamp(values) => values.append_null(),
            Values::Binary(values) => values.append_null(),
            Values::Nested(nested) => nested.push_null(),
        }
    }

    pub fn finish(self) -> Result<ArrayRef> {
        self.column.without_markers(match self.values {
            Values::Text(mut values) => Arc::new(values.finish()),
            Values::Integer(mut values, _) => Arc::new(values.finish()),
            Values::Decimal(mut values, ..) => Arc::new(values.finish()),
            Values::Number(mut values, _) => Arc::new(values.finish()),
            Values::Boolean(mut values) => Arc::new(values.finish()),
            Values::Date(mut values) => Arc::new(values.finish()),
            Values::Time(mut values) => Arc::new(values.finish()),
            Values::Timestamp(mut values) => Arc::new(values.finish()),
            Values::Binary(mut values) => Arc::new(values.finish()),
            Values::Nested(nested) => nested.finish()?,
        })
    }
}
