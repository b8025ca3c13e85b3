//! `--good-rows`, `--bad-rows` and `--flags`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{BufWriter, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use weir_contract::Property;
use weir_core::{Context, Error, Result};
use weir_format::Renderer;
use weir_format::output::{OutputFormat, Writer};

use super::tally::Taken;
use crate::{Gate, Judged, Outcome};

const SORTING: &str = "sorting rows";

#[derive(Default)]
pub struct RowFiles {
    good: Option<PathBuf>,
    bad: Option<PathBuf>,
    flags: Option<PathBuf>,
    /// With several objects, each has its own files: `bad.orders.csv`.
    per_object: bool,
    good_rows: BTreeMap<PathBuf, GoodRows>,
    /// Of bad rows, and of flags.
    writers: BTreeMap<PathBuf, Writer<BufWriter<File>>>,
}

/// These wait in a temporary file, since only the last batch settles whether there is an `_extra` column.
struct GoodRows {
    waiting: StreamWriter<BufWriter<File>>,
    has_extra: bool,
}

impl RowFiles {
    pub fn new([good, bad, flags]: [Option<PathBuf>; 3], per_object: bool) -> Result<Self> {
        let files = Self { good, bad, flags, per_object, ..Self::default() };
        files.paths().try_for_each(|path| OutputFormat::of_file(&path.to_string_lossy()).map(drop))?;
        Ok(files)
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.good.iter().chain(&self.bad).chain(&self.flags)
    }

    pub(super) fn wants_flags(&self) -> bool {
        self.flags.is_some()
    }

    /// `flags` gives each flag's row, and its file if there are several, and the flags themselves.
    pub(super) fn write_flags(
        &mut self,
        gate: &Gate,
        flags: impl FnOnce() -> Result<(Vec<(u64, Option<String>)>, RecordBatch)>,
    ) -> Result<()> {
        let Some(path) = self.flags.as_deref().map(|path| self.path_for(path, gate)) else { return Ok(()) };
        let (places, flags) = flags()?;
        let rows = Arc::new(Int64Array::from_iter_values(places.iter().map(|(row, _)| *row as i64))) as ArrayRef;
        let files = Arc::new(places.iter().map(|(_, file)| file.as_deref()).collect::<StringViewArray>()) as ArrayRef;
        let own = flags.schema_ref().fields().iter().map(|field| field.name().clone()).zip(flags.columns().to_vec());
        let rows = batch_of([("row".to_owned(), rows)].into_iter().chain(own).chain([("file".to_owned(), files)]))?;
        opened(&mut self.writers, path, |path| writer(path, rows.schema()))?.write(&rows)
    }

    /// Empties the files of these objects, so that none keeps an earlier run's rows. Refuses to touch one of `inputs`.
    pub fn reserve<'a>(&self, gates: impl Iterator<Item = &'a Gate>, inputs: &[PathBuf]) -> Result<()> {
        let paths_of = |gate| self.paths().map(move |path| self.path_for(path, gate));
        let paths: Vec<_> = gates.flat_map(paths_of).collect();
        let refusal = |path: &Path, reason| {
            Error::invalid(format!("will not write rows to {}: {reason}", path.display())).hint("choose another name")
        };
        if let Some(path) = paths.iter().find(|path| inputs.iter().any(|input| is_same_file(path, input))) {
            return Err(refusal(path, "this check reads it"));
        }
        for (place, path) in paths.iter().enumerate() {
            if paths[..place].iter().any(|earlier| is_same_file(path, earlier)) {
                return Err(refusal(path, "other rows go there"));
            }
            create(path)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.good_rows.into_iter().try_for_each(|(path, rows)| rows.write_to(&path))?;
        self.writers.into_values().try_for_each(|writer| writer.finish().map(drop))
    }

    pub(super) fn write(&mut self, gate: &Gate, input: &str, judged: &Judged, taken: &Taken) -> Result<()> {
        if let Some(path) = self.good.as_deref().map(|path| self.path_for(path, gate)) {
            let rows = good_rows(judged, taken)?;
            let good = opened(&mut self.good_rows, path, |_| GoodRows::new(rows.schema_ref()))?;
            good.has_extra |= !judged.decoded.undeclared.is_empty();
            good.waiting.write(&rows).context(SORTING)?;
        }
        if let Some(path) = self.bad.as_deref().map(|path| self.path_for(path, gate)) {
            let rows = bad_rows(gate, input, judged, taken)?;
            opened(&mut self.writers, path, |path| writer(path, rows.schema()))?.write(&rows)?;
        }
        Ok(())
    }

    fn path_for(&self, path: &Path, gate: &Gate) -> PathBuf {
        let name = gate.object.name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        if self.per_object { path.with_extension(format!("{name}.{extension}")) } else { path.to_owned() }
    }
}

impl GoodRows {
    fn new(schema: &Schema) -> Result<Self> {
        let file = tempfile::tempfile().context(SORTING)?;
        Ok(Self { waiting: StreamWriter::try_new_buffered(file, schema).context(SORTING)?, has_extra: false })
    }

    fn write_to(self, path: &Path) -> Result<()> {
        let buffered = self.waiting.into_inner().context(SORTING)?;
        let mut file = buffered.into_inner().map_err(|error| error.into_error()).context(SORTING)?;
        file.rewind().context(SORTING)?;
        let batches = StreamReader::try_new_buffered(file, None).context(SORTING)?;
        let columns: Vec<_> = (0..batches.schema().fields().len() - usize::from(!self.has_extra)).collect();
        let mut writer = writer(path, batches.schema().project(&columns).context(SORTING)?.into())?;
        for batch in batches {
            writer.write(&batch.and_then(|batch| batch.project(&columns)).context(SORTING)?)?;
        }
        writer.finish().map(drop)
    }
}

fn opened<T>(files: &mut BTreeMap<PathBuf, T>, path: PathBuf, open: impl FnOnce(&Path) -> Result<T>) -> Result<&mut T> {
    Ok(match files.entry(path) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => {
            let file = open(entry.key())?;
            entry.insert(file)
        }
    })
}

fn create(path: &Path) -> Result<File> {
    File::create(path).or_invalid(format_args!("cannot write {}", path.display()))
}

fn writer(path: &Path, schema: SchemaRef) -> Result<Writer<BufWriter<File>>> {
    Writer::new(OutputFormat::of_file(&path.to_string_lossy())?, schema, BufWriter::new(create(path)?))
}

/// Sees through links and through other spellings of a path.
fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

fn batch_of(columns: impl IntoIterator<Item = (String, ArrayRef)>) -> Result<RecordBatch> {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, it)| (name, it, true))).context(SORTING)
}

fn good_rows(judged: &Judged, taken: &Taken) -> Result<RecordBatch> {
    let (decoded, mut is_good) = (&judged.decoded, vec![true; judged.decoded.rows()]);
    taken.refused.iter().for_each(|(row, _)| is_good[*row] = false);
    let names = decoded.batch.schema_ref().fields().iter().map(|field| field.name().clone());
    let extra = decoded.extra.clone().unwrap_or_else(|| StringViewArray::new_null(decoded.rows()));
    let extra = [("_extra".to_owned(), Arc::new(extra) as _)];
    let batch = batch_of(names.zip(decoded.batch.columns().iter().cloned()).chain(extra))?;
    filter_record_batch(&batch, &BooleanArray::from(is_good)).context(SORTING)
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
