//! `entity_history`. The changes that a query needs are sorted by entity, which spills to disk as any sort does, and
//! are then worked out one entity at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use weir_context::{Attribute, Evolution, Name, Record};
use weir_core::{Error, ErrorKind, Result, text};
use weir_sink::FieldType;
use weir_sql::{Narrowing, Rows, TableProvider, narrowed_table, quote_text, sql_error};
use weir_stream::Snapshot;

use super::CHANGES;
use super::columns::{array, batch, texts, times};
use super::journal::{self, RECORD_COLUMNS};
use super::tables::ROWS_PER_BATCH;
use crate::Session;

/// Of one entity, which take about 150 bytes each.
const MOST_VALUES: usize = 5_000_000;

type Row = (Arc<str>, Attribute);

impl Session {
    pub(super) fn history_table(&self, types: Vec<Name>) -> Result<Arc<dyn TableProvider>> {
        let (session, snapshot) = (self.clone(), self.system_snapshot(CHANGES)?);
        Ok(narrowed_table(batch_of(&[])?.schema(), move |wanted| {
            let changes = session.clone().changes_by_entity(snapshot.clone(), types.clone(), wanted.clone());
            let rows = stream::once(changes).map_ok(instances).try_flatten().try_chunks(ROWS_PER_BATCH);
            rows.map(|rows| batch_of(&rows.map_err(|error| error.1)?)).boxed()
        }))
    }

    async fn changes_by_entity(self, snapshot: Snapshot, types: Vec<Name>, wanted: Narrowing) -> Result<Rows> {
        let has_type =
            |name: &Name| format!("strpos(' ' || types || ' ', {}) > 0 or ", quote_text(&format!(" {name} ")));
        let mut conditions =
            vec![format!("({}op in ('amend', 'erase'))", types.iter().map(has_type).collect::<String>())];
        conditions.extend(wanted.texts("id").map(|ids| journal::has_id(&ids)));

        // No upper bound on when it was written: a later change can take a value's place.
        let Range { start: written_from, .. } = wanted.times("modified_at");
        let mut in_time = journal::observed_within(&wanted.times("observed_at"));
        in_time.extend(journal::bound("at >=", written_from));
        if !in_time.is_empty() {
            // An amendment can move a value of any age into the range, or out of it.
            let sql =
                format!("select distinct id from t where op in ('amend', 'erase') and {}", conditions.join(" and "));
            let (mut batches, mut amended) = (snapshot.query(&self.engine.sql, &sql).await?, Vec::new());
            while let Some(batch) = batches.try_next().await.map_err(sql_error)? {
                amended.extend(journal::texts(&batch, "id")?.iter().flatten().map(str::to_owned));
            }
            conditions.push(format!("({} or {})", in_time.join(" and "), journal::has_id(&amended)));
        }
        let sql = format!("select {RECORD_COLUMNS} from t where {} order by id, _offset", conditions.join(" and "));
        snapshot.query(&self.engine.sql, &sql).await
    }
}

fn instances(changes: Rows) -> BoxStream<'static, Result<Row>> {
    let records = changes.map(|batch| journal::records_of(&batch.map_err(sql_error)?, None));
    let records = records.map_ok(|records| stream::iter(records).map(Ok::<Record, Error>)).try_flatten();
    let of_next_entity = |mut records: futures::stream::Peekable<BoxStream<'static, Result<Record>>>| async move {
        let Some(first) = records.try_next().await? else { return Ok(None) };
        let (id, mut evolution, mut next) = (first.id.clone(), Evolution::default(), Some(first));
        while let Some(record) = next {
            if evolution.add(&record)? > MOST_VALUES {
                let message = format!("`{id}` has had more than {} values", text::grouped(MOST_VALUES as u64));
                return Err(Error::new(ErrorKind::TooLarge, message).hint("narrow the query by `observed_at`"));
            }
            let is_same = |next: &Result<Record>| next.as_ref().is_ok_and(|next| next.id == id);
            next = std::pin::Pin::new(&mut records).next_if(is_same).await.transpose()?;
        }
        let set = evolution.settle().into_instances().filter(|(_, instance)| !instance.is_deleted());
        Ok(Some((stream::iter(set.map(move |(_, instance)| Ok((id.clone(), instance)))), records)))
    };
    stream::try_unfold(records.boxed().peekable(), of_next_entity).try_flatten().boxed()
}

fn batch_of(rows: &[Row]) -> Result<RecordBatch> {
    let each = || rows.iter().map(|(_, instance)| instance);
    batch([
        ("id", texts(rows.iter().map(|(id, _)| Some(id)))),
        ("attribute", texts(each().map(|it| Some(it.name.local())))),
        ("value", array(FieldType::String, each().map(|it| Some(&it.value)))?),
        ("number", array(FieldType::Number, each().map(|it| Some(&it.value)))?),
        ("unit_code", texts(each().map(|it| it.unit_code.as_deref()))),
        ("dataset_id", texts(each().map(|it| it.dataset_id.as_deref()))),
        ("observed_at", times(each().map(|it| Some(it.observed_at?.micros)))?),
        ("modified_at", times(each().map(|it| Some(it.modified_at)))?),
    ])
}
