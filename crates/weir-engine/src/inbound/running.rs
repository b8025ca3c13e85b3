//! Keeps each source running.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use tokio_util::task::AbortOnDropHandle;
use weir_core::Result;
use weir_sink::Permit;
use weir_source::{Connector, Inlet, Opened, Status};

use crate::outbound::pause_name;
use crate::{Role, Session};

#[derive(Default)]
pub(crate) struct Inbound {
    pub(super) tasks: RwLock<BTreeMap<String, Task>>,
    /// Previews that get a copy of what reaches the listener.
    pub(super) tests: Mutex<Vec<Weak<Inlet>>>,
}

pub(super) struct Task {
    /// It starts again when one of these changes.
    declared: (Arc<Connector>, Permit),
    /// The error is that of a missing grant.
    pub opened: Result<Arc<Opened>>,
    pub status: Arc<Mutex<Status>>,
    /// `None` while it is paused.
    pub running: Option<AbortOnDropHandle<()>>,
}

impl Inbound {
    /// Returns once they have stopped.
    async fn stop_where(&self, is_stopped: impl Fn(&String, &Task) -> bool) {
        let handles: Vec<_> = {
            let mut tasks = self.tasks.write();
            tasks
                .iter_mut()
                .filter(|(name, task)| is_stopped(name, task))
                .filter_map(|it| it.1.running.take())
                .collect()
        };
        futures::future::join_all(handles.into_iter().inspect(AbortOnDropHandle::abort)).await;
    }

    pub async fn stop(&self) {
        self.stop_where(|_, _| true).await;
    }

    pub fn opened(&self, name: &str) -> Option<Arc<Opened>> {
        self.tasks.read().get(name)?.opened.clone().ok()
    }
}

impl Session {
    /// In whose name a source writes.
    pub(super) fn session_of(&self, source: &str) -> Result<Self> {
        self.engine.session_as(Role::Admin, &format!("source:{source}"), Some(&self.tenant.name))
    }

    /// Under the lock on declaring.
    pub(crate) async fn start_sources(&self) -> Result<()> {
        if !self.engine.options.runs_pipelines {
            return Ok(());
        }
        let (wanted, inbound) = (self.sources_in(&self.tenant.declared.read())?, &self.tenant.inbound);
        let is_paused = |name: &str| self.tenant.pipelines.paused.lock().contains(&pause_name(name));
        inbound.stop_where(|name, task| wanted.get(name) != Some(&task.declared) || is_paused(name)).await;

        let mut tasks = inbound.tasks.write();
        tasks.retain(|name, _| wanted.contains_key(name));
        for (name, declared) in wanted {
            if tasks.get(&name).is_some_and(|task| task.running.is_some()) {
                continue;
            }
            let counts = tasks.get(&name).map(|task| task.status.lock().clone()).unwrap_or_default();
            let status = Arc::new(Mutex::new(Status { is_connected: false, is_failing: false, error: None, ..counts }));
            let (opened, host) =
                (Opened::new(declared.0.clone(), &declared.1, status.clone()), self.session_of(&name)?);
            let work = opened.clone().ok().filter(|_| !is_paused(&name)).map(|opened| opened.run(Arc::new(host)));
            let running = work.map(|work| AbortOnDropHandle::new(tokio::spawn(work)));
            tasks.insert(name, Task { declared, opened, status, running });
        }
        Ok(())
    }
}
