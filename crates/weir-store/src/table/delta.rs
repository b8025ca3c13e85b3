//! Publishes a stream's current rows as a Delta Lake table.

use std::collections::HashSet;

use arrow::datatypes::Schema;
use deltalake_core::kernel::engine::arrow_conversion::TryIntoKernel;
use deltalake_core::kernel::transaction::{CommitBuilder, CommitProperties};
use deltalake_core::kernel::{Action, Add, MetadataExt, StructType};
use deltalake_core::operations::create::CreateBuilder;
use deltalake_core::protocol::{DeltaOperation, SaveMode};
use deltalake_core::{DeltaResult, DeltaTableBuilder};
use weir_core::{Context, Result, clock};

use super::{DataFile, Table};

/// Says what the Delta log last showed, which saves reading that log at each start.
const PUBLISHED: &str = "_weir/published";

impl Table {
    /// Makes the Delta table hold exactly `files`. Doing so twice changes nothing.
    pub async fn publish(&self, schema: &Schema, files: &[&DataFile]) -> Result<()> {
        let mut digest = crc32fast::Hasher::new();
        schema
            .fields()
            .iter()
            .for_each(|field| digest.update(format!("{} {}", field.name(), field.data_type()).as_bytes()));
        let last = files.iter().map(|file| file.name.as_str()).inspect(|name| digest.update(name.as_bytes())).last();
        let mark = format!("{} {} {:08x}\n", files.len(), last.unwrap_or("-"), digest.finalize());
        match self.get(PUBLISHED).await? {
            Some(published) if published == mark => return Ok(()),
            // A stream that has never had a row has no table yet.
            None if files.is_empty() => return Ok(()),
            _ => {}
        }
        let url = self.storage.url.join(&format!("{}/", self.location)).context("locating a table")?;
        self.commit_to_delta(url, schema, files)
            .await
            .context(format_args!("publishing {} to Delta Lake", self.location))?;
        self.put(PUBLISHED, mark.into()).await
    }

    async fn commit_to_delta(&self, url: url::Url, schema: &Schema, files: &[&DataFile]) -> DeltaResult<()> {
        let schema: StructType = schema.try_into_kernel()?;
        let builder = DeltaTableBuilder::from_url(url.clone())?.with_storage_backend(self.storage.rooted.clone(), url);
        let mut table = builder.build()?;
        if !table.verify_deltatable_existence().await? {
            let create = CreateBuilder::new().with_log_store(table.log_store()).with_columns(schema.fields().cloned());
            return create.with_actions(files.iter().map(|file| add(file))).await.map(drop);
        }
        table.load().await?;
        let state = table.snapshot()?;
        let mut missing: HashSet<_> = files.iter().map(|file| file.name.as_str()).collect();
        let unwanted = state.log_data().into_iter().filter(|file| !missing.remove(&*file.path()));
        let mut actions: Vec<_> = unwanted.map(|file| Action::Remove(file.remove_action(true))).collect();
        let mode = if actions.is_empty() { SaveMode::Append } else { SaveMode::Overwrite };
        actions.extend(files.iter().filter(|file| missing.contains(file.name.as_str())).map(|file| add(file)));
        if *state.schema() != schema {
            actions.push(Action::Metadata(state.metadata().clone().with_schema(&schema)?));
        }
        if !actions.is_empty() {
            let operation = DeltaOperation::Write { mode, partition_by: None, predicate: None };
            let commit = CommitBuilder::from(CommitProperties::default()).with_actions(actions);
            commit.build(Some(state), table.log_store(), operation).await?;
        }
        Ok(())
    }
}

fn add(file: &DataFile) -> Action {
    Action::Add(Add {
        path: file.name.clone(),
        size: file.bytes as i64,
        modification_time: clock::now_micros() / 1000,
        data_change: true,
        stats: Some(format!("{{\"numRecords\":{}}}", file.rows)),
        ..Add::default()
    })
}
