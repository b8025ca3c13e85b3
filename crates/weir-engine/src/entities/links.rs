//! Keeps going what joins each stream to entities.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio_util::task::AbortOnDropHandle;
use weir_context::Store;
use weir_contract::Object;
use weir_core::{Result, StreamId};
use weir_link::{Bound, Copier, Downstream, Follower, Gates, Reached, Reflector, Registrar};
use weir_pipeline::FLAGS;
use weir_stream::consumer::{Consumer, Status, drive};
use weir_stream::{Definition, Stream};

use super::{CHANGES, Entities};
use crate::Session;
use crate::monitors::MonitorHost;

/// A request waits this long for entities to show the records that were acknowledged before it.
const MOST_WAIT: Duration = Duration::from_secs(1);
/// It does not wait for a longer backlog than this.
const MOST_AWAITED: u64 = 10_000;
/// A record waits this long for master data, of any size, that was acknowledged before it and is its context.
const MOST_WAIT_FOR_MASTER_DATA: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Links {
    pub gates: Arc<Gates>,
    copiers: Mutex<Vec<Arc<Copier>>>,
    running: RwLock<BTreeMap<StreamId, Running>>,
}

struct Running {
    definition: Arc<Definition>,
    /// `None` if its quality is not shown on entities.
    downstream: Option<Downstream>,
    bound: Option<Arc<Bound>>,
    reached: Vec<Reached>,
    tasks: Vec<(AbortOnDropHandle<()>, Arc<Mutex<Status>>)>,
}

fn is_near(reached: &Reached) -> bool {
    (1..=MOST_AWAITED).contains(&reached.lag())
}

async fn wait_for(behind: Vec<Reached>, at_most: Duration) {
    if !behind.is_empty() {
        let _ = tokio::time::timeout(at_most, futures::future::join_all(behind.iter().map(Reached::end))).await;
    }
}

impl Links {
    pub async fn catch_up(&self) {
        let behind =
            self.running.read().values().flat_map(|it| &it.reached).filter(|it| is_near(it)).cloned().collect();
        wait_for(behind, MOST_WAIT).await
    }

    /// Waits for the bound streams that the object's context comes from.
    pub async fn catch_up_for(&self, object: &Object) {
        let (mut masters, mut others) = (Vec::new(), Vec::new());
        for bound in
            self.running.read().values().filter_map(|it| it.bound.as_ref()).filter(|it| it.gives_context_to(object))
        {
            match bound.is_master_data() {
                true => masters.push(bound.reached.clone()),
                false => others.extend(is_near(&bound.reached).then(|| bound.reached.clone())),
            }
        }
        wait_for(masters, MOST_WAIT_FOR_MASTER_DATA).await;
        wait_for(others, MOST_WAIT).await
    }

    pub fn status(&self, stream: StreamId) -> Status {
        let running = self.running.read();
        let Some(Running { reached, tasks, .. }) = running.get(&stream) else { return Status::default() };
        let error = tasks.iter().find_map(|(_, status)| status.lock().error.clone());
        Status { has_stepped: true, lag: reached.iter().map(Reached::lag).max().unwrap_or(0), error }
    }

    async fn stop_where(&self, is_stopped: impl Fn(&Running) -> bool) -> Vec<Running> {
        let mut stopped: Vec<_> = self.running.write().extract_if(.., |_, it| is_stopped(it)).map(|it| it.1).collect();
        let tasks = stopped.iter_mut().flat_map(|it| it.tasks.drain(..)).map(|(task, _)| task);
        futures::future::join_all(tasks.inspect(AbortOnDropHandle::abort)).await;
        stopped
    }

    pub(super) async fn stop(&self) {
        self.stop_where(|_| true).await;
        self.gates.set(Vec::new());
        self.copiers.lock().clear();
    }
}

impl Entities {
    /// Streams that copy the same context share one.
    pub fn copier(&self, object: &Object) -> Option<Arc<Copier>> {
        object.settings.context.as_ref()?;
        let mut copiers = self.links.copiers.lock();
        if let Some(copier) = copiers.iter().find(|copier| copier.serves(object)) {
            return Some(copier.clone());
        }
        let store = self.broker.read().as_ref().map(|broker| broker.store.clone());
        let (is_lasting, copier) = (store.is_some(), Arc::new(Copier::new(object, store)?));
        copiers.extend(is_lasting.then(|| copier.clone()));
        Some(copier)
    }
}

impl Session {
    /// The stream itself, and all that follows from it.
    fn downstream_of(&self, stream: &str) -> Downstream {
        let (mut streams, mut pipelines) = (BTreeSet::from([stream.to_owned()]), BTreeSet::new());
        for planned in self.tenant.pipelines.planned.read().iter() {
            let inputs = planned.outline.inputs.iter().map(|it| it.stream.strip_prefix(FLAGS).unwrap_or(&it.stream));
            if inputs.chain([planned.spec.stream()]).any(|input| streams.contains(input)) {
                streams.insert(planned.spec.stream().to_owned());
                pipelines.insert(planned.spec.name.clone());
            }
        }
        Downstream { streams, pipelines }
    }

    /// A pipeline may read what is shown of quality, so that of its output is not shown: it could feed itself.
    fn reflected(&self, stream: &Stream) -> Option<Downstream> {
        let definition = stream.definition();
        let object = &definition.gate.object;
        let is_pushed = self.tenant.pipelines.refuse_if_written(stream).is_ok();
        (is_pushed && object.series_link().is_some() && !object.settings.watch.is_off)
            .then(|| self.downstream_of(&object.name))
    }

    /// Under the lock on declaring, once the monitors run.
    pub(crate) async fn start_links(&self) -> Result<()> {
        let (links, mut streams) = (&self.tenant.entities.links, self.tenant.streams());
        streams.retain(|(_, stream)| stream.definition().gate.object.links().next().is_some());
        links.copiers.lock().retain(|it| streams.iter().any(|(_, stream)| it.serves(&stream.definition().gate.object)));
        if streams.is_empty() && links.running.read().is_empty() {
            return Ok(());
        }
        // The store's first write would otherwise wait for the lock that is held here.
        self.make_system_stream(CHANGES).await?;
        let store = self.entities().await?;
        let wanted: Vec<_> = streams.iter().map(|(_, it)| (it, it.definition(), self.reflected(it))).collect();
        let is_same = |it: &Running| {
            wanted
                .iter()
                .any(|(_, definition, shown)| Arc::ptr_eq(definition, &it.definition) && *shown == it.downstream)
        };
        let stopped = links.stop_where(|it| !is_same(it)).await;
        // What those that were stopped had on its way to disk must be there before others read their marks.
        let mut outcome = store.write(&self.name, |_| Ok(())).await;
        for Running { definition: old, .. } in stopped.iter().filter(|it| it.downstream.is_some()) {
            let shown = wanted.iter().filter(|(.., shown)| shown.is_some()).map(|(_, new, _)| &new.gate.object);
            let place = |it: &Object| (it.name.clone(), it.series_link().cloned(), it.series_columns().len());
            if !shown.map(place).any(|new| new == place(&old.gate.object)) {
                outcome = outcome.and(Reflector::withdraw(&store, &old.gate.object).await);
            }
        }
        for (stream, definition, downstream) in wanted {
            if !links.running.read().contains_key(&definition.id) {
                let running = self.start_link(stream, &store, downstream)?;
                links.running.write().insert(definition.id, running);
            }
        }
        links.gates.set(links.running.read().values().filter_map(|it| it.bound.clone()).collect());
        outcome
    }

    fn start_link(&self, stream: &Arc<Stream>, store: &Arc<Store>, downstream: Option<Downstream>) -> Result<Running> {
        let (definition, host) = (stream.definition(), Arc::new(MonitorHost(self.clone())));
        let (follower, registrar) = (Follower::of(stream, store, host.clone()), Registrar::of(stream, store));
        let bound = follower.as_ref().map(Follower::bound);
        let reached = follower.iter().map(Follower::reached).chain(registrar.iter().map(Registrar::reached)).collect();
        let reflector = downstream
            .clone()
            .zip(self.tenant.monitors.observed(definition.id))
            .and_then(|(shown, observed)| Reflector::of(stream, store, host, observed, shown));
        let consumers: [Option<Box<dyn Consumer>>; 3] = [
            follower.map(|it| Box::new(it) as _),
            registrar.map(|it| Box::new(it) as _),
            reflector.map(|it| Box::new(it) as _),
        ];
        let mut tasks = Vec::new();
        // In a project's tests too, where pipelines wait to be run, but entities must show what was given.
        for consumer in consumers.into_iter().flatten() {
            let (name, status) =
                (format!("{}/{} (entities)", self.tenant.name, definition.gate.object.name), Arc::default());
            tasks.push((self.engine.pipeline_runner()?.spawn(drive(name, consumer, Arc::clone(&status)))?, status));
        }
        Ok(Running { definition, downstream, bound, reached, tasks })
    }
}
