//! Decodes chunks by one schema object.

mod extra;
mod unpivot;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Schema, SchemaRef};
use weir_contract::{Diagnostic, Mode, Object, ReadOptions};
use weir_core::{Context, Error, Result, text};

use self::unpivot::Unpivoter;
use crate::cells::{Cells, Kind, Value};
use crate::chunk::Content;
use crate::column::{Column, Notes};
use crate::decoded::Originals;
use crate::names::Names;
use crate::value::number::Marks;
use crate::{Chunk, Decoded, Fault, FaultKind, Fold, Format, arrow_field, columnar, csv, json, source};

pub const NOT_UTF8: &str =
    "the text is not UTF-8; name its encoding in the contract, such as `read.encoding: windows-1252`";

#[derive(Debug)]
pub struct Decoder {
    schema: SchemaRef,
    columns: Vec<Column>,
    /// For each property that is split over several source columns, their slots.
    parts: Vec<Vec<usize>>,
    /// For each property, a text that stands in for whatever the data has.
    corrections: Vec<Option<String>>,
    key: Vec<usize>,
    op_slot: Option<usize>,
    unpivoter: Option<Unpivoter>,
    pub(crate) names: Names,
    pub(crate) read: ReadOptions,
}

impl Decoder {
    pub fn new(object: &Object) -> Result<Self, Diagnostic> {
        let read = object.settings.read.clone();
        let unusable = |error: Error| Diagnostic { hint: error.hint, ..Diagnostic::error(object.at, error.message) };
        read.encoding.as_deref().map(source::encoding).transpose().map_err(unusable)?;
        read.format.as_deref().map(str::parse::<Format>).transpose().map_err(unusable)?;

        let mut names = Names::of(&object.properties);
        let columns = object.properties.iter().map(|property| Column::new(&property.name, property, &read.missing));
        let slots_of = |parts: &[String], names: &mut Names| parts.iter().map(|part| names.slot_for(part)).collect();
        Ok(Self {
            schema: Arc::new(Schema::new(object.properties.iter().map(arrow_field).collect::<Vec<_>>())),
            columns: columns.collect::<Result<_, _>>()?,
            parts: object.properties.iter().map(|property| slots_of(&property.notation.from, &mut names)).collect(),
            corrections: vec![None; object.properties.len()],
            key: object.key.clone(),
            op_slot: (object.settings.mode == Mode::Upsert).then(|| names.slot_for("_op")),
            unpivoter: Unpivoter::new(object),
            names,
            read,
        })
    }

    /// Makes every record read as if it had `text` for the property. An empty text is null.
    pub fn correct(&mut self, property: &str, text: &str) -> Result<()> {
        let index = self.schema.index_of(property).map_err(|_| {
            Error::invalid(format!("there is no property `{property}`"))
                .hint(text::suggest(property, self.schema.fields().iter().map(|field| field.name().as_str())))
        })?;
        self.corrections[index] = Some(text.to_owned());
        Ok(())
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The format that the contract says its files have.
    pub fn format(&self) -> Option<Format> {
        self.read.format.as_deref()?.parse().ok()
    }

    pub fn decode(&self, chunk: Chunk) -> Result<Decoded> {
        let (bytes, dialect, records) = match chunk.content {
            Content::Text { bytes, dialect, records } => (bytes, dialect, records),
            Content::Parquet(rows) => return self.decode_batch(rows.read()?),
            Content::Batch(batch) => return self.decode_batch(batch),
        };
        let text = as_text(&bytes);
        let cells = self.split(&text, records.as_deref(), dialect.as_deref(), &self.names)?;
        let marks = Marks::new(self.read.decimal, dialect.as_ref().map(|dialect| dialect.delimiter));
        let originals = Originals::Text { bytes: bytes.clone(), records: cells.records.clone(), dialect };
        let mut decoded = self.build(cells, vec![None; self.columns.len()], marks, &chunk.only_columns, originals)?;
        if let Some(later_rows) = chunk.later_rows {
            let later: Vec<_> =
                decoded.folds.iter().filter(|it| later_rows.binary_search(&it.row).is_ok()).copied().collect();
            decoded.settle_folds(&later)?;
        }
        Ok(decoded)
    }

    pub(crate) fn split<'a>(
        &self,
        (text, bad_bytes): &'a (Cow<str>, Vec<u32>),
        records: Option<&[Range<usize>]>,
        dialect: Option<&csv::Dialect>,
        names: &Names,
    ) -> Result<Cells<'a>> {
        let mut cells = match dialect {
            Some(dialect) => {
                csv::split(text, records, dialect, self.read.comment.as_deref(), names.place_header(&dialect.header)?)
            }
            None => json::split(text, records, names),
        };
        if !bad_bytes.is_empty() {
            cells.break_records_at(bad_bytes, NOT_UTF8);
        }
        Ok(cells)
    }

    fn decode_batch(&self, batch: RecordBatch) -> Result<Decoded> {
        let names: Vec<_> = batch.schema_ref().fields().iter().map(|field| field.name().clone()).collect();
        let column_of = self.names.place(&names)?;
        let needs_cells = |slot: usize| {
            self.unpivoter.is_some() || !self.parts[slot].is_empty() || self.parts.iter().any(|it| it.contains(&slot))
        };
        let ready: Vec<_> = (self.columns.iter().enumerate())
            .map(|(slot, column)| {
                columnar::fitting(batch.column(column_of[slot].filter(|_| !needs_cells(slot))?), column)
            })
            .collect();
        let taken: Vec<_> =
            ready.iter().zip(&column_of).filter_map(|(array, column)| array.as_ref().and(*column)).collect();
        let cells = columnar::split(&batch, &column_of, &taken)?;
        self.build(cells, ready, Marks::new(self.read.decimal, None), &[], Originals::Batch(batch))
    }

    /// Reads the cells of each property that has no array `ready`.
    fn build(
        &self,
        mut cells: Cells,
        ready: Vec<Option<ArrayRef>>,
        marks: Marks,
        only_columns: &[Option<String>],
        originals: Originals,
    ) -> Result<Decoded> {
        let source_rows = cells.rows();
        let unpivoted = self.unpivoter.as_ref().map(|unpivoter| unpivoter.apply(&mut cells, only_columns));
        let (rows, mut notes) = (cells.rows(), Notes::new(marks));
        let broken = std::mem::take(&mut cells.broken).into_iter();
        notes.faults.extend(broken.map(|(row, kind, message)| Fault { row, path: None, kind, value: None, message }));

        let (mut arrays, mut present, mut folds) = (Vec::new(), Vec::new(), Vec::new());
        let mut nanos: Option<Vec<Option<i64>>> = None;
        for (index, (column, ready)) in self.columns.iter().zip(ready).enumerate() {
            let slots = self.parts[index].iter().chain([&index]);
            present.push(ready.is_some() || slots.into_iter().any(|slot| cells.place_of[*slot].is_some()));
            arrays.push(match ready {
                Some(array) => column.without_markers(array)?,
                None => self.read_column(index, &cells, &mut notes)?,
            });
            if column.property.data_type.is_temporal() {
                folds.extend(notes.later.iter().map(|&(row, later)| Fold { row, column: index, later }));
            }
            if let Some(part) = self.key_time_number(index) {
                for (row, finer) in &notes.nanos {
                    let sum = nanos.get_or_insert_with(|| vec![None; rows])[*row as usize].get_or_insert(0);
                    *sum = sum.wrapping_add(i64::from(*finer).wrapping_mul(1000_i64.wrapping_pow(part)));
                }
            }
            notes.later.clear();
            notes.nanos.clear();
        }

        let deletes = self.op_slot.and_then(|slot| read_deletes(&cells, slot, &mut notes));
        let (extra, undeclared) = extra::gather(&cells, notes.undeclared);
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(Decoded {
            batch: RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)
                .context("building a batch")?,
            faults: notes.faults,
            extra,
            undeclared,
            columns: cells.columns.into_iter().collect(),
            present,
            deletes,
            nanos: nanos.map(Into::into),
            folds,
            later_rows: Vec::new(),
            source_rows,
            unpivoted,
            originals,
        })
    }

    /// How many of the key's timestamps come before this property, if it is one itself.
    fn key_time_number(&self, index: usize) -> Option<u32> {
        let mut times = self.key.iter().filter(|part| self.columns[**part].property.data_type.is_temporal());
        times.position(|part| *part == index).map(|number| number as u32)
    }

    fn read_column(&self, index: usize, cells: &Cells, notes: &mut Notes) -> Result<ArrayRef> {
        let mut builder = self.columns[index].builder(cells.rows());
        match (&self.corrections[index], cells.place_of[index]) {
            (None, Some(place)) if self.parts[index].is_empty() => {
                for (row, record) in cells.cells.chunks_exact(cells.width).enumerate() {
                    notes.row = row as u32;
                    builder.push(cells.value(record[place]), notes);
                }
            }
            (correction, _) => {
                for row in 0..cells.rows() {
                    notes.row = row as u32;
                    let parts = self.parts[index].iter().map(|slot| cells.value(cells.at(row, *slot)).text.trim());
                    let joined = join_parts(parts);
                    let value = match correction {
                        Some(text) => Value::text(text),
                        None if joined.is_empty() => cells.value(cells.at(row, index)),
                        None => Value::text(&joined),
                    };
                    builder.push(value, notes);
                }
            }
        }
        builder.finish()
    }
}

/// A time from its parts. One that is absent shows as `?`, or a date with no time would pass for midnight.
pub fn join_parts<'a>(parts: impl Iterator<Item = &'a str> + Clone) -> String {
    if parts.clone().all(str::is_empty) {
        return String::new();
    }
    parts.map(|part| if part.is_empty() { "?" } else { part }).collect::<Vec<_>>().join(" ")
}

fn read_deletes(cells: &Cells, slot: usize, notes: &mut Notes) -> Option<BooleanBuffer> {
    cells.place_of[slot]?;
    let mut deletes = BooleanBufferBuilder::new(cells.rows());
    for row in 0..cells.rows() {
        let op = cells.value(cells.at(row, slot));
        let is = |name: &str| op.text.trim().eq_ignore_ascii_case(name);
        deletes.append(is("delete"));
        if op.kind != Kind::Null && !["delete", "upsert", "insert", "update"].into_iter().any(is) {
            let message = format!("`_op` must be `upsert` or `delete`, not `{}`", text::clipped(op.text));
            notes.faults.push(Fault { row: row as u32, path: None, kind: FaultKind::Malformed, value: None, message });
        }
    }
    Some(deletes.finish())
}

/// The bytes as text of the same length, and where `?` stands in for what is not UTF-8.
pub(crate) fn as_text(bytes: &[u8]) -> (Cow<'_, str>, Vec<u32>) {
    if let Ok(text) = simdutf8::basic::from_utf8(bytes) {
        return (text.into(), Vec::new());
    }
    let (mut text, mut positions) = (String::with_capacity(bytes.len()), Vec::new());
    for piece in bytes.utf8_chunks() {
        text.push_str(piece.valid());
        positions.extend(piece.invalid().first().map(|_| text.len() as u32));
        text.extend(piece.invalid().iter().map(|_| '?'));
    }
    (text.into(), positions)
}
