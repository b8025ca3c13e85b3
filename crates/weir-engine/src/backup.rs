use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use weir_core::Result;
use weir_store::{CATALOG_FILE, backup};

use crate::{Role, Session};

impl Session {
    /// An archive of every tenant, in pieces. It holds each record that has been acknowledged by now.
    pub async fn backup(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        self.require(Role::Admin)?;
        // No contract may change between the copy of the catalog and that of the streams.
        let (sessions, mut held) = (self.in_each_tenant(), Vec::new());
        for session in &sessions {
            held.push(session.tenant.declaring.lock().await);
        }
        let catalog = (CATALOG_FILE.to_owned(), self.engine.catalog.to_file().await?.into());
        let streams = sessions.iter().flat_map(|session| session.tenant.with_system_streams()).collect();
        let tables = self.engine.streams.files_to_back_up(streams);
        tracing::info!(by = &*self.name, "began a backup");
        Ok(backup::pack(stream::iter([Ok(catalog)]).chain(tables)).boxed())
    }
}
