//! The table as the catalog describes it, and whether the stream can mirror it.

use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::{Deserialize, Serialize};
use weir_contract::{Mode, Object};
use weir_core::{Error, ErrorKind, Result};
use weir_format::property_finder;

use super::Capture;
use super::wire::Connection;

#[derive(Deserialize)]
pub(super) struct Table {
    /// Quoted for SQL.
    name: String,
    pub id: u32,
    is_partitioned: bool,
    logs_whole_rows: bool,
    wal_level: String,
    pub wal_end: u64,
    pub is_published: bool,
    publishes_all: bool,
    row_filter: Option<String>,
    /// Changes if the table is made anew, or was out of its publication for a time.
    pub identity: String,
    /// How far the slot has been confirmed, if it is there and has its WAL.
    pub slot_lsn: Option<u64>,
    /// Those that are replicated.
    pub columns: Vec<Column>,
    generated: Vec<String>,
    /// One of these stops being true when rows change with no word in the log.
    pub facts: Vec<String>,
    uniques: Vec<Unique>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Column {
    number: i16,
    pub name: String,
    pub type_id: u32,
    modifier: i32,
    /// Adding it gave the rows that were there a value.
    is_filled: bool,
}

#[derive(Deserialize)]
struct Unique {
    columns: Vec<i16>,
    is_identity: bool,
}

impl Capture<'_> {
    pub async fn describe(&mut self) -> Result<Table> {
        let query = self.description();
        let table = Table::described(&mut self.queries, &query, self.settings).await?;
        table.check(&self.inlet.definition()?.gate.object)?;
        match &self.settings.publication {
            Some(name) if !table.is_published || !table.publishes_all => {
                Err(Error::invalid(format!("the publication `{name}` does not have every change to {}", table.name))
                    .hint(format!("an owner makes one with: {}", table.publishing(name))))
            }
            _ => Ok(table),
        }
    }

    pub fn description(&self) -> String {
        let wanted = [self.settings.schema(), &self.settings.table, self.publication(), &self.own_name];
        let wanted = wanted.map(escape_literal).join(", ");
        format!(
            "with wanted (schema, name, publication, slot) as (values ({wanted}))\n{}",
            include_str!("describe.sql")
        )
    }
}

impl Table {
    pub async fn described(connection: &mut Connection, query: &str, settings: &super::Settings) -> Result<Self> {
        let missing =
            || format!("the database has no table `{}` in the schema `{}`", settings.table, settings.schema());
        connection.json(query).await?.ok_or_else(|| Error::new(ErrorKind::NotFound, missing()))
    }

    /// Before anything is made: publishing a table that has no replica identity would stop its own updates.
    fn check(&self, object: &Object) -> Result<()> {
        let refuse = |message: String, hint: &str| Err(Error::invalid(message).hint(hint));
        if self.wal_level != "logical" {
            let hint = "run `alter system set wal_level = logical`, and restart PostgreSQL";
            return refuse(format!("the server's wal_level is {}", self.wal_level), hint);
        }
        if object.settings.mode != Mode::Upsert || object.settings.version.is_some() {
            let message = format!("`{}` must have `mode: upsert` and no `version`", object.name);
            return refuse(message, "the order of the database's log decides which change is the newest");
        }
        if self.columns.iter().any(|column| column.name == "_op") {
            return refuse(format!("{} has a column `_op`, which is Weir's own", self.name), "rename it");
        }
        let find = property_finder(&object.properties);
        if let Some(name) = self.generated.iter().find(|name| find(name).is_some()) {
            let message = format!("`{name}` is a generated column, which PostgreSQL does not replicate");
            return refuse(message, "take it out of the contract, and compute it in a pipeline");
        }
        let is_key = |column: &&Column| find(&column.name).is_some_and(|property| object.key.contains(&property));
        let key: Vec<_> = self.columns.iter().filter(is_key).map(|column| column.number).collect();
        let is_within = |these: &[i16], those: &[i16]| these.iter().all(|column| those.contains(column));
        if key.len() != object.key.len() || !self.uniques.iter().any(|unique| is_within(&unique.columns, &key)) {
            let message = format!("the key of `{}` is not a unique key of {}", object.name, self.name);
            return refuse(message, "mark the columns of the table's primary key with `primaryKey: true`");
        }
        if !self.logs_whole_rows && !self.uniques.iter().any(|it| it.is_identity && is_within(&key, &it.columns)) {
            let message = format!("a deletion from {} would not name the key of `{}`", self.name, object.name);
            return refuse(message, "give the table that primary key, or a REPLICA IDENTITY that has it");
        }
        Ok(())
    }

    /// Without the tables that inherit from it, and with its partitions.
    fn own_rows(&self) -> String {
        format!("{}{}", if self.is_partitioned { "" } else { "only " }, self.name)
    }

    pub fn publishing(&self, name: &str) -> String {
        let (name, rows) = (escape_identifier(name), self.own_rows());
        format!("create publication {name} for table {rows} with (publish_via_partition_root = true)")
    }

    /// Of the rows and columns that are replicated.
    pub fn select(&self) -> String {
        let columns: Vec<_> = self.columns.iter().map(|column| escape_identifier(&column.name)).collect();
        let filter = self.row_filter.as_deref().unwrap_or("true");
        format!("select {} from {} where ({filter})", columns.join(", "), self.own_rows())
    }

    /// Whether rows may have changed with no word in the log.
    pub fn was_rewritten_since(&self, super::Cursor { columns: before, facts, .. }: &super::Cursor) -> bool {
        let (last, shape) =
            (before.last().map_or(0, |it| it.number), |it: &Column| (it.number, it.type_id, it.modifier));
        let is_known = |now: &Column| before.iter().any(|then| then.name == now.name && shape(then) == shape(now));
        self.columns.iter().any(|column| !is_known(column) && (column.is_filled || column.number <= last))
            || before.iter().any(|then| self.columns.iter().all(|now| now.number != then.number))
            || facts.iter().any(|fact| !self.facts.contains(fact))
    }
}
