//! Keeps a mirror equal to the store. It has no cursor on disk: its first step compares every entity.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use weir_context::{Datum, Entity, Store};
use weir_core::Result;
use weir_pipeline::ENTITIES;
use weir_sink::FieldType;
use weir_sql::sql_error;
use weir_stream::consumer::{Consumer, Wait};
use weir_stream::{Cursor, Stream, Write};

use super::super::{columns, journal, tables};
use super::planning::field_type;
use crate::Session;

const ROWS_PER_COMMIT: usize = 64 << 10;
/// Changes within this time are written as one.
const COALESCE: Duration = Duration::from_millis(100);

/// The values in the columns that are read.
type Rows = HashMap<Arc<str>, Vec<Datum>>;

pub(super) struct Mirror {
    session: Session,
    store: Arc<Store>,
    changes: Arc<Stream>,
    stream: Arc<Stream>,
    type_name: String,
    columns: Vec<(String, FieldType)>,
    /// What the stream has. It is taken for the time of a step, so after one that fails, all is compared again.
    held: Option<Rows>,
    reached: Arc<AtomicU64>,
}

impl Mirror {
    pub fn new(
        session: Session,
        store: Arc<Store>,
        changes: Arc<Stream>,
        stream: Arc<Stream>,
        read: &BTreeSet<String>,
    ) -> Self {
        let definition = stream.definition();
        let read = definition.gate.object.properties.iter().skip(1).filter(|it| read.contains(&it.name));
        let columns = read.map(|it| (it.name.clone(), field_type(it))).collect();
        let type_name = definition.gate.object.name[ENTITIES.len()..].to_owned();
        Self { session, store, changes, stream, type_name, columns, held: None, reached: Arc::default() }
    }

    pub fn reached(&self) -> Arc<AtomicU64> {
        self.reached.clone()
    }

    /// Of the oldest entity of the type with this id.
    fn row(&self, id: &str) -> Option<Vec<Datum>> {
        let has_type = |entity: &Arc<Entity>| entity.types.iter().any(|name| name.local() == self.type_name);
        let entity = self.store.with_id(id).into_iter().find(has_type)?;
        let value = |(name, _): &(String, _)| entity.attribute_by_short_name(name).map(|it| it.value.clone());
        Some(self.columns.iter().map(value).map(Option::unwrap_or_default).collect())
    }

    async fn all_ids(&self) -> Result<HashSet<Arc<str>>> {
        let mut ids: HashSet<_> =
            tables::of_type(&self.store, &self.type_name).iter().map(|it| it.id.clone()).collect();
        let mut stored = self.stream.snapshot().query(&self.session.engine.sql, "select id from t").await?;
        while let Some(batch) = stored.try_next().await.map_err(sql_error)? {
            ids.extend(journal::texts(&batch, "id")?.iter().flatten().map(Arc::from));
        }
        Ok(ids)
    }

    async fn ids_changed_since(&self, from: &Cursor) -> Result<HashSet<Arc<str>>> {
        let (mut changes, mut ids) = (self.changes.snapshot().changes(from), HashSet::new());
        while let Some((batch, _)) = changes.try_next().await? {
            ids.extend(journal::texts(&batch, "id")?.iter().flatten().map(Arc::from));
        }
        Ok(ids)
    }

    /// Rows that the stream has already are dropped there, as duplicates.
    async fn write(&self, rows: &[(Arc<str>, Option<Vec<Datum>>)]) -> Result<()> {
        let batch = |is_there: bool| {
            let rows = || rows.iter().filter(|(_, row)| row.is_some() == is_there);
            let mut arrays = vec![("id", columns::texts(rows().map(|(id, _)| Some(id))))];
            for (at, (name, as_type)) in self.columns.iter().enumerate() {
                arrays.push((name, columns::array(*as_type, rows().map(|(_, row)| Some(&row.as_ref()?[at])))?));
            }
            columns::batch(arrays).map(|batch| Vec::from_iter((batch.num_rows() > 0).then_some(batch)))
        };
        journal::write_to(&self.stream, Write { rows: batch(true)?, deletes: batch(false)?, ..Write::default() }).await
    }
}

#[async_trait]
impl Consumer for Mirror {
    async fn step(&mut self) -> Result<Wait> {
        let (reached, end) = (self.reached.load(Ordering::Acquire), self.store.end());
        let (from, is_first) = (Cursor::from(reached), self.held.is_none());
        if !is_first && reached == end {
            return Ok(Wait::past(&self.changes, &from));
        }
        let mut held = self.held.take().unwrap_or_default();
        let ids = if is_first { self.all_ids().await? } else { self.ids_changed_since(&from).await? };
        let rows = ids.into_iter().map(|id| (self.row(&id), id)).map(|(row, id)| (id, row));
        let changed: Vec<_> = rows.filter(|(id, row)| is_first || held.get(id) != row.as_ref()).collect();
        for rows in changed.chunks(ROWS_PER_COMMIT) {
            self.write(rows).await?;
        }
        for (id, row) in changed {
            let _ = if let Some(row) = row { held.insert(id, row) } else { held.remove(&id) };
        }
        self.held = Some(held);
        self.reached.store(end, Ordering::Release);
        Ok(Wait::at_most(COALESCE))
    }

    fn lag(&self) -> u64 {
        self.store.end().saturating_sub(self.reached.load(Ordering::Acquire))
    }
}
