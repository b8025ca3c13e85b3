//! The consumer that follows one stream.

mod judging;
mod pacing;
mod reading;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::task::block_in_place;
use weir_core::{Result, StreamId, clock};
use weir_sensor::{Hours, Memory, Plan, Sensors};
use weir_stream::consumer::{Clearance, Consumer, Wait};
use weir_stream::{Cursor, Definition, Snapshot, Stream};

use self::pacing::Pacing;
use crate::Host;
use crate::checkpoint::Progress;
use crate::incident::Symptom;
use crate::rules::is_table;

/// How often it looks at the clock.
const GLANCE: Duration = Duration::from_secs(1);
/// Records that come within this time are tested together.
const COALESCE: Duration = Duration::from_millis(200);
const SAVE_EVERY: Duration = Duration::from_secs(30);
/// Saving takes at most one part in this many of the time.
const SAVE_RARITY: u32 = 50;

/// What others may see of a monitor while it runs.
#[derive(Default)]
pub struct Observed {
    pub(crate) sensors: Mutex<Option<Sensors>>,
    glimpse: Mutex<Glimpse>,
}

#[derive(Default)]
struct Glimpse {
    plan: Option<Arc<Plan>>,
    clearance: Clearance,
    last_arrival: Option<i64>,
    /// How often a series has fallen silent, or has been heard again.
    silences: u64,
    tested_to: Option<Cursor>,
    /// The quarantine's end, if all windows were judged up to there.
    judged_at: Option<Cursor>,
}

impl Observed {
    pub(crate) fn plan(&self) -> Option<Arc<Plan>> {
        self.glimpse.lock().plan.clone()
    }

    /// For a stream with `hold`.
    pub fn clearance(&self) -> Clearance {
        self.glimpse.lock().clearance.clone()
    }

    pub fn last_arrival(&self) -> Option<i64> {
        self.glimpse.lock().last_arrival
    }

    /// A number that changes when a series falls silent or is heard again.
    pub fn silences(&self) -> u64 {
        self.glimpse.lock().silences
    }

    /// The changes that are yet to be tested, and whether the windows and incidents show all of the others.
    pub fn lag(&self, snapshot: &Snapshot) -> (u64, bool) {
        let (glimpse, end) = (self.glimpse.lock(), snapshot.end());
        let lag = glimpse.tested_to.as_ref().unwrap_or(&end.start()).distance_to(&end);
        (lag, lag == 0 && glimpse.judged_at == Some(snapshot.quarantine_end()))
    }
}

pub struct Monitor {
    host: Arc<dyn Host>,
    stream: Arc<Stream>,
    observed: Arc<Observed>,
    checkpoint: PathBuf,
    started_at: i64,
    /// Taken for the time of a step, so one that fails or is dropped leaves nothing half done.
    state: Option<State>,
}

/// The master data that the sensors have.
#[derive(PartialEq)]
enum Master {
    /// By its stream and its end.
    Stream(StreamId, Cursor),
    /// By their version, and when they may be read again.
    Entities(u64, Instant),
}

struct State {
    definition: Arc<Definition>,
    progress: Progress,
    hours: Hours,
    master: Option<Master>,
    /// What the tests take from it.
    looked_up: BTreeSet<String>,
    /// Until it has come to this place, the desk may have heard its symptoms before.
    retold_to: Option<Cursor>,
    /// The same for its windows, until all of them have been judged once.
    is_rejudging: bool,
    symptoms: Vec<Symptom>,
    away: Range<i64>,
    listened_at: i64,
    pacing: Pacing,
    /// The event time from which accuracy could be judged.
    judged_from: Option<i64>,
    has_periods: bool,
    /// When it is next saved, if anything has changed.
    save_at: (Instant, bool),
}

impl Monitor {
    pub fn new(host: Arc<dyn Host>, stream: Arc<Stream>, observed: Arc<Observed>, checkpoint: PathBuf) -> Self {
        Self { host, stream, observed, checkpoint, started_at: clock::now_micros(), state: None }
    }

    async fn recall(&self, snapshot: &Snapshot) -> Result<State> {
        let (definition, host) = (snapshot.definition.clone(), &*self.host);
        let (object, core) = (&definition.gate.object, pacing::core().await);
        let (progress, memory) = block_in_place(|| Progress::load(&self.checkpoint, snapshot));
        drop(core);
        let plan = Plan::new(object, !is_table(object))?;
        // Those of an earlier contract must give their room back first.
        self.observed.sensors.lock().take();
        let sensors = plan.clone().map(|plan| Sensors::new(plan, memory, host.room()));
        let symptoms = sensors.iter().flat_map(Sensors::troubles).map(Symptom::from).collect();
        *self.observed.sensors.lock() = sensors;
        let (looked_up, silences) = (plan.iter().flat_map(|it| it.looked_up()).collect(), self.observed.silences() + 1);
        *self.observed.glimpse.lock() = Glimpse { plan, silences, ..Glimpse::default() };
        let last_heard = host.desks().open(host, &object.name).await?.last_update();
        Ok(State {
            hours: Hours::of(object),
            master: None,
            looked_up,
            retold_to: Some(snapshot.end()),
            is_rejudging: true,
            away: last_heard.unwrap_or(0).min(self.started_at)..self.started_at,
            listened_at: 0,
            pacing: Pacing::new(),
            judged_from: None,
            has_periods: false,
            save_at: (Instant::now() + SAVE_EVERY, false),
            definition,
            progress,
            symptoms,
        })
    }

    /// Only once the desk has stored all that led up to it.
    async fn save(&self, state: &mut State) {
        let _core = pacing::core().await;
        let (start, sensors, none) = (Instant::now(), self.observed.sensors.lock(), Memory::default());
        let memory = sensors.as_ref().map_or(&none, Sensors::memory);
        if let Err(error) = block_in_place(|| state.progress.save(memory, &self.checkpoint)) {
            tracing::warn!(%error, stream = state.definition.gate.object.name, "cannot keep what was learnt");
        }
        state.save_at = (Instant::now() + SAVE_EVERY.max(start.elapsed() * SAVE_RARITY), false);
    }

    /// For a contract that has changed. What was learnt carries over by way of the file.
    async fn hand_over(&self, mut state: State, snapshot: &Snapshot) -> Result<()> {
        let (host, name) = (&*self.host, state.definition.gate.object.name.clone());
        if state.retold_to.is_none() {
            let newest = state.progress.windows.watermark;
            state.progress.windows.touch(newest);
            self.save(&mut state).await;
        }
        if name != snapshot.definition.gate.object.name {
            let mut desk = host.desks().open(host, &name).await?;
            desk.end_all();
            desk.write(host, true).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Consumer for Monitor {
    async fn step(&mut self) -> Result<Wait> {
        let (now, snapshot) = (clock::now_micros(), self.stream.snapshot());
        if let Some(state) = self.state.take_if(|state| !Arc::ptr_eq(&state.definition, &snapshot.definition)) {
            self.hand_over(state, &snapshot).await?;
        }
        let mut state = match self.state.take() {
            Some(state) => state,
            None => self.recall(&snapshot).await?,
        };
        let has_read = self.read(&mut state, &snapshot, now).await?;
        let is_current =
            state.progress.records == snapshot.end() && state.progress.refusals == snapshot.quarantine_end();
        if has_read {
            state.save_at.1 = true;
            state.pacing.note_records();
        }
        let is_retelling = state.retold_to.as_ref().is_some_and(|end| state.progress.records.distance_to(end) > 0);
        if !is_retelling {
            self.judge(&mut state, &snapshot, now, is_current).await?;
            if state.save_at.1 && Instant::now() >= state.save_at.0 {
                self.save(&mut state).await;
            }
        }
        let wait = match has_read {
            _ if !is_current => Wait::not_at_all(),
            true => Wait::at_most(COALESCE),
            false => Wait { at_most: Some(GLANCE), ..Wait::past(&self.stream, &state.progress.records) },
        };
        let mut glimpse = self.observed.glimpse.lock();
        (glimpse.last_arrival, glimpse.tested_to) =
            (state.progress.arrivals.last(), Some(state.progress.records.clone()));
        glimpse.judged_at = (is_current && state.due(1, now).is_empty()).then(|| snapshot.quarantine_end());
        self.state = Some(state);
        Ok(wait)
    }

    fn lag(&self) -> u64 {
        self.observed.lag(&self.stream.snapshot()).0
    }
}
