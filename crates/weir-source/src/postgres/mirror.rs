//! The stream's own rows, found by the table's keys.

use std::collections::{HashMap, HashSet};

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use serde_json::value::RawValue;
use weir_core::{Context, Result};
use weir_format::{Format, Input, Renderer, SourceOptions, property_finder};
use weir_sql::{quote_name, quote_text, sql_error};
use weir_stream::Definition;
use xxhash_rust::xxh3::xxh3_128;

use crate::Inlet;

const COMPARING: &str = "comparing keys";

/// The key's columns as the contract reads them, so that they compare with those that are stored.
fn typed<'a>(definition: &Definition, keys: impl IntoIterator<Item = &'a str>) -> Result<Vec<RecordBatch>> {
    let lines: String = keys.into_iter().map(|key| key.replace('\n', " ") + "\n").collect();
    let options = SourceOptions { encoding: Some("utf-8".to_owned()), ..SourceOptions::new(Format::JsonLines) };
    let decoder = &definition.gate.decoder;
    let chunks = weir_format::Source::open(Input::Memory(lines.into()), &options, decoder)?;
    chunks.map(|chunk| key_of(definition, &decoder.decode(chunk?)?.batch)).collect()
}

fn key_of(definition: &Definition, rows: &RecordBatch) -> Result<RecordBatch> {
    let object = &definition.gate.object;
    let places = object.key.iter().map(|at| rows.schema_ref().index_of(&object.properties[*at].name));
    places.collect::<Result<Vec<_>, _>>().and_then(|places| rows.project(&places)).context(COMPARING)
}

fn hashes(keys: &[RecordBatch]) -> Result<Vec<u128>> {
    let mut hashes = Vec::new();
    for batch in keys {
        let renderer = Renderer::of_rows(batch)?;
        hashes.extend((0..batch.num_rows()).map(|row| xxh3_128(renderer.json(row).as_bytes())));
    }
    Ok(hashes)
}

/// The keys that a table has.
#[derive(Default)]
pub(super) struct Present(HashSet<u128>);

impl Present {
    /// Each key is a JSON object.
    pub fn note<'a>(&mut self, definition: &Definition, keys: impl IntoIterator<Item = &'a str>) -> Result<()> {
        hashes(&typed(definition, keys)?).map(|hashes| self.0.extend(hashes))
    }

    /// Withdraws the stream's other rows, a batch at a time. Run again, it withdraws the rest.
    pub async fn withdraw_others(&self, inlet: &Inlet, reason: &str) -> Result<()> {
        let (stream, producer) = (inlet.stream()?, format!("source:{}", inlet.name()));
        let snapshot = stream.snapshot();
        let mut batches = inlet.host().current(&snapshot, "true").await?;
        while let Some(rows) = batches.try_next().await.map_err(sql_error)? {
            let keys = hashes(&[key_of(&snapshot.definition, &rows)?])?;
            let is_gone: Vec<_> = keys.iter().map(|key| !self.0.contains(key)).collect();
            let gone = arrow::compute::filter_record_batch(&rows, &is_gone.into()).context(COMPARING)?;
            if gone.num_rows() > 0 {
                stream.withdraw(&gone, &snapshot, &producer, Some(reason)).await?;
            }
        }
        Ok(())
    }
}

/// For each of the keys that the stream holds, those of the columns that have a value, in JSON.
pub(super) async fn stored(
    inlet: &Inlet,
    keys: &[&str],
    columns: &HashSet<&str>,
) -> Result<HashMap<String, HashMap<String, String>>> {
    let snapshot = inlet.stream()?.snapshot();
    let (object, typed) = (&snapshot.definition.gate.object, typed(&snapshot.definition, keys.iter().copied())?);
    let wanted: HashMap<_, _> = hashes(&typed)?.into_iter().zip(keys).collect();
    let mut conditions = Vec::new();
    for (at, field) in typed.iter().take(1).flat_map(|batch| batch.schema_ref().fields()).enumerate() {
        let (data_type, mut values) = (quote_text(&field.data_type().to_string()), vec!["null".to_owned()]);
        for batch in &typed {
            let renderer = Renderer::new(batch.column(at))?;
            let texts = (0..batch.num_rows()).filter_map(|row| renderer.text(row));
            values.extend(texts.map(|text| format!("arrow_cast({}, {data_type})", quote_text(&text))));
        }
        conditions.push(format!("{} in ({})", quote_name(field.name()), values.join(", ")));
    }

    let (find, mut found) = (property_finder(&object.properties), HashMap::new());
    let mut batches = inlet.host().current(&snapshot, &conditions.join(" and ")).await?;
    while let Some(rows) = batches.try_next().await.map_err(sql_error)? {
        let renderer = |name: &str| rows.column_by_name(name).map(|column| Renderer::new(column)).transpose();
        let declared = |name: &&str| find(name).map_or(Ok(None), |at| renderer(&object.properties[at].name));
        let (declared, extra) = (columns.iter().map(declared).collect::<Result<Vec<_>>>()?, renderer("_extra")?);
        for (row, hash) in hashes(&[key_of(&snapshot.definition, &rows)?])?.iter().enumerate() {
            let Some(key) = wanted.get(hash) else { continue };
            let extra = extra.as_ref().and_then(|extra| extra.text(row)).unwrap_or_default();
            let extra: HashMap<String, &RawValue> = serde_json::from_str(&extra).unwrap_or_default();
            // Undeclared members of a declared object are kept apart from it, so the stream's value is not whole.
            if extra.keys().any(|path| path.contains(['.', '['])) {
                continue;
            }
            let value = |(name, declared): (&&str, &Option<Renderer>)| {
                let json = declared.as_ref().map(|it| it.json(row)).filter(|json| json != "null");
                Some((name.to_string(), json.or_else(|| Some(extra.get(*name)?.get().to_owned()))?))
            };
            found.insert(key.to_string(), columns.iter().zip(&declared).filter_map(value).collect());
        }
    }
    Ok(found)
}
