//! Takes a stream's changes, or the notices in `system.alerts`, to one connector: in order, and at least once.
//!
//! Where a parcel starts and ends is committed before it is sent. So after a crash the same changes go out again
//! under the same id.

mod attempts;
mod route;

use std::time::Duration;

use async_trait::async_trait;

use weir_core::{Error, Result};
use weir_stream::consumer::{Consumer, Wait};

pub use self::attempts::{Attempts, Delivery, State, Stretch};
use self::route::Progress;
pub use self::route::{DELIVERIES_CONTRACT, Route, Tally};
use crate::alert::Episode;
use crate::follower::{Changes, Follower};
use crate::grants::Vault;
use crate::outlet::{Appetite, Batch, Content, Failure, Outlet, Parcel, promptly};
use crate::records;

const MOST_PARCELS_AHEAD: usize = 64;
const NOTICES: Appetite = Appetite { most_changes: 1, pace: Duration::ZERO };

pub struct Courier {
    route: Route,
    follower: Follower,
    outlet: Option<(Box<dyn Outlet>, Vault)>,
    /// The changes last read, which the next parcels are cut from.
    in_hand: Option<Changes>,
    attempts: Attempts,
}

impl Courier {
    pub fn new(route: Route) -> Self {
        let follower = Follower::new(&route.source);
        Self { route, follower, outlet: None, in_hand: None, attempts: Attempts::default() }
    }

    /// Reads on, and promises parcels for what is to be sent. False if there is nothing new.
    async fn plan(&mut self, progress: &mut Progress, batch: usize) -> Result<bool> {
        let most = batch.max((batch * MOST_PARCELS_AHEAD).min(4096));
        let changes = self.follower.read(&progress.cursor, None, most).await?;
        if changes.to == progress.cursor {
            return Ok(false);
        }
        progress.promised.extend(cut(&changes, &self.wanted(&changes, progress)?, batch));
        progress.cursor = changes.to.clone();
        let lost = changes.from.distance_to(&changes.to) - changes.len() as u64;
        // What had expired before the route began was never its to deliver.
        let expired = (lost > changes.from.distance_to(&progress.live_from))
            .then(|| self.route.expired(progress, &changes, lost));
        self.route.commit(progress, expired).await?;
        self.in_hand = Some(changes);
        Ok(true)
    }

    fn wanted(&self, changes: &Changes, progress: &Progress) -> Result<Vec<bool>> {
        let connector = &self.route.connector;
        if self.route.pipeline.is_none() {
            return Ok(records::parse::<Episode>(changes)?
                .iter()
                .map(|episode| episode.is_for(&connector.name))
                .collect());
        }
        let kinds = changes.ops().into_iter().zip(changes.are_backfill(&progress.live_from));
        let takes_backfill = connector.takes_backfill();
        Ok(kinds.map(|(op, is_backfill)| op != "stale" && (takes_backfill || !is_backfill)).collect())
    }

    fn pack(&self, changes: Changes, progress: &Progress) -> Result<Option<Parcel>> {
        Ok(match &self.route.pipeline {
            None => records::parse::<Episode>(&changes)?.pop().map(|episode| Parcel {
                id: episode.notice_id(&episode.state),
                pipeline: episode.pipeline.clone(),
                content: Content::Notice(episode),
            }),
            Some(pipeline) => (changes.len() > 0).then(|| Parcel {
                id: progress.id_of(&changes),
                pipeline: pipeline.clone(),
                content: Content::Batch(Batch {
                    are_backfill: changes.are_backfill(&progress.live_from),
                    route_id: progress.id.clone(),
                    registry: self.route.registry.clone(),
                    changes,
                }),
            }),
        })
    }

    /// Settles the first promised parcel, or fails with why it must be tried again.
    async fn deliver(&mut self, progress: &mut Progress, Stretch { from, to }: Stretch) -> Result<()> {
        let changes = match self.in_hand.as_ref().and_then(|held| held.between(&from, &to)) {
            Some(changes) => changes,
            None => self.in_hand.insert(self.follower.read(&from, Some(&to), usize::MAX).await?).clone(),
        };
        let wanted = self.wanted(&changes, progress)?;
        let count = wanted.iter().filter(|is_wanted| **is_wanted).count();
        let Some(parcel) = self.pack(changes.keep(wanted.iter().copied())?, progress)? else {
            progress.promised.pop_front();
            let expired = self.route.expired(progress, &changes, from.distance_to(&to));
            return self.route.commit(progress, Some(expired)).await;
        };

        let mut delivery = Delivery {
            id: parcel.id.clone(),
            pipeline: Some(parcel.pipeline.clone()),

            ..self.route.delivery(progress, &changes, count as u64)
        };
        let outcome = self.send(&parcel).await;
        let is_news = self.attempts.note(&outcome, &mut delivery);
        match outcome {
            Err(Failure { error, is_refusal: false, .. }) => {
                self.follower.rest();
                if is_news {
                    self.route.commit(progress, Some(delivery)).await?;
                }
                return Err(error);
            }
            Ok(warning) => {
                progress.promised.pop_front();
                (delivery.error, progress.delivered) = (warning, progress.delivered + count as u64);
                progress.last_delivered_at = Some(delivery.at.clone());
            }
            // Halved until only the changes at fault are left.
            Err(_) if count > 1 => {
                progress.promised.pop_front();
                cut(&changes, &wanted, count.div_ceil(2))
                    .into_iter()
                    .rev()
                    .for_each(|half| progress.promised.push_front(half));
                delivery.state = State::Split;
            }
            Err(Failure { error, .. }) => {
                progress.promised.pop_front();
                delivery.body = Some(parcel.json()?);
                (progress.refused, progress.last_refusal) = (progress.refused + 1, Some(error.message));
            }
        }

        self.route.commit(progress, Some(delivery)).await
    }

    async fn send(&mut self, parcel: &Parcel) -> Result<Option<String>, Failure> {
        let timeout = self.route.connector.timeout;
        let (outlet, vault) = self.outlet()?;
        let outcome = promptly(timeout, outlet.send(parcel)).await;
        let shown = |text: &str| weir_core::text::printable(&vault.redact(text));
        outcome.map(|warning| warning.as_deref().map(shown)).map_err(|failure| Failure {
            error: Error { message: shown(&failure.error.message), ..failure.error },
            ..failure
        })
    }

    fn outlet(&mut self) -> Result<&mut (Box<dyn Outlet>, Vault)> {
        let outlet = self.outlet.take().map_or_else(|| self.route.connector.open(&self.route.permit), Ok)?;
        Ok(self.outlet.insert(outlet))
    }
}

/// Stretches that each have `size` wanted changes, but for the last.
fn cut(changes: &Changes, wanted: &[bool], size: usize) -> Vec<Stretch> {
    let (mut stretches, mut cursor, mut seen) = (Vec::<Stretch>::new(), changes.from.clone(), 0_usize);
    for (position, is_wanted) in changes.positions.iter().zip(wanted) {
        if *is_wanted && seen.is_multiple_of(size) {
            stretches.push(Stretch { from: cursor.clone(), to: cursor.clone() });
        }
        cursor.pass(*position);
        if let Some(stretch) = stretches.last_mut().filter(|_| *is_wanted) {
            stretch.to.clone_from(&cursor);
            seen += 1;
        }
    }
    stretches
}

#[async_trait]
impl Consumer for Courier {
    async fn step(&mut self) -> Result<Wait> {
        self.attempts.wait().await;
        let mut progress = self.route.begin().await?;
        let appetite = self.outlet()?.0.appetite();
        let appetite = if self.route.pipeline.is_some() { appetite } else { NOTICES };
        if progress.promised.is_empty() && !self.plan(&mut progress, appetite.most_changes).await? {
            return Ok(Wait::past(&self.route.source, &progress.cursor));
        }
        if let Some(stretch) = progress.promised.front().cloned() {
            self.deliver(&mut progress, stretch).await?;
            if progress.promised.is_empty() {
                self.in_hand = None;
                if self.lag() < appetite.most_changes as u64 {
                    self.attempts.hold_for(appetite.pace);
                    return Ok(Wait::past(&self.route.source, &progress.cursor));
                }
            }
        }
        Ok(Wait::not_at_all())
    }

    fn lag(&self) -> u64 {
        self.route.tally().lag
    }
}
