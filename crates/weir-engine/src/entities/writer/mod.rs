//! Takes a pipeline's output to entities. Each attribute comes to show the newest row that has a value for it.
//!
//! The cursor is committed after the entities are, so a crash repeats a step. That changes nothing: a value that an
//! attribute already shows is not written, and an older one takes its own place in history.

mod statement;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use weir_context::{Entity, Fragment, Name, Store, Terms, Transaction};
use weir_core::{Context, Error, ErrorKind, Result, clock, text};
use weir_pipeline::{Cause, EntityOutput, Host, Run};
use weir_sink::records::cursor_text;
use weir_sql::{quote_name, quote_text, sql_error};
use weir_stream::consumer::{Consumer, Wait};
use weir_stream::{Cursor, Snapshot, Stream, Stride, Write};

use self::statement::{Reading, Statement};
use super::{CHANGES, journal};
use crate::Session;
use crate::pipelines::Planned;

const ROWS_PER_STEP: usize = 64 << 10;
/// No other write to entities runs during one transaction.
const ROWS_PER_TRANSACTION: usize = 500;

pub(crate) struct Writer {
    session: Session,
    pipeline: String,
    producer: Arc<str>,
    output: EntityOutput,
    type_name: Name,
    makes_entities: bool,
    source: Arc<Stream>,
}

#[derive(Serialize, Deserialize)]
struct Mark {
    /// It starts again from the first row when this changes.
    settings: String,
    #[serde(with = "cursor_text")]
    cursor: Cursor,
}

impl Writer {
    /// `None` for a pipeline that writes no entities.
    pub fn of(session: &Session, Planned { spec, makes_entities, .. }: &Planned) -> Option<Self> {
        let output = spec.output.entities.clone()?;
        Some(Self {
            session: session.clone(),
            pipeline: spec.name.clone(),
            producer: format!("pipeline:{}", spec.name).into(),
            type_name: Terms::default().expand(&output.type_name),
            makes_entities: *makes_entities,
            source: session.tenant.stream(spec.stream()).ok()?,
            output,
        })
    }

    fn settings(&self) -> String {
        serde_json::json!([self.source.definition().id, self.output, self.makes_entities]).to_string()
    }

    fn cursor(&self, source: &Snapshot) -> Cursor {
        let changes = self.session.made_stream(CHANGES).map(|changes| changes.snapshot());
        let mark = changes.and_then(|changes| serde_json::from_str::<Mark>(changes.mark(&self.producer)?).ok());
        let cursor = mark.filter(|mark| mark.settings == self.settings()).map(|mark| mark.cursor);
        cursor.and_then(|cursor| cursor.within(&source.end()).ok()).unwrap_or_else(|| source.end().start())
    }

    fn entity(&self, entity: Option<Arc<Entity>>) -> Result<Option<Arc<Entity>>> {
        match entity {
            Some(it) if it.types.iter().all(|name| name.local() != self.type_name.local()) => {
                Err(Error::invalid(format!("`{}` is not a {}", text::clipped(&it.id), self.type_name.local())))
            }
            entity => Ok(entity),
        }
    }

    fn observe(&self, transaction: &mut Transaction, row: &[Statement]) -> Result<()> {
        let Some(Statement { id, .. }) = row.first() else { return Ok(()) };
        let entity = self.entity(transaction.get(id))?;
        let entity = entity.as_deref();
        let attributes = row.iter().filter(|it| !it.is_shown_by(entity)).map(|it| it.attribute_on(entity)).collect();
        match entity {
            Some(_) => transaction.observe(id, Fragment { attributes, ..Fragment::default() }),
            None if self.makes_entities => {
                transaction.observe(id, Fragment { attributes, types: vec![self.type_name.clone()], scopes: None })
            }
            None => Ok(()),
        }
    }

    /// Gives the faults of those that could not be written.
    async fn write_each<T: Sync>(
        &self,
        store: &Arc<Store>,
        items: &[T],
        write: impl Fn(&mut Transaction, &T) -> Result<()> + Sync,
    ) -> Result<Vec<Error>> {
        let mut faults = Vec::new();
        for items in items.chunks(ROWS_PER_TRANSACTION) {
            let work = |it: &mut Transaction| Ok(Vec::from_iter(items.iter().filter_map(|item| write(it, item).err())));
            faults.extend(store.write(&self.producer, work).await?);
        }
        Ok(faults)
    }

    /// For each of the withdrawn statements, the newest of those that still held at the cursor.
    async fn successors<'a>(
        &self,
        reading: &Reading<'a>,
        source: &Snapshot,
        at: &Cursor,
        withdrawn: &[Statement<'a>],
    ) -> Result<HashMap<(Arc<str>, &'a str), Statement<'a>>> {
        let ids: Vec<_> = withdrawn.iter().map(|it| quote_text(&it.id)).collect();
        let condition = format!("{} in ({})", quote_name(&self.output.id), ids.join(", "));
        let (mut batches, mut newest) = (source.current(&self.session.engine.sql, &condition).await?, HashMap::new());
        while let Some(batch) = batches.try_next().await.map_err(sql_error)? {
            for statement in reading.rows(&at.rows_before(&batch)?)?.into_iter().flatten().flatten() {
                let place = (statement.id.clone(), statement.name);
                if newest.get(&place).is_none_or(|other: &Statement| other.order() <= statement.order()) {
                    newest.insert(place, statement);
                }
            }
        }
        Ok(newest)
    }

    /// Gives the faults of the rows that could not be written.
    async fn take(&self, reading: &Reading<'_>, source: &Snapshot, stride: &Stride) -> Result<Vec<Error>> {
        let (store, mut rows, mut faults) = (self.session.entities().await?, Vec::new(), Vec::new());
        for batch in &stride.added {
            reading.rows(batch)?.into_iter().for_each(|row| row.map_or_else(|it| faults.push(it), |it| rows.push(it)));
        }
        rows.sort_by_key(|row| row.first().map(Statement::order));
        if stride.is_backfill && reading.has_time() {
            // All but the newest then go to history alone, and are not notified.
            rows.reverse();
        }
        faults.extend(self.write_each(&store, &rows, |transaction, row| self.observe(transaction, row)).await?);

        let renewed: HashSet<_> = rows.iter().flatten().map(Statement::moment).collect();
        let mut withdrawn = Vec::new();
        for batch in &stride.removed {
            let statements = reading.rows(batch)?.into_iter().flatten().flatten();
            let is_stale =
                |it: &Statement| !renewed.contains(&it.moment()) && it.is_shown_by(store.get(&it.id).as_deref());
            withdrawn.extend(statements.filter(is_stale));
        }
        for withdrawn in withdrawn.chunks(ROWS_PER_TRANSACTION) {
            let successors = self.successors(reading, source, &stride.to, withdrawn).await?;
            let withdraw = |transaction: &mut Transaction, old: &Statement| {
                let entity = self.entity(transaction.get(&old.id))?.filter(|it| old.is_shown_by(Some(it)));
                let Some(entity) = entity else { return Ok(()) };
                match successors.get(&(old.id.clone(), old.name)) {
                    Some(new) if new.is_shown_by(Some(&entity)) => Ok(()),
                    Some(new) => transaction.update(&entity, vec![new.attribute_on(Some(&entity))].into()),
                    None => transaction.update(&entity, vec![old.withdrawn_from(&entity)].into()),
                }
            };
            faults.extend(self.write_each(&store, withdrawn, withdraw).await?);
        }
        Ok(faults)
    }

    async fn report(&self, started_at: i64, faults: &[Error]) -> Result<()> {
        let Some(first) = faults.first() else { return Ok(()) };
        let error = Some(format!("{} not written to entities: {first}", text::counted(faults.len() as u64, "row")));
        let (pipeline, cause, ended_at) = (self.pipeline.clone(), Cause::Records, clock::now_micros());
        let run = Run { pipeline, cause, started_at, ended_at, written: 0, deleted: 0, quarantined: 0, error };
        self.session.record(run).await
    }
}

#[async_trait]
impl Consumer for Writer {
    async fn step(&mut self) -> Result<Wait> {
        let (source, started_at) = (self.source.snapshot(), clock::now_micros());
        let from = self.cursor(&source);
        if from == source.end() {
            return Ok(Wait::past(&self.source, &from));
        }
        let reading = Reading::new(&self.output, &source.definition.gate.object)?;
        let columns = reading.columns();
        let stride = match source.stride(&from, ROWS_PER_STEP, &columns).await {
            // Retention has removed rows that have been replaced since. All that are left are read again.
            Err(error) if error.kind == ErrorKind::Conflict => {
                source.stride(&from.start(), ROWS_PER_STEP, &columns).await
            }
            stride => stride,
        }?;
        self.report(started_at, &self.take(&reading, &source, &stride).await?).await?;
        let mark = serde_json::to_string(&Mark { settings: self.settings(), cursor: stride.to })
            .context("writing a cursor")?;
        let write = Write { marks: vec![(self.producer.to_string(), mark)], ..Write::default() };
        journal::write_all(&self.session, CHANGES, write).await.map(|()| Wait::not_at_all())
    }

    fn lag(&self) -> u64 {
        let source = self.source.snapshot();
        self.cursor(&source).distance_to(&source.end())
    }
}
