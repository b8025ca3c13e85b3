//! Copies the table as it was where a new slot begins. A copy that is cut short is made again: rows that the stream has
//! are duplicates, and those that the table has lost meanwhile are withdrawn at the end.

use std::time::Duration;

use weir_core::{Error, ErrorKind, Result};

use super::changes::Change;
use super::mirror::Present;
use super::table::Table;
use super::values::{self, Field};
use super::wire::{Connection, garbled, text_at};
use super::{Capture, Cursor};

pub(super) const MOST_CHANGES: usize = 10_000;
pub(super) const MOST_BYTES: usize = 4 << 20;
const MOST_PREVIEWED: usize = 1000;

impl Capture<'_> {
    pub async fn fields_of(&mut self, table: &Table) -> Result<Vec<Field>> {
        let columns: Vec<_> = table.columns.iter().map(|column| (column.name.as_str(), column.type_id)).collect();
        values::fields(&mut self.queries, &columns, &self.inlet.definition()?.gate.object).await
    }

    /// The server takes a moment to notice that the slot's last reader has gone.
    pub async fn drop_slot(&mut self) -> Result<()> {
        let slot = format!("from pg_replication_slots where slot_name = '{}'", self.own_name);
        for _ in 0..50 {
            if self.queries.query(&format!("select {slot} and active")).await?.is_empty() {
                return self
                    .queries
                    .query(&format!("select pg_drop_replication_slot(slot_name) {slot}"))
                    .await
                    .map(drop);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Err(Error::new(ErrorKind::Conflict, format!("the replication slot {} is in use", self.own_name))
            .hint("if another Weir reads this database, give its connector another name"))
    }

    pub async fn preview(&mut self) -> Result<()> {
        let table = self.describe().await?;
        let (fields, mut batch) = (self.fields_of(&table).await?, self.inlet.batch());
        self.queries.start(&format!("{} limit {MOST_PREVIEWED}", table.select())).await?;
        while let Some(row) = self.queries.row().await?.filter(|_| batch.bytes() < MOST_BYTES) {
            Change::of_row(&fields, row).records().for_each(|record| batch.json(record));
        }
        self.inlet.take(batch).await.map(drop)
    }

    pub async fn copy(&mut self, replication: &mut Connection, table: &Table) -> Result<Cursor> {
        self.forget_cursor().await?;
        // A table that cannot be read must not leave a slot behind, which would hold the WAL back.
        self.queries.query(&format!("{} limit 0", table.select())).await?;
        self.drop_slot().await?;
        let name = self.own_name.clone();
        if !table.is_published {
            let publish = format!("drop publication if exists {name}; {}", table.publishing(&name));
            let hint = "the table's owner can make a publication, which the setting `publication` then names";
            self.queries.query(&publish).await.map_err(|error| error.hint(hint))?;
        }
        replication.query("begin read only isolation level repeatable read").await?;
        let slot = replication.query(&format!("CREATE_REPLICATION_SLOT {name} LOGICAL pgoutput USE_SNAPSHOT")).await?;
        let lsn = pg_walstream::parse_lsn(text_at(slot.first().ok_or_else(garbled)?, 1)?).map_err(|_| garbled())?;
        let table = Table::described(replication, &self.description(), self.settings).await?;
        let fields = self.fields_of(&table).await?;
        self.inlet.connected();

        let mut present = (self.inlet.stream()?.snapshot().rows() > 0).then(Present::default);
        replication.start(&table.select()).await?;
        let mut has_more = true;
        while has_more {
            let (mut batch, mut keys) = (self.inlet.batch(), Vec::new());
            while has_more && batch.len() < MOST_CHANGES && batch.bytes() < MOST_BYTES {
                let change = replication.row().await?.map(|row| Change::of_row(&fields, row));
                change.iter().flat_map(Change::records).for_each(|record| batch.json(record));
                has_more = change.map(|change| keys.push(change.key)).is_some();
            }
            if let Some(present) = &mut present {
                present.note(&*self.inlet.definition()?, keys.iter().map(String::as_str))?;
            }
            self.inlet.take(batch).await?;
        }
        replication.query("commit").await?;
        if let Some(present) = present {
            present.withdraw_others(self.inlet, "not in the table's snapshot").await?;
        }
        let mut cursor =
            Cursor { identity: table.identity, columns: table.columns, facts: table.facts, lsn, partial: None };
        self.store(Vec::new(), &mut cursor).await.map(|()| cursor)
    }

    /// Returns once both are on disk.
    pub async fn store(&mut self, mut changes: Vec<Change>, cursor: &mut Cursor) -> Result<()> {
        self.fill(&mut changes).await?;
        if changes.iter().any(Change::lacks_values) {
            // No table has this fact, so a snapshot follows, even after a crash.
            cursor.facts = vec!["a value was not found".to_owned()];
        }
        let mut batch = self.inlet.batch();
        changes.iter().flat_map(Change::records).for_each(|record| batch.json(record));
        batch.cursor(serde_json::json!(cursor).to_string());
        self.inlet.take(batch).await.map(drop)
    }
}
