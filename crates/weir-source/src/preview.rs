//! Shows what a source would make of live messages, and stores nothing.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use utoipa::ToSchema;
use weir_core::{Result, text};
use weir_sink::Vault;
use weir_stream::{Item, Verdict};

use crate::{Host, Inlet, Opened};

/// Of one message, which may be a whole file.
const MOST_RECORDS: usize = 20;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    pub stream: String,
    pub origin: String,
    pub messages: Vec<Previewed>,
    /// What went wrong once the source had connected.
    pub warning: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Previewed {
    pub topic: Option<String>,
    /// Its start.
    pub payload: Option<String>,
    /// The first twenty.
    pub records: Vec<Verdict>,
    pub more_records: usize,
    pub flags: Vec<String>,
}

pub(crate) struct Viewer {
    wanted: usize,
    seen: watch::Sender<Vec<Previewed>>,
    pub ended: tokio::sync::Notify,
}

impl Viewer {
    pub fn room(&self) -> usize {
        self.wanted.saturating_sub(self.seen.borrow().len())
    }

    pub fn see(&self, items: &[Item], verdicts: &[(usize, Verdict)], vault: &Vault) {
        let previewed = |(number, item): (usize, &Item)| {
            let (message, payload) = (&item.message, item.payload());
            let mut own = verdicts.iter().filter(|(item, _)| *item == number).map(|(_, verdict)| verdict);
            let flags = message.iter().flat_map(|it| &it.flags);
            Previewed {
                topic: message.as_ref().map(|it| it.topic.clone()).filter(|topic| !topic.is_empty()),
                payload: payload.map(|it| text::clipped(&vault.redact(&String::from_utf8_lossy(it)))),
                records: own.by_ref().take(MOST_RECORDS).cloned().collect(),
                more_records: own.count(),
                flags: flags.map(|it| format!("{} is {}: {}", it.property, it.grade, it.reason)).collect(),
            }
        };
        self.seen.send_modify(|seen| seen.extend(items.iter().enumerate().map(previewed)));
    }
}

impl Opened {
    /// Ends with `count` messages, or after `wait`. Gives the inlet to `also`, which may feed it too.
    pub async fn preview<T>(
        self: &Arc<Self>,
        host: Arc<dyn Host>,
        (count, wait): (usize, Duration),
        also: impl FnOnce(&Inlet) -> T,
    ) -> Result<Preview> {
        let (seen, mut so_far) = watch::channel(Vec::new());
        let viewer = Arc::new(Viewer { wanted: count, seen, ended: Default::default() });
        let inlet = Inlet { viewer: Some(viewer.clone()), ..self.inlet(host) };
        let _feeding = also(&inlet);
        let failure = tokio::select! {
            error = inlet.attempt() => Some(error),
            () = viewer.ended.notified() => None,
            _ = tokio::time::timeout(wait, so_far.wait_for(|seen| seen.len() >= count)) => None,
        };
        let messages = so_far.borrow().clone();
        match failure {
            Some(error) if messages.is_empty() => Err(error),
            failure => {
                let warning = failure.or(self.status.lock().error.clone()).map(|error| error.message);
                Ok(Preview { stream: self.connector.stream.clone(), origin: self.origin.clone(), messages, warning })
            }
        }
    }
}
