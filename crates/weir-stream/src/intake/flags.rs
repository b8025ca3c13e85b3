//! A protocol's quality codes, as rows of the stream's flags.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Float64Type};
use serde::{Deserialize, Serialize};
use weir_core::{Context, Result};
use weir_format::property_finder;

use super::Accounts;
use crate::push::Taken;
use crate::{Stream, Write};

const FLAGGING: &str = "making flags";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    /// If the contract has no such property, the flag is on the record's time.
    pub property: String,
    /// `fail`, `suspect`, `missing` or `unknown`.
    pub grade: String,
    pub reason: String,
}

impl Flag {
    pub fn new(property: &str, grade: &str, reason: impl Into<String>) -> Self {
        Self { property: property.to_owned(), grade: grade.to_owned(), reason: reason.into() }
    }
}

impl Accounts<'_> {
    /// The flags are durable before their records, so no crash can leave a bad reading looking good.
    /// A rejected record has them too: for when it is released, or for the stored reading whose status it changes.
    pub(super) async fn flag(&self, taken: &Taken, owners: &[u32], flags: Option<&Stream>) -> Result<()> {
        let (object, batch) = (&self.gate.object, &taken.judged.decoded.batch);
        let Some((flags, time)) = flags.zip(object.time_column()) else { return Ok(()) };
        let (placing, find) = ([object.series_columns(), vec![time]].concat(), property_finder(&object.properties));
        let mut found = Vec::new();
        for (row, item) in owners.iter().enumerate() {
            let is_placed = || placing.iter().all(|column| batch.column(*column).is_valid(row));

            let own = self.items[*item as usize].message.iter().flat_map(|message| &message.flags);
            found.extend(own.filter(|_| is_placed()).map(|it| (row, find(&it.property).unwrap_or(time), it)));
        }
        if found.is_empty() {
            return Ok(());
        }

        let value = |row: usize, column: usize| {
            let cell = batch.column(column).slice(row, 1);
            let is_shown = cell.data_type().is_numeric() && !object.properties[column].is_sensitive();
            cast(&cell, &DataType::Float64).ok().filter(|_| is_shown)?.as_primitive::<Float64Type>().iter().next()?
        };
        let texts = |texts: Vec<&str>| Arc::new(StringViewArray::from(texts)) as ArrayRef;
        let rows = UInt32Array::from_iter_values(found.iter().map(|(row, ..)| *row as u32));
        let definition = flags.definition();
        let mut columns = Vec::new();
        for (column, field) in placing.iter().zip(definition.gate.decoder.schema().fields()) {
            let cells = take(batch.column(*column), &rows, None).and_then(|it| cast(&it, field.data_type()));
            columns.push((field.name().as_str(), cells.context(FLAGGING)?));
        }
        columns.extend([
            ("property", texts(found.iter().map(|(_, column, _)| &*object.properties[*column].name).collect())),
            ("test", texts(vec!["quality"; found.len()])),
            ("flag", texts(found.iter().map(|(.., flag)| &*flag.grade).collect())),
            ("value", Arc::new(found.iter().map(|(row, column, _)| value(*row, *column)).collect::<Float64Array>())),
            ("reason", texts(found.iter().map(|(.., flag)| &*flag.reason).collect())),
            ("dimension", texts(vec!["accuracy"; found.len()])),
        ]);
        let rows = vec![RecordBatch::try_from_iter(columns).context(FLAGGING)?];
        Box::pin(flags.write(Write { rows, ..Write::default() }, "weir", &[])).await.map(drop)
    }
}
