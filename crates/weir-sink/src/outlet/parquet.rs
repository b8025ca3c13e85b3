//! A stream's changes as Parquet files. A file has its parcel's id for a name, so sending it again replaces it.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use weir_core::{Context, Error, Result};
use weir_format::output::{OutputFormat, Writer};
use weir_store::disk::{Disk, LocalDisk};

use super::{Appetite, Content, Failure, Outlet, Parcel};
use crate::{Permit, Span};

const ADDED_COLUMNS: [&str; 6] = ["_extra", "_op", "_partition", "_offset", "_supersedes", "_ingested_at"];

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    folder: PathBuf,
    every: Option<Span>,
}

struct Files(Settings, Permit);

impl Settings {
    pub fn destination(&self) -> String {
        self.folder.components().collect::<PathBuf>().display().to_string()
    }

    pub fn open(&self, permit: &Permit) -> Result<Box<dyn Outlet>> {
        if self.every.is_some_and(|Span(every)| every.as_secs() > 86_400) {
            return Err(Error::invalid("every: it must be a day at most"));
        }
        permit.folder(&self.folder)?;
        Ok(Box::new(Files(self.clone(), permit.clone())))
    }
}

#[async_trait]
impl Outlet for Files {
    fn appetite(&self) -> Appetite {
        Appetite { most_changes: 250_000, pace: self.0.every.map_or(Duration::from_secs(10), |Span(every)| every) }
    }

    async fn send(&mut self, parcel: &Parcel) -> Result<Option<String>, Failure> {
        let Content::Batch(batch) = &parcel.content else { return Err(Error::invalid("files take no alerts").into()) };
        let declared = batch.changes.object().properties.iter().map(|property| property.name.as_str());
        let rows = batch.changes.columns(declared.chain(ADDED_COLUMNS))?;
        let path = self.1.folder(&self.0.folder.join(&parcel.pipeline))?.join(format!("{}.parquet", parcel.id));
        let write = move || {
            let mut writer = Writer::new(OutputFormat::Parquet, rows.schema(), Vec::new())?;
            writer.write(&rows)?;
            (&LocalDisk as &dyn Disk).replace(&path, &writer.finish()?).or_invalid("writing a file")
        };
        tokio::task::spawn_blocking(write).await.context("writing a file")??;
        Ok(None)
    }
}
