//! `--good-rows` and `--bad-rows`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::filter_record_batch;
use weir_contract::Property;
use weir_core::{Context, Result};
use weir_format::Renderer;
use weir_format::output::{OutputFormat, Writer};

use super::tally::Taken;
use crate::{Gate, Judged, Outcome};

#[derive(Default)]
pub struct RowFiles {
    good: Option<PathBuf>,
    bad: Option<PathBuf>,
    /// With several objects, each has its own files: `bad.orders.csv`.
    per_object: bool,
    /// Each file, and whether it has an `_extra` column.
    open: BTreeMap<PathBuf, (Writer<BufWriter<File>>, bool)>,
}

impl RowFiles {
    pub fn new(good: Option<PathBuf>, bad: Option<PathBuf>, per_object: bool) -> Result<Self> {
        good.iter().chain(&bad).try_for_each(|path| OutputFormat::of_file(&path.to_string_lossy()).map(drop))?;
        Ok(Self { good, bad, per_object, open: BTreeMap::new() })
    }

    pub fn finish(self) -> Result<()> {
        self.open.into_values().try_for_each(|(writer, _)| writer.finish().map(drop))
    }

    pub(super) fn write(&mut self, gate: &Gate, input: &str, judged: &Judged, taken: &Taken) -> Result<()> {
        if let Some(path) = self.good.as_deref().map(|path| self.path_for(path, gate)) {
            // A file has one set of columns, so its first batch decides.
            let has_extra =
                self.open.get(&path).map_or(!judged.decoded.undeclared.is_empty(), |(_, has_extra)| *has_extra);
            self.append(path, &good_rows(judged, taken, has_extra)?, has_extra)?;
        }
        if let Some(path) = self.bad.as_deref().map(|path| self.path_for(path, gate)) {
            self.append(path, &bad_rows(gate, input, judged, taken)?, false)?;
        }
        Ok(())
    }

    fn path_for(&self, path: &Path, gate: &Gate) -> PathBuf {
        let name = gate.object.name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        if self.per_object { path.with_extension(format!("{name}.{extension}")) } else { path.to_owned() }
    }

    fn append(&mut self, path: PathBuf, rows: &RecordBatch, has_extra: bool) -> Result<()> {
        if !self.open.contains_key(&path) {
            let file = File::create(&path).or_invalid(format_args!("cannot write {}", path.display()))?;
            let writer =
                Writer::new(OutputFormat::of_file(&path.to_string_lossy())?, rows.schema(), BufWriter::new(file))?;
            self.open.insert(path.clone(), (writer, has_extra));
        }
        self.open.get_mut(&path).map_or(Ok(()), |(writer, _)| writer.write(rows))
    }
}

fn batch_of(columns: impl IntoIterator<Item = (String, ArrayRef)>) -> Result<RecordBatch> {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, it)| (name, it, true)))
        .context("sorting rows")
}

fn good_rows(judged: &Judged, taken: &Taken, has_extra: bool) -> Result<RecordBatch> {
    let (decoded, mut is_good) = (&judged.decoded, vec![true; judged.decoded.rows()]);
    taken.refused.iter().for_each(|(row, _)| is_good[*row] = false);
    let names = decoded.batch.schema_ref().fields().iter().map(|field| field.name().clone());
    let extra = decoded.extra.clone().unwrap_or_else(|| StringViewArray::new_null(decoded.rows()));
    let extra = has_extra.then(|| ("_extra".to_owned(), Arc::new(extra) as _));
    let batch = batch_of(names.zip(decoded.batch.columns().iter().cloned()).chain(extra))?;
    filter_record_batch(&batch, &BooleanArray::from(is_good)).context("sorting rows")
}

/// Values are text here, so that one which is not of its type can be shown as it came.
fn bad_rows(gate: &Gate, input: &str, judged: &Judged, taken: &Taken) -> Result<RecordBatch> {
    let (decoded, refused) = (&judged.decoded, &taken.refused);
    let texts = |text: &dyn Fn(usize, Outcome) -> Option<String>| -> ArrayRef {
        Arc::new(refused.iter().map(|(row, outcome)| text(*row, *outcome)).collect::<StringViewArray>())
    };
    let numbers = refused.iter().map(|(row, _)| taken.rows_before as i64 + decoded.source_row(*row) as i64 + 1);
    let outcome = |_, outcome| {
        Some(if matches!(outcome, Outcome::Duplicate { .. }) { "duplicate" } else { "quarantined" }.into())
    };
    let reasons = |row, outcome| {
        let reasons = gate.reasons(judged, row, outcome).into_iter().map(|it| format!("{} ({})", it.message, it.rule));
        Some(reasons.collect::<Vec<_>>().join("; "))
    };
    let mut columns = vec![
        ("_row".to_owned(), Arc::new(Int64Array::from_iter_values(numbers)) as ArrayRef),
        ("_file".to_owned(), texts(&|_, _| Some(input.to_owned()))),
        ("_outcome".to_owned(), texts(&outcome)),
        ("_reasons".to_owned(), texts(&reasons)),
    ];
    let unread: BTreeMap<_, _> =
        decoded.faults.iter().map(|it| ((it.row as usize, it.path.as_deref()), &it.value)).collect();
    for (property, values) in
        gate.object.properties.iter().zip(decoded.batch.columns()).filter(|(it, _)| !it.is_sensitive())
    {
        let renderer = Renderer::new(values)?;
        let text = |row, _| renderer.text(row).or_else(|| (*unread.get(&(row, Some(&property.name)))?).clone());
        columns.push((property.name.clone(), texts(&text)));
    }
    if !gate.object.properties.iter().any(Property::is_sensitive) {
        let originals = decoded.originals(refused.iter().map(|(row, _)| *row))?;
        let raw = originals.iter().map(|(bytes, _)| String::from_utf8_lossy(bytes));
        columns.push(("_raw".to_owned(), Arc::new(StringViewArray::from_iter_values(raw))));
    }
    batch_of(columns)
}
