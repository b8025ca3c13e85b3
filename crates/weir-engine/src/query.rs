//! SQL over one tenant's tables.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use weir_core::{Context, Error, ErrorKind, Result};
use weir_format::output::{OutputFormat, Writer};
use weir_monitor::{SeriesView, series_view};
use weir_sql::{FLAGS_SCHEMA, FlagKeys, Outline, Rows, TableName, TableProvider, Tables, sql_error};
use weir_stream::{RECEIPTS_SCHEMA, Snapshot, View};

use crate::describe::SYSTEM_TABLES;
use crate::monitors::MonitorHost;
use crate::{Engine, Role, Session, entities};

/// An answer shorter than this comes whole, or as an error. A longer one can only be cut short.
const PIECE_BYTES: usize = 1 << 20;

impl Engine {
    /// Runs the work on the queries' threads, where it cannot slow ingest.
    pub async fn among_queries<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.runner.run(work).await
    }
}

impl Session {
    /// The answer in pieces. Dropping it cancels the query.
    pub fn query(&self, sql: String, format: OutputFormat) -> Result<BoxStream<'static, Result<Bytes>>> {
        self.require(Role::Viewer)?;
        let ((sender, mut receiver), session) = (mpsc::channel(2), self.clone());
        let task =
            self.engine.runner.spawn(async move { session.in_time(session.answer(&sql, format, sender)).await })?;
        let last = stream::once(async {
            task.await.unwrap_or_else(|_| Err(Error::internal("the query failed unexpectedly")))
        });
        Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(last).boxed())
    }

    /// As `query`, once its first piece is there, so that most failures come as an error and not as a short answer.
    pub async fn begun_query(&self, sql: String, format: OutputFormat) -> Result<BoxStream<'static, Result<Bytes>>> {
        let mut pieces = self.query(sql, format)?;
        let first = pieces.try_next().await?.unwrap_or_default();
        let rest = pieces.inspect_err(|error| tracing::warn!(%error, "a query failed after its answer had begun"));
        Ok(stream::iter([Ok(first)]).chain(rest).boxed())
    }

    /// The query runs as its rows are read, so read them [`Engine::among_queries`] and [`Self::in_time`]. It is over the
    /// tenant's tables, unless others are `given`.
    pub async fn batches(&self, sql: &str, given: Option<&dyn Tables>) -> Result<Rows> {
        let own = self.tables_for(sql).await?;
        self.engine.sql.query(sql, given.unwrap_or(&own)).await
    }

    pub async fn outline(&self, sql: &str, given: Option<&dyn Tables>) -> Result<Outline> {
        let own = self.tables_for(sql).await?;
        self.engine.sql.outline(sql, given.unwrap_or(&own)).await
    }

    pub fn table_names(&self) -> Result<Vec<TableName>> {
        Ok(self.tables()?.names())
    }

    pub async fn table_columns(&self, table: &TableName) -> Result<SchemaRef> {
        Ok(self.tables()?.open(table).await?.schema())
    }

    fn tables(&self) -> Result<TenantTables<'_>> {
        self.require(Role::Viewer).map(|()| TenantTables { session: self, snapshots: Mutex::default() })
    }

    async fn tables_for(&self, sql: &str) -> Result<TenantTables<'_>> {
        // Before the tables are listed, since a record can make the first entity of a type.
        if sql.to_lowercase().contains("entit") {
            self.tenant.entities.links.catch_up().await;
        }
        self.tables()
    }

    pub async fn in_time<T>(&self, query: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.engine.options.query_timeout;
        tokio::time::timeout(limit, query).await.unwrap_or_else(|_| {
            Err(Error::new(ErrorKind::Invalid, format!("the query ran for more than {limit:?}"))
                .hint("narrow it, or start the server with a longer --query-timeout"))
        })
    }

    /// For Weir's own queries, whose answers are small.
    pub async fn rows<T: serde::de::DeserializeOwned + Send + 'static>(&self, sql: String) -> Result<Vec<T>> {
        let session = self.clone();
        let work = async move { weir_monitor::read(session.engine.sql.query(&sql, &session.tables()?).await?).await };
        self.engine.runner.run(work).await
    }

    /// Sends all pieces but the last, which it returns.
    async fn answer(&self, sql: &str, format: OutputFormat, pieces: mpsc::Sender<Bytes>) -> Result<Bytes> {
        let (mut rows, written) = (self.batches(sql, None).await?, Written::default());
        let schema = with_distinct_names(&rows.schema());
        let mut writer = Writer::new(format, schema.clone(), written.clone())?;
        while let Some(batch) = rows.try_next().await.map_err(sql_error)? {
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let named = RecordBatch::try_new_with_options(schema.clone(), batch.columns().to_vec(), &options);
            writer.write(&named.context("naming the answer's columns")?)?;
            let is_full = written.0.lock().len() >= PIECE_BYTES;
            if is_full && pieces.send(written.take()).await.is_err() {
                break;
            }
        }
        Ok(writer.finish()?.take())
    }
}

/// `select a.id, b.id` names two columns alike, and a JSON object would keep only one. The second becomes `id_2`.
fn with_distinct_names(schema: &Schema) -> SchemaRef {
    let mut taken = HashSet::new();
    let distinct = |field: &FieldRef| {
        let numbered =
            (2..).map(|number| format!("{}_{number}", field.name())).filter(|it| schema.index_of(it).is_err());
        let name = std::iter::once(field.name().clone()).chain(numbered).find(|name| taken.insert(name.clone()));
        field.as_ref().clone().with_name(name.unwrap_or_default()).with_nullable(true)
    };
    Arc::new(Schema::new(schema.fields().iter().map(distinct).collect::<Vec<_>>()))
}

/// What a writer has written, within reach while it goes on.
#[derive(Clone, Default)]
struct Written(Arc<Mutex<Vec<u8>>>);

impl Written {
    fn take(&self) -> Bytes {
        std::mem::take(&mut *self.0.lock()).into()
    }
}

impl io::Write for Written {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct TenantTables<'a> {
    session: &'a Session,
    /// One for each stream, so that a stream and its quarantine are seen at the same moment.
    snapshots: Mutex<HashMap<String, Snapshot>>,
}

#[async_trait]
impl Tables for TenantTables<'_> {
    fn names(&self) -> Vec<TableName> {
        let streams = self.session.tenant.streams();
        let views = View::ALL.iter().flat_map(|view| streams.iter().map(|(name, _)| (view.schema(), name.as_str())));
        let system_streams = crate::system_streams::names().filter(|name| *name != entities::DOCUMENTS);
        let system = SYSTEM_TABLES
            .into_iter()
            .chain(crate::lineage::TABLES)
            .chain(system_streams)
            .map(|name| (Some("system"), name));
        let of_series = streams.iter().flat_map(|(name, stream)| {
            let has_flags = weir_sensor::reading_columns(&stream.definition().gate.object).is_some();
            let schemas = SeriesView::ALL.map(SeriesView::schema).into_iter().chain(has_flags.then_some(FLAGS_SCHEMA));
            schemas.chain([RECEIPTS_SCHEMA]).map(|schema| (Some(schema), name.as_str()))
        });
        let tables =
            views.chain(of_series).chain(system).map(|(schema, name)| TableName { schema, name: name.to_owned() });
        tables.chain(self.session.entity_tables()).collect()
    }

    async fn open(&self, table: &TableName) -> Result<Arc<dyn TableProvider>> {
        if table.schema.is_some_and(|schema| entities::SCHEMAS.contains(&schema)) {
            return self.session.entity_table(table).await;
        }
        let session = self.session;
        if table.schema == Some("system") {
            return session.system_table(&table.name).await;
        }
        let stream = session.tenant.stream(&table.name)?;
        let snapshot = self.snapshots.lock().entry(table.name.clone()).or_insert_with(|| stream.snapshot()).clone();
        if let Some(view) = SeriesView::ALL.into_iter().find(|view| Some(view.schema()) == table.schema) {
            let observed = session.tenant.monitors.observed(snapshot.definition.id);
            return series_view(&MonitorHost(session.clone()), view, &snapshot, observed).await;
        }
        match View::ALL.into_iter().find(|view| view.schema() == table.schema) {
            Some(view) => snapshot.view(view),
            None if table.schema == Some(RECEIPTS_SCHEMA) => snapshot.receipts(),
            None => {
                let gone = || Error::new(ErrorKind::NotFound, format!("there is no table `{table}`"));
                session.flags_snapshot(&snapshot.definition)?.ok_or_else(gone)?.view(View::Current)
            }
        }
    }

    fn flag_keys(&self, stream: &str) -> Option<FlagKeys> {
        weir_sensor::flag_keys(&self.session.tenant.stream(stream).ok()?.definition().gate.object)
    }
}
