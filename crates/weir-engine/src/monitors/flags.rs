//! Each stream's flags. They are kept under the stream's id, so that they follow it through a rename.

use std::sync::Arc;

use weir_contract::Object;
use weir_core::{Error, ErrorKind, Result, StreamId};
use weir_monitor::flags_contract;
use weir_pipeline::{FLAGS, Known};
use weir_quality::Compiled;
use weir_stream::{Definition, Snapshot, Stream};

use crate::runner::to_completion;
use crate::system_streams::{built_in, own_prefix};
use crate::{Session, engine};

fn stored_name(of: StreamId) -> String {
    format!("{FLAGS}{of}")
}

fn compiled(of: &Definition) -> Result<Option<Compiled>> {
    flags_contract(&of.gate.object, &stored_name(of.id)).map(|text| built_in(&text)).transpose()
}

/// Whether flags that were stored for the one still say which reading of the other they are about.
fn fit(flags: &Object, of: &Object) -> bool {
    let (Some(keys), Some(columns)) = (weir_sensor::flag_keys(of), weir_sensor::reading_columns(of)) else {
        return true;
    };
    let mut stored = flags.properties.iter().zip(&columns[..columns.len() - 1]);
    flags.key.len() == columns.len() + 2
        && keys.join.iter().zip(&flags.properties).all(|((_, name), stored)| *name == stored.name)
        && stored.all(|(stored, column)| stored.data_type == of.properties[*column].data_type)
}

impl Session {
    pub(crate) fn stored_flags(&self, of: &Definition) -> Option<Arc<Stream>> {
        self.tenant.system_stream(&stored_name(of.id)).filter(|it| fit(&it.definition().gate.object, &of.gate.object))
    }

    /// An empty one if nothing has been flagged, and `None` for a stream that cannot have flags.
    pub(crate) fn flags_snapshot(&self, of: &Definition) -> Result<Option<Snapshot>> {
        match self.stored_flags(of) {
            Some(flags) => Ok(Some(flags.snapshot())),
            None => compiled(of)?.map(|compiled| engine::unmade(&compiled, &compiled.gates[0])).transpose(),
        }
    }

    /// Adds each stream's flags, for pipelines to be planned against.
    pub(crate) fn add_flags_to(&self, known: &mut Known) -> Result<()> {
        for (name, snapshot) in known.clone().into_iter().filter(|(name, _)| own_prefix(name).is_none()) {
            known.extend(self.flags_snapshot(&snapshot.definition)?.map(|flags| (format!("{FLAGS}{name}"), flags)));
        }
        Ok(())
    }

    pub(crate) async fn flags_stream(&self, of: Arc<Stream>) -> Result<Arc<Stream>> {
        if let Some(flags) = self.stored_flags(&of.definition()) {
            return Ok(flags);
        }
        let session = self.clone();
        to_completion(async move {
            let _alone = session.tenant.declaring.lock().await;
            session.make_flags_stream(&of.definition()).await
        })
        .await
    }

    /// Under the lock on declaring.
    pub(crate) async fn make_flags_stream(&self, of: &Definition) -> Result<Arc<Stream>> {
        let gone = || Error::new(ErrorKind::Conflict, format!("`{}` has no flags", of.gate.object.name));
        let compiled = compiled(of)?.filter(|_| self.engine.streams.get(of.id).is_some()).ok_or_else(gone)?;
        if self.stored_flags(of).is_none() {
            self.delete_flags(of.id).await?;
        }
        self.make_built_in(&compiled).await
    }

    /// Under the lock on declaring.
    pub(crate) async fn delete_flags(&self, of: StreamId) -> Result<()> {
        let Some(flags) = self.tenant.system_stream(&stored_name(of)) else { return Ok(()) };
        self.erase_stream(flags.definition().id).await
    }
}
