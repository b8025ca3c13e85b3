//! A pipeline as a consumer. Each step's rows go to the output in one commit with the cursors that they reach.

mod continuous;
mod finality;
mod refresh;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_core::{Error, Result, StreamId, clock};
use weir_quality::{Gate, Referenced};
use weir_sql::SqlEngine;
use weir_stream::consumer::{Clearance, Consumer, Wait};
use weir_stream::{Cursor, Snapshot, Stream};

use self::continuous::{Continuous, MOST_STEP_ROWS};
use self::target::Target;
use crate::{Known, Plan, Spec};

/// How often a scheduled pipeline looks at the clock, which may be set, and at those that it runs after.
const GLANCE: Duration = Duration::from_millis(500);
/// How often it asks again for an input that it may not read all of.
const ASK_AGAIN: Duration = Duration::from_millis(100);
const MARK: &str = "pipeline";

/// What a pipeline needs of its tenant.
#[async_trait]
pub trait Host: Send + Sync {
    fn sql(&self) -> &SqlEngine;

    fn streams(&self) -> BTreeMap<String, Arc<Stream>>;

    /// The stream that the pipeline of this name writes.
    fn output_of(&self, pipeline: &str) -> Option<Arc<Stream>>;

    fn clearance(&self, input: &Stream) -> Clearance;

    async fn referenced(&self, gate: &Gate) -> Result<Vec<Referenced>>;

    async fn record(&self, run: Run) -> Result<()>;
}

/// A computation of the whole answer, or a failure.
#[derive(Debug, Clone, Serialize)]
pub struct Run {
    pub pipeline: String,
    pub cause: Cause,
    pub started_at: i64,
    pub ended_at: i64,
    /// Rows that were new or revised.
    pub written: u64,
    pub deleted: u64,
    pub quarantined: u64,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The pipeline is new, or it or a contract has changed.
    #[default]
    Backfill,
    Schedule,
    After,
    Request,
    /// Records came. As the cause of a whole computation: they changed too much for one step.
    Records,
}

/// All that a pipeline must remember. It is committed with the rows that it stands for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Mark {
    /// Of all that decides the answer, but for the records.
    fingerprint: String,
    /// Why the whole answer was last computed, and whether all of it is written, which takes many commits.
    cause: Cause,
    is_finished: bool,
    cursors: Vec<String>,
    /// Windows that end by this event time are final.
    floor: Option<i64>,
    /// When the whole answer was last computed.
    ran_at: i64,
    /// A digest of the marks of those that it runs after, as they were then.
    upstream: String,
}

impl Mark {
    fn of(output: &Stream) -> Self {
        output.snapshot().mark(MARK).and_then(|mark| serde_json::from_str(mark).ok()).unwrap_or_default()
    }
}

/// How far a pipeline has come, for those who ask while it runs.
#[derive(Default)]
pub struct Progress(Mutex<Position>);

#[derive(Default)]
struct Position {
    cursors: Vec<(Arc<Stream>, Cursor)>,
    is_settled: bool,
    next_run: Option<i64>,
    held_by: Option<String>,
}

impl Progress {
    /// Changes to the inputs that the output does not reflect yet.
    pub fn lag(&self) -> u64 {
        self.0.lock().cursors.iter().map(|(stream, cursor)| cursor.distance_to(&stream.snapshot().end())).sum()
    }

    /// False until it has started, and while it computes its whole answer.
    pub fn is_settled(&self) -> bool {
        self.0.lock().is_settled
    }

    pub fn held_by(&self) -> Option<String> {
        self.0.lock().held_by.clone()
    }

    pub fn next_run(&self) -> Option<i64> {
        self.0.lock().next_run
    }
}

pub struct Running {
    context: Context,
    /// Taken for the time of a step, so one that fails or is dropped leaves nothing half done in memory.
    continuous: Option<Continuous>,
    /// Falls when a step gives too many rows, as one with many hopping windows does.
    step_rows: usize,
    is_requested: bool,
    /// Where each stream ended when it was started. A record that comes later is no backfill, and may page people.
    history: BTreeMap<StreamId, Cursor>,
    last_error: Option<String>,
}

#[derive(Clone)]
struct Context {
    spec: Arc<Spec>,
    host: Arc<dyn Host>,
    progress: Arc<Progress>,
}

/// A pipeline planned against the streams as they are.
struct Prepared {
    context: Context,
    plan: Plan,
    /// In the order of the tree's sources, if it has a tree.
    inputs: Vec<Arc<Stream>>,
    target: Target,
    fingerprint: String,
}

/// More work at once than there are cores would only take more memory.
fn one_for_each_core() -> tokio::sync::Semaphore {
    tokio::sync::Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from))
}

fn digest(text: &str) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(text.as_bytes()))
}

impl Context {
    fn known(&self) -> Known {
        self.host.streams().into_iter().map(|(name, stream)| (name, stream.snapshot())).collect()
    }

    fn stream(&self, name: &str) -> Result<Arc<Stream>> {
        self.host.streams().remove(name).ok_or_else(|| Error::invalid(format!("there is no stream `{name}`")))
    }

    fn mark(&self) -> Result<Mark> {
        self.stream(self.spec.stream()).map(|output| Mark::of(&output))
    }

    fn upstream(&self) -> String {
        let outputs = self.spec.after.iter().filter_map(|name| self.host.output_of(name)).map(|it| it.snapshot());
        let mark = |output: Snapshot| (output.end().to_string(), output.mark(MARK).map(str::to_owned));
        digest(&format!("{:?}", outputs.map(mark).collect::<Vec<_>>()))
    }

    fn upstream_marks(&self) -> Vec<Mark> {
        self.spec.after.iter().filter_map(|name| self.host.output_of(name)).map(|it| Mark::of(&it)).collect()
    }

    async fn prepare(&self) -> Result<Prepared> {
        let plan = Plan::new(&self.spec, &self.known(), self.host.sql()).await?;
        let named = plan.outline.inputs.iter().map(|input| input.stream.clone()).collect();
        let names = plan.tree.as_ref().map_or(named, |tree| tree.sources.clone());
        let inputs = names.iter().map(|name| self.stream(name)).collect::<Result<Vec<_>>>()?;
        let target = Target::new(self, self.stream(self.spec.stream())?, plan.tree.as_ref());
        let generations: Vec<_> = inputs.iter().map(|it| (it.definition().id, it.snapshot().generation())).collect();
        let contract = &target.stream.definition().contract.document.text;
        let fingerprint =
            digest(&format!("{:?} {generations:?} {} {contract}", self.spec.sql, self.spec.is_continuous()));
        Ok(Prepared { context: self.clone(), plan, inputs, target, fingerprint })
    }
}

impl Running {
    /// With `is_requested`, it starts by computing its whole answer, due or not.
    pub fn new(spec: Arc<Spec>, host: Arc<dyn Host>, is_requested: bool) -> Self {
        let history = host.streams().values().map(|it| (it.definition().id, it.snapshot().end())).collect();
        let context = Context { spec, host, progress: Arc::default() };
        Self { context, continuous: None, step_rows: MOST_STEP_ROWS, is_requested, history, last_error: None }
    }

    pub fn progress(&self) -> Arc<Progress> {
        self.context.progress.clone()
    }

    /// The progress of a pipeline that is not running, by its last commit.
    pub async fn stored_progress(&self) -> Result<()> {
        let (prepared, mark) = (self.context.prepare().await?, self.context.mark()?);
        prepared.report(&prepared.cursors_in(&mark).unwrap_or_default());
        Ok(())
    }

    /// Brings the output up to date, if it is not known to follow from the pipeline as it is.
    async fn start(&mut self) -> Result<(Prepared, Mark)> {
        let (prepared, mut mark) = (self.context.prepare().await?, self.context.mark()?);
        let is_changed = mark.fingerprint != prepared.fingerprint;
        let cause = is_changed.then_some(Cause::Backfill).or((!mark.is_finished).then_some(mark.cause));
        let history = std::mem::take(&mut self.history);
        if let Some(cause) = cause.or(self.is_requested.then_some(Cause::Request)) {
            let ends: Option<_> = prepared.inputs.iter().map(|it| history.get(&it.definition().id).cloned()).collect();
            let goes_on_from_there = self.context.spec.is_continuous() && !self.is_requested;
            mark = prepared.refresh(cause, ends.filter(|_| goes_on_from_there)).await?;
        }
        self.is_requested = false;
        Ok((prepared, mark))
    }

    async fn scheduled_step(&mut self) -> Result<Wait> {
        let upstream = self.context.upstream_marks();
        if upstream.iter().any(|mark| !mark.is_finished) {
            return Ok(Wait::at_most(GLANCE));
        }
        if !self.context.progress.is_settled() {
            self.start().await?;
        }
        // However many times have passed since the last run, they make one.
        let (mark, now) = (self.context.mark()?, clock::now_micros());
        let due = self.context.spec.schedule.as_ref().map(|it| it.next_after(mark.ran_at)).transpose()?;
        let follows_history = upstream.iter().any(|it| it.cause == Cause::Backfill && it.ran_at > mark.ran_at);
        let after = Some(if follows_history { Cause::Backfill } else { Cause::After });
        let after = after.filter(|_| mark.upstream != self.context.upstream());
        if let Some(cause) = due.filter(|due| *due <= now).map(|_| Cause::Schedule).or(after) {
            return self.context.prepare().await?.refresh(cause, None).await.map(|_| Wait::not_at_all());
        }
        *self.context.progress.0.lock() =
            Position { cursors: Vec::new(), is_settled: true, next_run: due, held_by: None };
        Ok(Wait::at_most(due.map_or(GLANCE, |due| GLANCE.min(Duration::from_micros((due - now) as u64)))))
    }

    async fn continuous_step(&mut self) -> Result<Wait> {
        let mut continuous = match self.continuous.take() {
            Some(continuous) => continuous,
            None => {
                let (prepared, mark) = self.start().await?;
                Continuous::resume(prepared, mark).await?
            }
        };
        let Some(wait) = continuous.step(&mut self.step_rows).await? else { return Ok(Wait::not_at_all()) };
        self.continuous = Some(continuous);
        Ok(wait)
    }
}

#[async_trait]
impl Consumer for Running {
    async fn step(&mut self) -> Result<Wait> {
        let (started_at, is_continuous) = (clock::now_micros(), self.context.spec.is_continuous());
        let outcome = if is_continuous { self.continuous_step().await } else { self.scheduled_step().await };
        let error = outcome.as_ref().err().map(Error::to_string);
        if error.is_some() && error != self.last_error {
            let unfinished = self.context.mark().ok().filter(|mark| !mark.is_finished).map(|mark| mark.cause);
            let cause = unfinished.unwrap_or(if is_continuous { Cause::Records } else { Cause::Schedule });
            let run = Run { error: error.clone(), ..Run::new(&self.context.spec, cause, started_at) };
            // The step's own error says more than any in recording it.
            let _ = self.context.host.record(run).await;
        }
        self.last_error = error;
        outcome
    }

    fn lag(&self) -> u64 {
        self.context.progress.lag()
    }
}

impl Run {
    fn new(spec: &Spec, cause: Cause, started_at: i64) -> Self {
        let (pipeline, ended_at) = (spec.name.clone(), clock::now_micros());
        Self { pipeline, cause, started_at, ended_at, written: 0, deleted: 0, quarantined: 0, error: None }
    }
}

impl Prepared {
    /// Waits until every input may be read, at least as far as its cursor if it has one.
    async fn cleared(&self, cursors: &[Cursor]) -> Vec<Snapshot> {
        loop {
            let clear = |(place, input): (usize, &Arc<Stream>)| match self.context.host.clearance(input) {
                Clearance::Free => Ok(input.snapshot()),
                Clearance::Through(it) if cursors.get(place).is_none_or(|at| it.end().distance_to(at) == 0) => Ok(*it),
                Clearance::Held(reason) => Err(Some(reason)),
                _ => Err(None),
            };
            let snapshots: Result<Vec<_>, _> = self.inputs.iter().enumerate().map(clear).collect();
            self.context.progress.0.lock().held_by = snapshots.as_ref().err().cloned().flatten();
            match snapshots {
                Ok(snapshots) => return snapshots,
                Err(_) => tokio::time::sleep(ASK_AGAIN).await,
            }
        }
    }

    fn cursors_in(&self, mark: &Mark) -> Result<Vec<Cursor>> {
        let cursor =
            |(cursor, input): (&String, &Arc<Stream>)| cursor.parse::<Cursor>()?.within(&input.snapshot().end());
        mark.cursors.iter().zip(&self.inputs).map(cursor).collect()
    }

    fn report(&self, cursors: &[Cursor]) {
        let cursors = self.inputs.iter().cloned().zip(cursors.iter().cloned()).collect();
        *self.context.progress.0.lock() = Position { cursors, is_settled: true, ..Position::default() };
    }
}
