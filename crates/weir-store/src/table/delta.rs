//! Publishes a stream's current rows as a Delta Lake table.

use std::collections::{BTreeSet, HashSet};

use arrow::datatypes::Schema;
use deltalake_core::kernel::engine::arrow_conversion::TryIntoKernel;
use deltalake_core::kernel::transaction::{CommitBuilder, CommitProperties};
use deltalake_core::kernel::{Action, Add, MetadataExt, StructType};
use deltalake_core::operations::create::CreateBuilder;
use deltalake_core::protocol::{DeltaOperation, SaveMode};
use deltalake_core::{DeltaResult, DeltaTable, DeltaTableBuilder, DeltaTableError};
use weir_core::{Context, ErrorKind, Result, clock};

use super::{DataFile, Manifest, Table};

pub(crate) const DELTA_LOG: &str = "_delta_log";
/// Says what one version of the Delta table holds, which saves reading its log at each start.
const PUBLISHED: &str = "_weir/published";

/// The mark in `PUBLISHED`. It only saves work, so one that cannot be read counts as none.
#[derive(serde::Serialize, serde::Deserialize)]
struct Published {
    version: u64,
    files: u128,
    schema: u128,
}

fn digest(parts: impl Iterator<Item = String>) -> u128 {
    xxhash_rust::xxh3::xxh3_128(parts.collect::<Vec<_>>().join("\n").as_bytes())
}

fn files_digest(manifest: &Manifest) -> u128 {
    digest(manifest.live_files().into_iter().map(|file| manifest.path_of(file)))
}

impl Table {
    /// Makes the Delta table hold exactly the manifest's live files. Doing so twice changes nothing.
    pub async fn publish(&self, schema: &Schema, manifest: &Manifest) -> Result<()> {
        let files = files_digest(manifest);
        let columns = digest(schema.fields().iter().map(|field| format!("{} {}", field.name(), field.data_type())));
        if self.last_published().await?.is_some_and(|it| (it.files, it.schema) == (files, columns)) {
            return Ok(());
        }
        // A version that a dead process wrote must be durable before anything is built on it.
        self.sync_folder(DELTA_LOG).await?;
        let committed = self.commit_to_delta(schema, manifest).await;
        let Some(version) = committed.context(format_args!("publishing {} to Delta Lake", self.location))? else {
            return Ok(());
        };
        let mark = serde_json::to_vec(&Published { version, files, schema: columns });
        self.put(PUBLISHED, mark.context("publishing a table")?.into()).await
    }

    /// Whether `publish` has been through with these files, and the Delta table has not changed since.
    pub(crate) async fn has_published(&self, manifest: &Manifest) -> Result<bool> {
        Ok(self.last_published().await?.is_some_and(|published| published.files == files_digest(manifest)))
    }

    /// The files that an outside reader of the Delta table is sent to.
    pub async fn published_files(&self) -> Result<BTreeSet<String>> {
        let read = async {
            let mut table = self.delta_table()?;
            if !table.verify_deltatable_existence().await? {
                return Ok::<_, DeltaTableError>(BTreeSet::new());
            }
            table.load().await?;
            Ok(table.snapshot()?.log_data().into_iter().map(|file| file.path().into_owned()).collect())
        };
        read.await.or_kind(ErrorKind::Damaged, "cannot be read as a Delta table")
    }

    /// The mark, if its version is the latest: a crash can come between a commit and its mark.
    async fn last_published(&self) -> Result<Option<Published>> {
        let mark = self.get(PUBLISHED).await?.and_then(|mark| serde_json::from_slice::<Published>(&mark).ok());
        let Some(mark) = mark else { return Ok(None) };
        let is_latest =
            self.has_version(mark.version).await? && !self.has_version(mark.version.saturating_add(1)).await?;
        Ok(is_latest.then_some(mark))
    }

    async fn has_version(&self, version: u64) -> Result<bool> {
        Ok(self.get(&format!("{DELTA_LOG}/{version:020}.json")).await?.is_some())
    }

    fn delta_table(&self) -> DeltaResult<DeltaTable> {
        let url = self.storage.url.join(&format!("{}/", self.location));
        let url = url.map_err(|cause| DeltaTableError::InvalidTableLocation(cause.to_string()))?;
        DeltaTableBuilder::from_url(url.clone())?.with_storage_backend(self.storage.rooted.clone(), url).build()
    }

    /// Gives the table's version. A stream that has never had a row has no table yet.
    async fn commit_to_delta(&self, schema: &Schema, manifest: &Manifest) -> DeltaResult<Option<u64>> {
        let files: Vec<_> = manifest.live_files().into_iter().map(|file| (manifest.path_of(file), file)).collect();
        let (schema, mut table): (StructType, _) = (schema.try_into_kernel()?, self.delta_table()?);
        if !table.verify_deltatable_existence().await? {
            if files.is_empty() {
                return Ok(None);
            }
            let create = CreateBuilder::new().with_log_store(table.log_store()).with_columns(schema.fields().cloned());
            return Ok(create.with_actions(files.iter().map(add)).await?.version());
        }
        table.load().await?;
        let state = table.snapshot()?;
        let mut missing: HashSet<_> = files.iter().map(|(path, _)| path.as_str()).collect();
        let unwanted = state.log_data().into_iter().filter(|file| !missing.remove(&*file.path()));
        let mut actions: Vec<_> = unwanted.map(|file| Action::Remove(file.remove_action(true))).collect();
        let mode = if actions.is_empty() { SaveMode::Append } else { SaveMode::Overwrite };
        actions.extend(files.iter().filter(|(path, _)| missing.contains(path.as_str())).map(add));
        if *state.schema() != schema {
            actions.push(Action::Metadata(state.metadata().clone().with_schema(&schema)?));
        }
        if actions.is_empty() {
            return Ok(table.version());
        }
        let operation = DeltaOperation::Write { mode, partition_by: None, predicate: None };
        let commit = CommitBuilder::from(CommitProperties::default()).with_actions(actions);
        Ok(Some(commit.build(Some(state), table.log_store(), operation).await?.version()))
    }
}

fn add((path, file): &(String, &DataFile)) -> Action {
    Action::Add(Add {
        path: path.clone(),
        size: file.bytes as i64,
        modification_time: clock::now_micros() / 1000,
        data_change: true,
        stats: Some(format!("{{\"numRecords\":{}}}", file.rows)),
        ..Add::default()
    })
}
