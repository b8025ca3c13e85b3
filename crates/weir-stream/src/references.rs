//! The values that other streams' foreign keys may take, kept up to date as they are asked for.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use weir_core::{Context, Result};
use weir_quality::reference_hashes;
use weir_store::log::Lane;

use crate::{Cursor, Stream};

#[derive(Default)]
pub(crate) struct ReferenceCache(tokio::sync::Mutex<HashMap<Vec<String>, Known>>);

#[derive(Default)]
struct Known {
    hashes: Arc<HashSet<u128>>,
    read_to: Option<Cursor>,
    /// The generation, and how many rows had been ended. If either moves, values may have gone.
    basis: (u32, u64),
}

impl Stream {
    pub async fn referenced(&self, properties: &[String]) -> Result<Arc<HashSet<u128>>> {
        let mut cache = self.references.0.lock().await;
        let snapshot = self.snapshot();
        let basis = (snapshot.generation(), snapshot.dead(Lane::Records).len());
        let mut known = cache.remove(properties).filter(|known| known.basis == basis).unwrap_or_default();
        let schema = snapshot.shape.logical(Lane::Records);
        let columns = properties
            .iter()
            .map(|name| schema.index_of(name))
            .collect::<Result<Vec<_>, _>>()
            .context("following a foreign key")?;
        let mut batches = snapshot.read_alive(Lane::Records, known.read_to.as_ref());
        while let Some(batch) = batches.try_next().await? {
            Arc::make_mut(&mut known.hashes).extend(reference_hashes(&batch, &columns)?.into_iter().flatten());
        }
        let hashes = known.hashes.clone();
        cache.insert(properties.to_vec(), Known { read_to: Some(snapshot.end()), basis, ..known });
        Ok(hashes)
    }
}
