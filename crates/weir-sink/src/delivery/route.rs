//! What is kept of one connector's deliveries from one stream: a row for each parcel, and a mark.

use std::collections::VecDeque;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use weir_core::{Result, StreamId};
use weir_stream::{Cursor, Stream};

use super::attempts::{Delivery, State, Stretch};
use crate::follower::Changes;
use crate::records::{self, cursor_text};
use crate::{Connector, Permit};

/// Promises are part of the mark, which every commit repeats.
const MOST_RESENT: usize = 1000;

pub const DELIVERIES_CONTRACT: &str = include_str!("deliveries.odcs.yaml");

#[derive(Clone)]
pub struct Route {
    pub connector: Arc<Connector>,
    pub permit: Permit,
    /// The pipeline whose output `source` is. `None` if `source` is `system.alerts`.
    pub pipeline: Option<String>,
    pub source: Arc<Stream>,
    pub deliveries: Arc<Stream>,
    /// The tenant's own schema registry.
    pub registry: Arc<dyn weir_registry::Endpoint>,
}

/// In changes.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub lag: u64,
    pub delivered: u64,
    /// Set aside, and not yet sent again.
    pub refused: u64,
    pub last_refusal: Option<String>,
    pub last_delivered_at: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    pub id: String,
    stream: StreamId,
    /// The stream's end when the route began.
    #[serde(with = "cursor_text")]
    pub live_from: Cursor,
    /// Each change before this is settled or promised.
    #[serde(with = "cursor_text")]
    pub cursor: Cursor,
    pub promised: VecDeque<Stretch>,
    pub delivered: u64,
    pub refused: u64,
    pub last_refusal: Option<String>,
    pub last_delivered_at: Option<String>,
}

impl Progress {
    /// One route's ids sort in the stream's order.
    pub fn id_of(&self, Changes { from, to, .. }: &Changes) -> String {
        format!("{}-{:015}-{}", self.id, from.start().distance_to(from), from.distance_to(to))
    }
}

impl Route {
    fn mark(&self) -> String {
        serde_json::json!(["deliver", self.connector.name, self.pipeline, self.connector.destination()]).to_string()
    }

    fn progress(&self) -> Result<Option<Progress>> {
        let progress: Option<Progress> = records::marked(&self.deliveries.snapshot(), &self.mark())?;
        Ok(progress.filter(|progress| progress.stream == self.source.definition().id))
    }

    /// Fixes which changes are history, unless that is done. Those stored from now on are live.
    pub async fn open(&self) -> Result<()> {
        self.begin().await.map(drop)
    }

    pub(super) async fn begin(&self) -> Result<Progress> {
        if let Some(progress) = self.progress()? {
            return Ok(progress);
        }
        let end = self.source.snapshot().end();
        let progress = Progress {
            id: uuid::Uuid::new_v4().simple().to_string(),
            stream: self.source.definition().id,
            cursor: if self.pipeline.is_none() || self.connector.takes_backfill() { end.start() } else { end.clone() },
            live_from: end,
            promised: VecDeque::new(),
            delivered: 0,
            refused: 0,
            last_refusal: None,
            last_delivered_at: None,
        };
        self.commit(&progress, None).await.map(|()| progress)
    }

    /// For a sink that is taken out of its pipeline: if it comes back, what came between is history. An export goes on
    /// where it was, since its copy is still there.
    pub async fn close(&self) -> Result<()> {
        match self.pipeline.is_some() && self.connector.destination().is_none() {
            true => records::commit(&self.deliveries, &[(); 0], records::mark_of(&self.mark(), &())?).await,
            false => Ok(()),
        }
    }

    pub fn tally(&self) -> Tally {
        let end = self.source.snapshot().end();
        let Ok(Some(Progress { cursor, promised, delivered, refused, last_refusal, last_delivered_at, .. })) =
            self.progress()
        else {
            return Tally::default();
        };
        let lag = cursor.distance_to(&end) + promised.iter().map(|it| it.from.distance_to(&it.to)).sum::<u64>();
        Tally { lag, delivered, refused, last_refusal: last_refusal.filter(|_| refused > 0), last_delivered_at }
    }

    /// Promises the oldest refused parcels again, and says how many. The route's courier must not be running.
    pub async fn resend(&self) -> Result<u64> {
        let (mut progress, mut refused) = (self.begin().await?, IndexMap::new());
        records::replay(&self.deliveries, |delivery: Delivery, _| match delivery.state {
            _ if delivery.route != progress.id => {}
            State::Refused => drop(refused.insert(delivery.id, delivery.stretch)),
            _ => drop(refused.shift_remove(&delivery.id)),
        })
        .await?;
        let again: Vec<_> =
            refused.into_values().filter(|it| !progress.promised.contains(it)).take(MOST_RESENT).collect();
        progress.refused = progress.refused.saturating_sub(again.len() as u64);
        progress.promised.extend(again.iter().cloned());
        self.commit(&progress, None).await.map(|()| again.len() as u64)
    }

    pub(super) async fn commit(&self, progress: &Progress, delivery: Option<Delivery>) -> Result<()> {
        records::commit(&self.deliveries, delivery.as_slice(), records::mark_of(&self.mark(), progress)?).await
    }

    pub(super) fn delivery(&self, progress: &Progress, changes: &Changes, count: u64) -> Delivery {
        let stretch = Stretch { from: changes.from.clone(), to: changes.to.clone() };
        Delivery {
            pipeline: self.pipeline.clone(),
            id: progress.id_of(changes),
            ..Delivery::new(&self.connector.name, &progress.id, &changes.object().name, stretch, count)
        }
    }

    pub(super) fn expired(&self, progress: &Progress, changes: &Changes, count: u64) -> Delivery {
        let (delivery, error) =
            (self.delivery(progress, changes, count), "retention removed them before they were sent");
        Delivery {
            id: format!("{}-expired", delivery.id),
            state: State::Expired,
            error: Some(error.to_owned()),
            ..delivery
        }
    }
}
