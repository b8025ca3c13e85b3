//! What a source has read, where no cursor can say it. Each thing has a digest, which is committed with its records
//! and kept among the receipts.

use weir_core::Result;
use weir_quality::Key;
use weir_store::log::Lane;

use crate::columns::{DIGEST, Rows, digests};
use crate::transaction::Transaction;
use crate::{Stream, compute};

impl Stream {
    /// Whether each was in the `seen` of an intake. That may still be on its way to disk, with its records.
    pub async fn have_seen(&self, digests: &[u128]) -> Result<Vec<bool>> {
        let mut transaction = self.begin("", None).await?;
        transaction.prepare(Lane::Receipts, digests.iter().copied().map(Key::untimed)).await?;
        let index = transaction.index(Lane::Receipts);
        let is_seen = |digest: &u128| Ok(index.holder(Key::untimed(*digest))?.is_some());
        compute(digests.len() > 512, || digests.iter().map(is_seen).collect())
    }
}

impl Transaction<'_> {
    pub(super) fn note_seen(&mut self, seen: &[u128]) -> Result<()> {
        let mut rows = Rows::default();
        rows.set(DIGEST, digests(seen.iter().copied()));
        compute(seen.len() > 512, || self.append(Lane::Receipts, rows, std::iter::repeat_n(0, seen.len())))
    }
}
