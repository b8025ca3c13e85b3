//! Watches streams. A [`Monitor`] follows one: it has its readings tested, judges its windows, and brings what is wrong
//! to the stream's [`Desk`], which keeps the incidents.
//!
//! Flags, scores and incidents are streams. What was learnt is only a checkpoint, since the stream can teach it again.

mod arrivals;
mod assessment;
mod baseline;
mod checkpoint;
mod deadlines;
mod desk;
mod flags;
mod incident;
mod monitor;
mod published;
mod queries;
mod recent;
mod rules;
mod series;
mod tables;
#[cfg(test)]
mod tests;
mod windows;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use weir_contract::{Link, Object};
use weir_core::Result;
use weir_quality::{Gate, Referenced};
use weir_sql::SqlEngine;
use weir_stream::{Snapshot, Stream};

pub use assessment::{Assessment, Figures, Statistics};
pub use deadlines::Timekeeper;
pub use desk::{Action, Desk, Desks};
pub use flags::flags_contract;
pub use incident::{Incident, State, downtime};
pub use monitor::{Monitor, Observed};
pub use published::publish;
pub use queries::{SeriesView, series_view, window_length};
pub use recent::RecentScores;
pub use series::{SeriesCounts, SeriesSummary};
pub use tables::{CONTRACTS, Time, read};
pub use weir_sensor::Room;

/// What a monitor needs of its tenant.
#[async_trait]
pub trait Host: Send + Sync {
    fn sql(&self) -> &SqlEngine;

    fn streams(&self) -> Vec<Arc<Stream>>;

    async fn referenced(&self, gate: &Gate) -> Result<Vec<Referenced>>;

    /// A number that changes when `entity_table` would.
    fn entities_version(&self, link: &Link, attributes: &BTreeSet<String>) -> u64;

    /// Some attributes of the entities that a link can name, as master data.
    fn entity_table(&self, link: &Link, attributes: &BTreeSet<String>) -> Result<(Object, RecordBatch)>;

    /// Makes it if need be. The name is without its `system.`.
    async fn system_stream(&self, name: &str) -> Result<Arc<Stream>>;

    fn system_snapshot(&self, name: &str) -> Result<Snapshot>;

    /// Makes it if need be.
    async fn flags_stream(&self, of: &Arc<Stream>) -> Result<Arc<Stream>>;

    /// `None` if the stream has had no flag.
    fn flags_snapshot(&self, of: &Snapshot) -> Option<Snapshot>;

    /// The names of the connectors that tell this owner.
    fn connectors_of(&self, owner: Option<&str>) -> Vec<String>;

    /// Those that hold a token for the stream.
    fn partners_of(&self, stream: weir_core::StreamId) -> BTreeSet<String>;

    fn desks(&self) -> &Desks;

    fn recent_scores(&self) -> &RecentScores;

    /// Over the tenant's tables.
    async fn query(&self, sql: &str) -> Result<weir_sql::Rows>;

    fn room(&self) -> Room;
}
