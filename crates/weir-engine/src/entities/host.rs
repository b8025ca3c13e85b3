//! Where a broker keeps its documents, and how it calls out.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use http::{Request, Response, StatusCode};
use weir_core::{Context, Result};
use weir_ngsi::Host;
use weir_sink::{Calls, Delivery, Failure, records};
use weir_sql::sql_error;
use weir_stream::Write;

use super::DOCUMENTS;
use super::journal::{texts, write_all};
use crate::Session;

const DELIVERIES: &str = "deliveries";
const PROGRESS_MARK: &str = "notifications";

pub(super) struct TenantHost {
    session: Session,
    /// Within the tenant's grants, and as the operator.
    calls: [Calls; 2],
}

impl TenantHost {
    pub fn new(session: &Session) -> Self {
        let permit = |is_trusted| session.engine.options.grants.permit(&session.tenant.name, is_trusted);
        Self { session: session.clone(), calls: [false, true].map(permit).map(Calls::within) }
    }
}

#[async_trait]
impl Host for TenantHost {
    async fn kept(&self) -> Result<Vec<String>> {
        let (Some(stream), mut kept) = (self.session.made_stream(DOCUMENTS), Vec::new()) else { return Ok(Vec::new()) };
        let mut rows = stream.snapshot().current(&self.session.engine.sql, "true").await?;
        while let Some(batch) = rows.try_next().await.map_err(sql_error)? {
            kept.extend(texts(&batch, "document")?.iter().flatten().map(str::to_owned));
        }
        Ok(kept)
    }

    async fn keep(&self, kind: &str, id: &str, text: Option<&str>) -> Result<()> {
        let columns = [("kind", Some(kind)), ("id", Some(id)), ("document", text)];
        let columns = columns.map(|(name, text)| (name, Arc::new(StringArray::from(vec![text])) as ArrayRef));
        let (row, mut write) = (RecordBatch::try_from_iter(columns).context("encoding a document")?, Write::default());
        if text.is_some() { &mut write.rows } else { &mut write.deletes }.push(row);
        write_all(&self.session, DOCUMENTS, write).await
    }

    fn progress(&self) -> Option<String> {
        self.session.made_stream(DELIVERIES)?.snapshot().mark(PROGRESS_MARK).map(str::to_owned)
    }

    async fn keep_progress(&self, text: String, deliveries: &[Delivery]) -> Result<()> {
        let stream = self.session.system_stream(DELIVERIES).await?;
        records::revise(&stream, deliveries, &[], Some((PROGRESS_MARK.to_owned(), text))).await
    }

    async fn deliver(
        &self,
        request: Request<Bytes>,
        is_trusted: bool,
        timeout: Duration,
    ) -> Result<StatusCode, Failure> {
        self.calls[usize::from(is_trusted)].deliver(request, timeout).await
    }

    async fn call(&self, request: Request<Bytes>, is_trusted: bool, timeout: Duration) -> Result<Response<Bytes>> {
        self.calls[usize::from(is_trusted)].make(request, timeout).await
    }
}
