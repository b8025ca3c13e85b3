//! A PostgreSQL table, mirrored by logical replication: a snapshot, and then each change after it.
//!
//! The server is told of a position only once Weir's commit holds it. So a slot that is ahead of the cursor has lost
//! changes, as has one that is gone, and either way the table is copied again.

mod changes;
mod following;
mod login;
mod mirror;
mod snapshot;
mod table;
mod unchanged;
mod values;
mod wire;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use weir_core::{Context, Error, Result};
use weir_sink::{Secret, Text, Tls, Vault};
use xxhash_rust::xxh3::xxh3_64;

use self::login::Server;
use self::table::{Column, Table};
use self::wire::Connection;
use crate::{Inlet, Source};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    host: String,
    port: Option<u16>,
    database: String,
    user: Text,
    password: Option<Secret>,
    #[serde(default)]
    tls: Tls,
    schema: Option<String>,
    table: String,
    /// One that is there already. Otherwise Weir makes its own.
    publication: Option<String>,
}

struct Database {
    settings: Settings,
    server: Server,
}

/// One attempt's work. Replication has a connection of its own beside `queries`.
struct Capture<'a> {
    settings: &'a Settings,
    inlet: &'a Inlet,
    queries: Connection,
    /// Of the slot, and of Weir's own publication.
    own_name: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Cursor {
    /// `Table::identity`, as it was at the snapshot.
    identity: String,
    columns: Vec<Column>,
    /// `Table::facts`. The table is copied again when one of them is not true.
    facts: Vec<String>,
    /// All that was committed before this place in the WAL is stored.
    lsn: u64,
    /// A transaction that is stored in part: where its commit is, and how many of its changes.
    partial: Option<(u64, u64)>,
}

impl Settings {
    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Source>> {
        Ok(Box::new(Database { settings: self.clone(), server: Server::of(self, vault)? }))
    }

    fn schema(&self) -> &str {
        self.schema.as_deref().unwrap_or("public")
    }
}

impl Database {
    async fn capture<'a>(&'a self, inlet: &'a Inlet) -> Result<Capture<'a>> {
        // Slots belong to a whole server, and their names have few characters to choose from.
        let whose = format!("{} {} {}", inlet.tenant(), inlet.name(), self.settings.database);
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
        let readable: String = inlet.name().chars().take(40).map(plain).collect();
        let own_name = format!("weir_{readable}_{:08x}", xxh3_64(whose.as_bytes()) as u32);
        let queries = self.server.connect(false).await?;
        Ok(Capture { settings: &self.settings, inlet, queries, own_name })
    }
}

#[async_trait]
impl Source for Database {
    fn origin(&self) -> String {
        let Settings { database, table, .. } = &self.settings;
        format!("postgres://{}:{}/{database}/{}/{table}", self.server.host, self.server.port, self.settings.schema())
    }

    async fn run(&self, inlet: &Inlet) -> Result<()> {
        if inlet.batch().is_mapped() {
            return Err(Error::invalid("change capture takes no `mapping`")
                .hint("rename a column with the contract's `physicalName`, and reshape rows in a pipeline"));
        }
        let mut capture = self.capture(inlet).await?;
        if inlet.is_preview() {
            capture.preview().await?;
            return std::future::pending().await;
        }
        loop {
            let table = capture.describe().await?;
            let stored = inlet.cursor().await?.map_or(Ok(None), |cursor| serde_json::from_str(&cursor));
            let stored: Option<Cursor> = stored.context("reading a source's cursor")?;
            let mut replication = self.server.connect(true).await?;
            if stored.as_ref().is_some_and(|cursor| !table.continues(cursor)) {
                capture.log_copy("its slot has lost changes, or the table or its publication is another");
            }
            let cursor = match stored.filter(|cursor| table.continues(cursor)) {
                Some(cursor) => cursor,
                None => capture.copy(&mut replication, &table).await?,
            };
            capture.follow(replication, cursor).await?;
            capture.log_copy("its columns, storage or partitions changed, or a large value was not found");
            capture.forget_cursor().await?;
        }
    }

    async fn remove(&self, inlet: &Inlet) -> Result<()> {
        let mut capture = self.capture(inlet).await?;
        capture.drop_slot().await?;
        capture.queries.query(&format!("drop publication if exists {}", capture.own_name)).await.map(drop)
    }
}

impl Capture<'_> {
    fn publication(&self) -> &str {
        self.settings.publication.as_ref().unwrap_or(&self.own_name)
    }

    fn log_copy(&self, reason: &str) {
        tracing::warn!(
            tenant = self.inlet.tenant(),
            connector = self.inlet.name(),
            "the table is copied again: {reason}"
        );
    }

    async fn forget_cursor(&self) -> Result<()> {
        let mut batch = self.inlet.batch();
        batch.cursor("null".to_owned());
        self.inlet.take(batch).await.map(drop)
    }
}

impl Table {
    fn continues(&self, cursor: &Cursor) -> bool {
        self.identity == cursor.identity && self.slot_lsn.is_some_and(|confirmed| confirmed <= cursor.lsn)
    }
}
