//! Pipelines read `entities."Pump"` from a mirror: an upsert stream with a row for each pump, so that it joins as any
//! master data does. Only the columns that a pipeline reads are filled, so other attributes can change at no cost.

mod following;
mod planning;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use weir_core::Result;
use weir_pipeline::ENTITIES;
use weir_stream::Stream;
use weir_stream::consumer::{Consumer, Status, drive};

use self::following::Mirror;
use super::CHANGES;
use crate::Session;

/// By the name of the stream.
#[derive(Default)]
pub(crate) struct Mirrors(Mutex<BTreeMap<String, Running>>);

struct Running {
    /// Its contract, and the columns that are read.
    signature: (String, BTreeSet<String>),
    /// In the journal.
    reached: Arc<AtomicU64>,
    status: Arc<Mutex<Status>>,
    task: AbortOnDropHandle<()>,
}

impl Mirrors {
    async fn stop_where(&self, is_stopped: impl Fn(&String, &Running) -> bool) {
        let stopped: Vec<_> = self.0.lock().extract_if(.., |name, it| is_stopped(name, it)).collect();
        let tasks = stopped.into_iter().map(|(_, it)| it.task).inspect(AbortOnDropHandle::abort);
        futures::future::join_all(tasks).await;
    }

    pub async fn stop(&self) {
        self.stop_where(|_, _| true).await;
    }
}

impl Session {
    /// By name.
    pub(crate) fn mirror_streams(&self) -> Vec<(String, Arc<Stream>)> {
        let named = |stream: Arc<Stream>| (stream.definition().gate.object.name.clone(), stream);
        self.tenant.with_system_streams().into_iter().map(named).filter(|it| it.0.starts_with(ENTITIES)).collect()
    }

    /// With the changes to entities that it has yet to read.
    pub(crate) fn mirror_status(&self, stream: &str) -> Option<Status> {
        let (mirrors, end) = (self.tenant.entities.mirrors.0.lock(), self.open_broker()?.store.end());
        let Running { reached, status, .. } = mirrors.get(stream)?;
        Some(Status { lag: end.saturating_sub(reached.load(Ordering::Acquire)), ..status.lock().clone() })
    }

    /// Under the lock on declaring. Each is up to date on return, so a new pipeline's backfill sees every entity.
    pub(crate) async fn start_mirrors(&self) -> Result<()> {
        let (mut wanted, mirrors) = (BTreeMap::new(), &self.tenant.entities.mirrors);
        let pipelines = self.tenant.pipelines.planned.read().clone();
        for planned in pipelines {
            for compiled in planned.mirrors {
                let name = compiled.gates[0].object.name.clone();
                let read =
                    planned.outline.inputs.iter().filter(|it| it.stream == name).flat_map(|it| it.columns.clone());
                wanted.entry(name.clone()).or_insert((compiled, BTreeSet::new())).1.extend(read);
            }
        }
        let is_same = |name: &String, Running { signature, .. }: &Running| {
            wanted
                .get(name)
                .is_some_and(|(it, read)| (&it.contract.document.text, read) == (&signature.0, &signature.1))
        };
        mirrors.stop_where(|name, running| !is_same(name, running)).await;
        for (_, stream) in self.mirror_streams().into_iter().filter(|(name, _)| !wanted.contains_key(name)) {
            self.erase_stream(stream.definition().id).await?;
        }
        for (name, (compiled, read)) in wanted {
            if mirrors.0.lock().contains_key(&name) {
                continue;
            }
            let (changes, stream) = (self.make_system_stream(CHANGES).await?, self.make_built_in(&compiled).await?);
            let mut mirror = Mirror::new(self.clone(), self.entities().await?, changes, stream, &read);
            let reached = mirror.reached();
            // If this fails, as on a full disk, the next step tries again and says why.
            let _ = mirror.step().await;
            if self.engine.options.runs_pipelines {
                let (signature, status) = ((compiled.contract.document.text.clone(), read), Arc::default());
                let work = drive(format!("{}/{name}", self.tenant.name), Box::new(mirror), Arc::clone(&status));
                let task = self.engine.pipeline_runner()?.spawn(work)?;
                mirrors.0.lock().insert(name, Running { signature, reached, status, task });
            }
        }
        Ok(())
    }
}
