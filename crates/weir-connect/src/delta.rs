//! The newest version of a Delta Lake table, as one Parquet file.
//!
//! The Delta kernel applies partition values, column mapping and deletion vectors, and refuses a table that needs a
//! feature which it lacks.

use std::io::BufWriter;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::scan::Scan;
use delta_kernel::{DeltaResult, Engine, Snapshot};
use delta_kernel_engine::DefaultEngineBuilder;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use url::Url;
use weir_contract::RESERVED_NAMES;
use weir_core::{Context, Error, Result};
use weir_format::Format;
use weir_format::output::{OutputFormat, Writer};

use crate::LocalCopy;

pub(crate) const LOG_FOLDER: &str = "_delta_log";
const EXTRA: &str = "_extra";
const READING: &str = "cannot read it as a Delta table";

pub fn is_table(folder: &Path) -> bool {
    folder.join(LOG_FOLDER).is_dir()
}

pub fn fetch(folder: &Path) -> Result<LocalCopy> {
    let name = folder.components().as_path().display().to_string();
    let root = Url::from_directory_path(folder.canonicalize().or_invalid(&name)?);
    let root = root.map_err(|()| Error::invalid(READING).within(&name))?;
    copy(&name, &root, Arc::new(LocalFileSystem::new())).map_err(|error| error.within(&name))
}

pub(crate) fn copy(name: &str, root: &Url, store: Arc<dyn ObjectStore>) -> Result<LocalCopy> {
    // Parquet readers can panic on a damaged file.
    catch_unwind(AssertUnwindSafe(|| copy_rows(name, root, Arc::new(DefaultEngineBuilder::new(store).build()))))
        .unwrap_or_else(|_| Err(Error::invalid(format!("{READING}: it is damaged"))))
}

fn copy_rows(name: &str, root: &Url, engine: Arc<dyn Engine>) -> Result<LocalCopy> {
    let snapshot = Snapshot::builder_for(root).build(&*engine).map_err(refusal)?;
    let scan = snapshot.clone().scan_builder().build().map_err(refusal)?;
    // A shallow clone can name files anywhere, and the store at hand would look for them in the wrong place.
    let is_at_hand = |file: Url| file.scheme() == root.scheme() && file.authority() == root.authority();
    if !data_files(&scan, &*engine).map_err(refusal)?.iter().all(|path| root.join(path).is_ok_and(is_at_hand)) {
        return Err(Error::invalid(format!("{READING}: it has files in another bucket or on another server")));
    }

    let schema = without_weirs_columns(&snapshot, &engine).map_err(refusal)?;
    let (file, copy) = LocalCopy::create(name.to_owned(), Some(Format::Parquet))?;
    let mut writer = Writer::new(OutputFormat::Parquet, schema.clone(), BufWriter::new(file))?;
    for rows in scan.execute(engine).map_err(refusal)? {
        let rows = rows.and_then(|rows| rows.try_into_record_batch()).map_err(refusal)?;
        writer.write(&conformed(&rows, &schema).or_invalid(READING)?)?;
    }
    writer.finish().map(|_| copy)
}

fn refusal(error: delta_kernel::Error) -> Error {
    match error {
        delta_kernel::Error::Backtraced { source, .. } => refusal(*source),
        plain => Error::invalid(format!("{READING}: {plain}")),
    }
}

fn data_files(scan: &Scan, engine: &dyn Engine) -> DeltaResult<Vec<String>> {
    scan.scan_metadata(engine)?
        .try_fold(Vec::new(), |paths, part| part?.visit_scan_files(paths, |paths, file| paths.push(file.path)))
}

/// A stream's table has columns that say how each record arrived, and that no contract may declare.
/// `_extra` stays if it holds anything, since that is the sender's data.
fn without_weirs_columns(snapshot: &Arc<Snapshot>, engine: &Arc<dyn Engine>) -> DeltaResult<SchemaRef> {
    let schema: Schema = snapshot.schema().as_ref().try_into_arrow()?;
    if !["_offset", "_ingested_at", EXTRA].iter().all(|name| schema.column_with_name(name).is_some()) {
        return Ok(Arc::new(schema));
    }
    let scan = snapshot.clone().scan_builder().with_schema(snapshot.schema().project(&[EXTRA])?).build()?;
    let mut has_extra = false;
    for rows in scan.execute(engine.clone())? {
        has_extra |= rows?.try_into_record_batch()?.columns().iter().any(|it| it.null_count() < it.len());
    }
    let stays = |name: &str| !RESERVED_NAMES.contains(&name) || (name == EXTRA && has_extra);
    Ok(Arc::new(Schema::new(schema.fields().iter().filter(|field| stays(field.name())).cloned().collect::<Vec<_>>())))
}

/// Files from different writers name the parts of lists and maps differently.
fn conformed(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let columns = schema.fields().iter().map(|field| {
        cast_with_options(rows.column(rows.schema_ref().index_of(field.name())?), field.data_type(), &strictly)
    });
    RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)
}
