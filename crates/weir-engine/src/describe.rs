//! What a tenant has: its streams with their counts, and its contracts.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_contract::{Check, Mode};
use weir_core::{Context, Result};
use weir_format::timestamp_type;
use weir_sql::{TableProvider, streamed_table};
use weir_stream::Snapshot;

use crate::{Resource, Role, Session};

pub(crate) const SYSTEM_TABLES: [&str; 7] =
    ["streams", "contracts", "pipelines", "series", "status", "recent_scores", "partners"];

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StreamInfo {
    pub name: String,
    pub id: i64,
    pub contract: String,
    pub version: String,
    pub mode: String,
    pub stage: Option<String>,
    pub owner: Option<String>,
    /// In the current view.
    pub rows: u64,
    /// Always `accepted` + `quarantined` + `duplicates`.
    pub received: u64,
    pub accepted: u64,
    pub quarantined: u64,
    pub duplicates: u64,
    /// In quarantine now.
    pub pending: u64,
    /// Let in from quarantine by a replay.
    pub released: u64,
    pub retracted: u64,
    /// Removed from history by the contract's `retention`.
    pub expired: u64,
    /// Changes that are only in the log so far.
    pub unflushed: u64,
    pub generation: u32,
    /// The Delta table, within the data folder.
    pub location: String,
    /// Columns that records have had and the contract lacked.
    pub undeclared: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StreamDetail {
    pub name: String,
    /// The contract that the stream follows, as it was applied.
    pub contract: Resource,
    /// Absent for a producer's token.
    pub info: Option<StreamInfo>,
    /// The streams whose rules refer to this one, and the pipelines that read or write it.
    pub dependents: Vec<String>,
}

impl StreamDetail {
    pub fn gate(&self) -> Result<Arc<weir_quality::Gate>> {
        let gate = self.contract.compile()?.gates.into_iter().find(|gate| gate.object.name == self.name);
        gate.ok_or_else(|| weir_core::Error::internal("a stream is not in its contract"))
    }
}

impl StreamInfo {
    fn of(snapshot: &Snapshot) -> Self {
        let (definition, counts) = (&snapshot.definition, snapshot.counts());
        let (contract, object) = (&definition.contract, &definition.gate.object);
        Self {
            name: object.name.clone(),
            id: definition.id.0,
            contract: contract.id.clone(),
            version: contract.version.clone(),
            mode: if object.settings.mode == Mode::Upsert { "upsert" } else { "append" }.to_owned(),
            stage: object.settings.stage.clone(),
            owner: contract.owner.clone(),
            rows: snapshot.rows(),
            received: counts.received(),
            accepted: counts.accepted,
            quarantined: counts.quarantined,
            duplicates: counts.duplicates,
            pending: snapshot.pending(),
            released: counts.released,
            retracted: counts.retracted,
            expired: snapshot.expired(),
            unflushed: snapshot.unflushed(),
            generation: snapshot.generation(),
            location: format!("tables/{}", snapshot.location()),
            undeclared: snapshot.undeclared().into_iter().collect(),
        }
    }
}

impl Session {
    pub fn streams(&self) -> Result<Vec<StreamInfo>> {
        self.require(Role::Viewer)?;
        Ok(self.tenant.streams().iter().map(|(_, stream)| StreamInfo::of(&stream.snapshot())).collect())
    }

    /// The stream's contract, as it is compiled.
    pub fn definition(&self, stream: &str) -> Result<Arc<weir_stream::Definition>> {
        Ok(self.own_stream(stream)?.definition())
    }

    /// The files that would declare the tenant as it is now. Derived contracts are left out.
    pub fn files(&self) -> Result<Vec<Resource>> {
        self.require(Role::Editor)?;
        let definitions = self.tenant.streams().into_iter().map(|(_, stream)| stream.definition());
        let written = definitions.filter(|it| !it.contract.id.starts_with(weir_pipeline::DERIVED));
        let mut files: Vec<_> = written.map(|it| Resource::of(&it.contract)).collect();
        files.extend(self.tenant.declared.read().0.values().map(|record| Resource {
            name: record.file.clone(),
            text: record.text.clone(),
            variables: Default::default(),
        }));
        files.sort_by(|a, b| (&a.name, &a.text).cmp(&(&b.name, &b.text)));
        files.dedup();
        Ok(files)
    }

    pub fn stream(&self, name: &str) -> Result<StreamDetail> {
        let (stream, may_read) = (self.own_stream(name)?, self.require(Role::Viewer).is_ok());
        let (definition, mut dependents) = (stream.definition(), Vec::new());
        for (other, dependent) in
            self.tenant.streams().into_iter().filter(|(_, other)| may_read && !Arc::ptr_eq(other, &stream))
        {
            let object = &dependent.definition().gate.object;
            let master =
                object.settings.watch.master_data.iter().filter(|to| to.named_in([&definition.gate.object]).is_ok());
            dependents.extend(master.map(|_| format!("{other} (masterData)")));
            for rule in &object.rules {
                if let Check::ForeignKey { to, .. } | Check::Reconcile { with: to } = &rule.check
                    && to.named_in([&definition.gate.object]).is_ok()
                {
                    dependents.push(format!("{other} ({})", rule.label));
                }
            }
        }
        let pipelines = self.pipelines_using(&definition.gate.object.name).into_iter().filter(|_| may_read);
        dependents.extend(pipelines.map(|name| format!("{name} (pipeline)")));
        Ok(StreamDetail {
            name: definition.gate.object.name.clone(),
            contract: self.readable_contract(&definition),
            info: may_read.then(|| StreamInfo::of(&stream.snapshot())),
            dependents,
        })
    }

    pub(crate) async fn system_table(&self, name: &str) -> Result<Arc<dyn TableProvider>> {
        if crate::lineage::TABLES.contains(&name) {
            return table_of(Box::pin(self.lineage_table(name)).await?);
        }
        if !SYSTEM_TABLES.contains(&name) {
            return self.system_snapshot(name)?.view(weir_stream::View::Current);
        }
        if name == "partners" {
            return table_of(Box::pin(self.scorecard_table()).await?);
        }
        if name == "series" {
            return weir_monitor::Observed::series_table(self.tenant.monitors.all_observed());
        }
        if name == "recent_scores" {
            return table_of(
                self.tenant.monitors.recent_scores.rows(&crate::monitors::MonitorHost(self.clone())).await?,
            );
        }
        let streams = self.streams()?;
        let rows = if name == "status" {
            let fields = typed("stream state owner", DataType::Utf8)
                .chain(typed("last_arrival", timestamp_type()))
                .chain(typed("open_incidents downtime_day downtime_month lag", DataType::Int64))
                .chain(typed("is_current", DataType::Boolean))
                .chain(typed("error", DataType::Utf8));
            batch(fields, &Box::pin(self.status()).await?.streams)?
        } else if name == "pipelines" {
            let fields = typed("name state held_by runs output owner description file sql error", DataType::Utf8)
                .chain(typed("lag", DataType::Int64))
                .chain(typed("next_run", timestamp_type()))
                .chain(typed("tags filters changes changed_fields key", DataType::new_list(DataType::Utf8, true)));
            batch(fields, &self.pipelines()?)?
        } else if name == "streams" {
            let fields = typed("name contract version mode stage owner", DataType::Utf8)
                .chain(typed(
                    "id rows received accepted quarantined duplicates pending released retracted",
                    DataType::Int64,
                ))
                .chain(typed("expired unflushed generation", DataType::Int64))
                .chain(typed("location", DataType::Utf8))
                .chain(typed("undeclared", DataType::new_list(DataType::Utf8, true)));
            batch(fields, &streams)?
        } else {
            let mut revisions = Vec::new();
            for id in streams.iter().map(|stream| &stream.contract).collect::<BTreeSet<_>>() {
                revisions.extend(self.engine.catalog.revisions(self.tenant.id, id).await?.into_iter().map(|it| {
                    serde_json::json!({"id": id, "version": it.version, "file": it.file, "applied_at": it.applied_at, "text": it.text})
                }));
            }
            let fields = typed("id version file", DataType::Utf8).chain(typed("applied_at", timestamp_type()));
            batch(fields.chain(typed("text", DataType::Utf8)), &revisions)?
        };
        table_of(rows)
    }
}

fn table_of(rows: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    streamed_table(rows.schema(), move || Box::new(std::iter::once(Ok(rows.clone()))))
}

/// `names` have spaces between them.
pub(crate) fn typed(names: &'static str, data_type: DataType) -> impl Iterator<Item = Field> {
    names.split(' ').map(move |name| Field::new(name, data_type.clone(), true))
}

/// Structs as records of the stream.
pub(crate) fn batch_for(stream: &weir_stream::Stream, rows: &[impl Serialize]) -> Result<RecordBatch> {
    batch(stream.definition().gate.decoder.schema().fields().iter().map(|field| field.as_ref().clone()), rows)
}

pub(crate) fn batch(fields: impl Iterator<Item = Field>, rows: &[impl Serialize]) -> Result<RecordBatch> {
    const BUILDING: &str = "building a system table";
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let mut decoder = arrow::json::ReaderBuilder::new(schema.clone()).build_decoder().context(BUILDING)?;
    decoder.serialize(rows).context(BUILDING)?;
    Ok(decoder.flush().context(BUILDING)?.unwrap_or_else(|| RecordBatch::new_empty(schema)))
}
