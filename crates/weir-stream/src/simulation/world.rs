//! Streams on a simulated disk, held to the model.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use weir_core::{Context, Error, ErrorKind, Result};
use weir_sql::SqlEngine;
use weir_store::log::LogOptions;

use super::disk::SimulatedDisk;
use super::model::{Contents, Kind, Model, Request, maximum};
use super::platter::Image;
use super::workload::Action;
use crate::{Replay, Retract, Stream, StreamOptions, Streams};

/// What the streams' clients know.
#[derive(Debug, Clone)]
pub struct Expected {
    /// Of each contract. As with the catalog, a new one is durable before its stream hears of it.
    pub versions: [i64; 3],
    /// For each stream, one model; or two, after a request that got no clear answer.
    pub models: [Vec<Model>; 3],
}

impl Expected {
    pub fn nothing() -> Self {
        Self { versions: [0; 3], models: Kind::ALL.map(|_| vec![Model::default()]) }
    }
}

pub struct World {
    pub expected: Expected,
    pub streams: Streams,
    sql: SqlEngine,
}

impl World {
    pub async fn open(disk: &SimulatedDisk, expected: &Expected) -> Result<Self> {
        let log = LogOptions { segment_bytes: 12 << 10, reserve_bytes: 0 };
        let options = StreamOptions { keep_old_files: Duration::ZERO, log, ..StreamOptions::default() };
        let definitions = Kind::ALL.iter().map(|kind| kind.definition(expected.versions[*kind as usize]));
        let definitions = definitions.collect::<Result<_>>()?;
        let streams = Streams::open(Arc::new(disk.clone()), disk.root(), options, definitions).await?;
        let sql = SqlEngine::new(64 << 20)?;
        streams.serve_files_to(&sql)?;
        Ok(Self { expected: expected.clone(), streams, sql })
    }

    /// Starts on what a loss of power left, and checks it. `published` names the Delta tables to check too.
    pub async fn check_image(image: &Image, expected: &Expected, published: &[Kind]) -> Result<()> {
        let disk = SimulatedDisk::holding(image, 0).context("laying out an image")?;
        let mut world = Self::open(&disk, expected).await?;
        world.check().await?;
        for kind in published {
            world.check_delta(*kind).await?;
        }
        Ok(())
    }

    pub fn stream(&self, kind: Kind) -> Arc<Stream> {
        self.streams.get(kind.id()).expect("the simulation deletes no stream")
    }

    /// Whether only a new start can help: the log has failed, or a contract change could be neither made nor undone.
    pub fn has_failed(&self) -> bool {
        let is_shut = |stream: &Arc<Stream>| stream.writer.try_lock().is_ok_and(|writer| writer.indexes.is_empty());
        futures::FutureExt::now_or_never(self.streams.failure()).is_some() || self.streams.all().iter().any(is_shut)
    }

    pub async fn act(&mut self, action: &Action) -> Result<()> {
        match *action {
            Action::Push(ref requests) => {
                let outcomes = join_all(requests.iter().map(|request| self.push(request))).await;
                let record = |(request, outcome): (&Request, _)| {
                    self.record(request.kind, outcome, |model, maximum| model.push(request, maximum))
                };
                requests.iter().zip(outcomes).map(record).collect::<Vec<_>>().into_iter().collect()
            }
            Action::Replay(kind) => {
                let stream = self.stream(kind);
                let outcome =
                    stream.replay(&Replay::default(), "test", &stream.definition(), &[], &self.sql, None).await;
                self.record(kind, outcome.map(drop), Model::replay)
            }
            Action::Retract(kind, id) => {
                let retract = Retract { condition: format!("id = {id}"), reason: Some("wrong".into()), dry_run: false };
                let outcome = self.stream(kind).retract(&retract, "test", &self.sql).await;
                self.record(kind, outcome.map(drop), |model, _| model.retract(id))
            }
            Action::Flush => self.streams.flush(true).await,
            Action::Tidy(kind) => self.stream(kind).tidy(true).await,
            Action::Change(kind) => {
                self.expected.versions[kind as usize] += 1;
                self.streams.define(kind.definition(self.expected.versions[kind as usize])?).await.map(drop)
            }
        }
    }

    async fn push(&self, request: &Request) -> Result<()> {
        let stream = self.stream(request.kind);
        stream.push(&request.push(), "test", &stream.definition(), &[]).await.map(drop)
    }

    /// An acknowledged change is certain, one refused for a full disk did not happen, and any other is in doubt.
    fn record(&mut self, kind: Kind, outcome: Result<()>, change: impl FnOnce(&mut Model, i64)) -> Result<()> {
        let version = self.stream(kind).definition().contract.version.parse().context("reading a version")?;
        let models = &mut self.expected.models[kind as usize];
        let mut changed = models[0].clone();
        change(&mut changed, maximum(version));
        match &outcome {
            Ok(()) => *models = vec![changed],
            Err(error) if error.kind == ErrorKind::DiskFull => {}
            Err(_) => models.push(changed),
        }
        outcome
    }

    /// Each stream must be just as one of its models, which from now on is the only one.
    pub async fn check(&mut self) -> Result<()> {
        for kind in Kind::ALL {
            let found = Contents::of(&self.stream(kind).snapshot()).await?;
            let models = &mut self.expected.models[kind as usize];
            let Some(model) = models.iter().find(|model| model.contents == found) else {
                let expected: Vec<_> = models.iter().map(|model| &model.contents).collect();
                return Err(damaged(format!("{kind:?} holds\n{found:?}\nand not one of\n{expected:?}")));
            };
            *models = vec![model.clone()];
        }
        Ok(())
    }

    /// The Delta table must be readable as it is, and then catch up with the stream.
    pub async fn check_delta(&self, kind: Kind) -> Result<()> {
        let stream = self.stream(kind);
        let stored = stream.table.list().await?;
        if let Some(lost) = stream.table.published_files().await?.iter().find(|name| !stored.contains(name)) {
            return Err(damaged(format!("the Delta table of {kind:?} names {lost}, which is gone")));
        }
        stream.flush().await?;
        stream.tidy(true).await?;
        let (snapshot, published) = (stream.snapshot(), stream.table.published_files().await?);
        let live = snapshot.manifest.live_files();
        let rows: u64 = live.iter().map(|file| file.rows).sum();
        let is_current = published == live.iter().map(|file| file.name.clone()).collect();
        if !is_current || rows != self.expected.models[kind as usize][0].contents.rows.len() as u64 {
            return Err(damaged(format!("the Delta table of {kind:?} has {published:?}, and not {live:?}")));
        }
        Ok(())
    }
}

fn damaged(message: String) -> Error {
    Error::new(ErrorKind::Damaged, message)
}
