//! Each stream's flags, which are a stream too.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{cast, filter_record_batch, max, min};
use futures::TryStreamExt;
use weir_contract::{Contract, Mode, Object, Property, Settings, Type};
use weir_core::{Context, Result};
use weir_quality::row_hashes;
use weir_sensor::{flag_column_name, micros, reading_columns};
use weir_sql::{quote_name, sql_error};
use weir_stream::{Snapshot, Stream, Write};

use crate::{Host, Time};

const WITHDRAWING: &str = "withdrawing flags";

/// The text of the contract of an object's flags, as a stream of this name. A flag that is found again replaces itself.
pub fn flags_contract(object: &Object, name: &str) -> Option<String> {
    let own = reading_columns(object)?.into_iter().map(|column| &object.properties[column]);
    let mut properties: Vec<_> =
        own.map(|it| Property::new(flag_column_name(&it.name), it.data_type.clone())).collect();
    let time = properties.last_mut()?;
    time.data_type = Type::Timestamp;
    let (time, key) = (Some(time.name.clone()), (0..properties.len() + 2).collect());
    properties.extend(
        ["property", "test", "flag", "value", "reason", "dimension"].map(|name| {
            Property::new(name, if name == "value" { Type::Number { single: false } } else { Type::String })
        }),
    );
    let settings = Settings { time, mode: Mode::Append, retention: object.settings.retention, ..Settings::default() };
    let object = Object { name: name.to_owned(), properties, key, settings, ..Object::default() };
    let contract =
        Contract { id: name.to_owned(), version: "1.0.0".to_owned(), objects: vec![object], ..Contract::default() };
    Some(weir_contract::write(&contract))
}

/// Stores new flags, after taking away those of readings that were withdrawn or replaced.
pub(crate) async fn write(
    host: &dyn Host,
    (stream, snapshot): (&Arc<Stream>, &Snapshot),
    found: Option<RecordBatch>,
    removed: &[RecordBatch],
) -> Result<()> {
    let deletes = match host.flags_snapshot(snapshot).filter(|flags| flags.rows() > 0) {
        Some(flags) => of_removed(host, &snapshot.definition.gate.object, &flags, removed).await?,
        None => Vec::new(),
    };
    if found.is_none() && deletes.is_empty() {
        return Ok(());
    }
    let write = Write { rows: found.into_iter().collect(), deletes, ..Write::default() };
    host.flags_stream(stream).await?.write(write, "weir", &[]).await.map(drop)
}

async fn of_removed(
    host: &dyn Host,
    object: &Object,
    flags: &Snapshot,
    removed: &[RecordBatch],
) -> Result<Vec<RecordBatch>> {
    // Where the time is no part of an upsert's key, a newer row is a new reading, and the old one stands in history.
    let revises = |time: &usize| object.settings.mode == Mode::Append || object.key.contains(time);
    let Some(columns) = reading_columns(object).filter(|it| it.last().is_some_and(revises)) else {
        return Ok(Vec::new());
    };
    let (places, schema) = (Vec::from_iter(0..columns.len()), flags.definition.gate.decoder.schema());
    let (mut gone, mut ends) = (foldhash::HashSet::default(), Vec::new());
    for batch in removed {
        let typed = columns.iter().zip(schema.fields()).map(|(column, field)| {
            Ok((
                field.name(),
                cast(batch.column(batch.schema_ref().index_of(&object.properties[*column].name)?), field.data_type())?,
            ))
        });
        let keys = typed.collect::<Result<Vec<_>, _>>().and_then(RecordBatch::try_from_iter).context(WITHDRAWING)?;
        let times = micros(keys.column(columns.len() - 1))?;
        ends.extend(min(&times).into_iter().chain(max(&times)));
        gone.extend(row_hashes(&keys, &places));
    }
    let Some((first, last)) = ends.iter().min().zip(ends.iter().max()) else { return Ok(Vec::new()) };
    let time = quote_name(schema.field(columns.len() - 1).name());
    let condition = format!("{time} between {} and {}", Time(*first).sql(), Time(*last).sql());
    let (mut batches, mut deletes) = (flags.current(host.sql(), &condition).await?, Vec::new());
    while let Some(batch) = batches.try_next().await.map_err(sql_error)? {
        let is_gone = row_hashes(&batch, &places).iter().map(|hash| gone.contains(hash)).collect();
        let keys =
            batch.project(&Vec::from_iter(0..columns.len() + 2)).and_then(|it| filter_record_batch(&it, &is_gone));
        deletes.extend(Some(keys.context(WITHDRAWING)?).filter(|keys| keys.num_rows() > 0));
    }
    Ok(deletes)
}
