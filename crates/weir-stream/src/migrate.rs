//! Starts a new generation of a table: every stored row, rewritten for another layout at the same position.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewArray};
use serde_json::value::RawValue;
use weir_contract::{Object, Property};
use weir_core::{Context, Error, Result};
use weir_format::{Chunk, Decoder, Framing, Renderer};
use weir_quality::{Gate, KeyMap};
use weir_store::log::Lane;
use weir_store::table::{Layout, Manifest};

use crate::Snapshot;
use crate::columns::{EXTRA, Rows, positions, text_at};
use crate::flush::write_stretch;
use crate::layout::must_be_read_again;
use crate::shape::{Shape, convert};

type Members = BTreeMap<String, Box<RawValue>>;

impl Snapshot {
    /// The manifest for `layout`, with its files written. The snapshot must have no tail.
    pub(crate) async fn migrated(&self, layout: Layout, gate: &Gate) -> Result<Manifest> {
        let (old, mut manifest) =
            (&self.shape.layout, Manifest { layout: layout.clone(), ..Manifest::clone(&self.manifest) });
        if layout.generation == old.generation {
            return Ok(manifest);
        }
        let migration = Migration::new(old, &layout, &gate.object, &manifest.undeclared)?;
        let needs_one_per_key = layout.is_upsert;
        let (shape, mut newest) = (Shape::new(layout), KeyMap::<1>::default());
        let lane = &mut manifest.lanes[Lane::Records as usize];
        for stretch in &mut lane.stretches {
            let rewrite = |batch: Result<RecordBatch>| {
                let batch = migration.apply(&batch?)?;
                if needs_one_per_key {
                    let keys = gate.keyer.keys(
                        &convert(&batch, gate.decoder.schema(), gate.decoder.schema())?,
                        None,
                        crate::columns::numbers(&batch, crate::columns::NANOS),
                    )?;
                    for (row, position) in positions(&batch).into_iter().enumerate() {
                        let key = keys.get(0, row).filter(|_| !lane.dead.contains(position.0));
                        lane.dead.extend(key.and_then(|key| newest.insert(key, [position.0])).map(|[older]| older));
                    }
                }
                Ok(batch)
            };
            let batches = self.open(Lane::Records, &stretch.history).await?.map(rewrite);
            let place = manifest.archive.as_ref().filter(|_| stretch.history.archived.is_some() && !needs_one_per_key);
            *stretch = write_stretch(&self.table, &shape, Lane::Records, stretch.offsets.clone(), batches).await?;
            // Straight back, since the disk may have no room for all that the archive has.
            if let Some(place) = place {
                stretch.history = self.table.upload(place, &stretch.history).await?;
                self.table.remove(&stretch.history.name).await?;
            }
        }
        Ok(manifest)
    }
}

struct Migration {
    /// Columns that keep their values: the old name and the new.
    carried: Vec<(String, String)>,
    /// Columns whose values are read again by `decoder`.
    recast: Vec<(String, String)>,
    old_names: Vec<String>,
    properties: Vec<Property>,
    decoder: Decoder,
}

impl Migration {
    fn new(
        old: &Layout,
        new: &Layout,
        object: &Object,
        undeclared: &std::collections::BTreeSet<String>,
    ) -> Result<Self> {
        let (mut carried, mut recast, mut properties) = (Vec::new(), Vec::new(), Vec::new());
        for (index, column) in new.columns.iter().enumerate() {
            let names = old.column(column.id).map(|old| (old.name.clone(), column.name.clone()));
            match object.properties.get(index).filter(|property| must_be_read_again(column, property, old, undeclared))
            {
                Some(property) => {
                    properties.push(property.clone());
                    recast.extend(names);
                }
                None => carried.extend(names),
            }
        }
        let mut part = Object { properties: properties.clone(), ..Object::default() };
        part.settings.read = weir_contract::ReadOptions { unpivot: None, ..object.settings.read.clone() };
        let decoder = Decoder::new(&part).map_err(|diagnostic| Error::internal(diagnostic.message))?;
        Ok(Self {
            carried,
            recast,
            old_names: old.columns.iter().map(|it| it.name.clone()).collect(),
            properties,
            decoder,
        })
    }

    /// A value that does not fit its new type becomes null, and is kept as it was in `_extra`.
    fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut rows = Rows::of(batch);
        self.old_names.iter().for_each(|name| rows.remove(name));
        for (old, new) in &self.carried {
            batch.column_by_name(old).inspect(|values| rows.set_shared(new, Arc::clone(values)));
        }
        if !self.properties.is_empty() {
            let records = as_received(batch, &self.recast)?;
            let decoded = self.decoder.decode(chunk_of(&records)?)?;
            let mut extras =
                (0..batch.num_rows()).map(|row| members(decoded.extra.as_ref(), row)).collect::<Result<Vec<_>>>()?;
            for (row, fault) in decoded.faults.iter().map(|fault| (fault.row as usize, fault)) {
                let path = fault.path.as_deref();
                let is_unread = |name: &String| {
                    let holds_fault = |it: &&Property| path.is_none_or(|path| path.starts_with(&it.name));
                    self.properties.iter().filter(holds_fault).any(|it| weir_format::answers_to(it, name))
                        || path.is_none()
                };
                extras[row].extend(
                    records[row]
                        .iter()
                        .filter(|(name, _)| is_unread(name))
                        .map(|(name, it)| (name.clone(), it.clone())),
                );
            }
            for (property, values) in self.properties.iter().zip(decoded.batch.columns()) {
                rows.set_shared(&property.name, values.clone());
            }
            let texts = extras.iter().map(|extra| serde_json::to_string(extra).ok().filter(|_| !extra.is_empty()));
            rows.set(EXTRA, texts.collect::<StringViewArray>());
        }
        rows.finish(batch.num_rows())
    }
}

fn members(extra: Option<&StringViewArray>, row: usize) -> Result<Members> {
    let text = extra.filter(|extra| arrow::array::Array::is_valid(*extra, row)).map(|extra| extra.value(row));
    serde_json::from_str(text.unwrap_or("{}")).context("reading `_extra`")
}

/// Stored rows as the records they were: `_extra`, and the columns given by their stored and their wanted name.
pub(crate) fn as_received(batch: &RecordBatch, columns: &[(String, String)]) -> Result<Vec<Members>> {
    let parse = |row| serde_json::from_str(text_at(batch, EXTRA, row).unwrap_or("{}")).context("reading `_extra`");
    let mut records = (0..batch.num_rows()).map(parse).collect::<Result<Vec<Members>>>()?;
    for (values, name) in columns.iter().filter_map(|(old, new)| Some((batch.column_by_name(old)?, new))) {
        let renderer = Renderer::new(values)?;
        for (row, record) in records.iter_mut().enumerate().filter(|(row, _)| values.is_valid(*row)) {
            record.insert(name.clone(), RawValue::from_string(renderer.json(row)).context("reading a stored value")?);
        }
    }
    Ok(records)
}

pub(crate) fn chunk_of(records: &[Members]) -> Result<Chunk> {
    let lines = records.iter().map(serde_json::to_vec).collect::<Result<Vec<_>, _>>().context("reading stored rows")?;
    let framing = Framing::default();
    Chunk::of_originals(&lines.iter().map(|line| (line.as_slice(), &framing)).collect::<Vec<_>>(), None)
}
