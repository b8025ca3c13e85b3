//! A lane's keys, for its whole life.
//!
//! Keys of the tail are in memory. Keys in files are found through a run on disk, which is built from its file the
//! first time that it is needed. A key later than all that its series has stored needs no run, so a stream whose
//! records come in order of time never builds one.

mod run;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{AsArray, RecordBatch};
use foldhash::HashMap;
use roaring::RoaringTreemap;
use weir_core::{Position, Result};
use weir_quality::{Gate, Holder, Key, KeyMap};
use weir_store::disk::Disk;
use weir_store::log::Lane;
use weir_store::table::{Stretch, read_file};

use self::run::Run;
use crate::columns::*;
use crate::shape::convert;
use crate::{Snapshot, compute};

const MOST_HELD_RUNS: usize = 3;
const MOST_MARKS: usize = 2 << 20;
/// Runs for keys that hold a time are wanted only while old records are being sent again.
const IDLE_RUN: Duration = Duration::from_secs(600);

pub(crate) struct Index {
    lane: Lane,
    gate: Arc<Gate>,
    disk: Arc<dyn Disk>,
    folder: PathBuf,
    /// Each partition's next offset.
    pub ends: Vec<u64>,
    dead: RoaringTreemap,
    recent: KeyMap<{ Holder::WORDS }>,
    /// The keys of commits that are on their way to files, oldest first.
    frozen: Vec<KeyMap<{ Holder::WORDS }>>,
    files: Vec<Indexed>,
    /// The latest time of each series in the files that start at or after `marks_from`.
    /// By half of its hash: series that share a mark have the later one, which only rules out less.
    marks: HashMap<u64, i64>,
    marks_from: Vec<u64>,
    latest_stored: i64,
    undo: Undo,
}

struct Indexed {
    stretch: Stretch,
    is_marked: bool,
    run: Option<(Run, Instant)>,
}

#[derive(Default)]
struct Undo {
    keys: Vec<(Key, Option<[u64; Holder::WORDS]>)>,
    dead: Vec<Position>,
    ends: Vec<u64>,
}

impl Index {
    /// `snapshot` must hold every commit so far.
    pub fn new(lane: Lane, snapshot: &Snapshot, disk: Arc<dyn Disk>, folder: &Path) -> Result<Self> {
        let ends = snapshot.ends(lane);
        let stored_ends = snapshot.stretches(lane).last().map(|it| it.offsets.iter().map(|range| range.end).collect());
        let mut index = Self {
            lane,
            gate: snapshot.definition.gate.clone(),
            disk,
            folder: folder.to_owned(),
            dead: snapshot.dead(lane).into_owned(),
            recent: KeyMap::default(),
            frozen: Vec::new(),
            files: Vec::new(),
            marks: HashMap::default(),
            marks_from: stored_ends.unwrap_or_default(),
            latest_stored: i64::MIN,
            undo: Undo { ends: ends.clone(), ..Undo::default() },
            ends,
        };
        index.follow(snapshot.stretches(lane));
        for part in snapshot.parts(lane) {
            claims(lane, &index.gate, &part.rows, |key, holder| _ = index.recent.insert(key, holder.words()))?;
        }
        Ok(index)
    }

    /// Takes the lane's files anew, keeping the runs of those that remain.
    pub fn follow(&mut self, stretches: &[Stretch]) {
        let mut runs: HashMap<_, _> = self.files.drain(..).map(|file| (file.stretch.history.name, file.run)).collect();
        let indexed = |stretch: &Stretch| Indexed {
            is_marked: stretch.offsets.iter().zip(&self.marks_from).all(|(offsets, from)| offsets.start >= *from),
            run: runs.remove(&stretch.history.name).flatten(),
            stretch: stretch.clone(),
        };
        self.files = stretches.iter().map(indexed).collect();
        self.latest_stored =
            stretches.iter().filter_map(|it| it.times).map(|(_, latest)| latest).max().unwrap_or(i64::MIN);
    }

    pub fn freeze(&mut self) {
        self.frozen.push(std::mem::take(&mut self.recent));
    }

    /// The frozen keys are in `stretches` now.
    pub fn thaw(&mut self, stretches: &[Stretch]) {
        for keys in std::mem::take(&mut self.frozen) {
            match keys.latest().filter(|_| self.marks.len() < MOST_MARKS) {
                Some(latest) => latest.for_each(|(series, time)| {
                    self.marks.entry(series as u64).and_modify(|mark| *mark = time.max(*mark)).or_insert(time);
                }),
                None => {
                    (self.marks, self.marks_from) = (HashMap::default(), self.ends.iter().map(|end| end + 1).collect())
                }
            }
        }
        self.follow(stretches);
    }

    /// Whether each key holds a time, so that only old records need runs.
    pub fn is_timed(&self) -> bool {
        self.lane == Lane::Records && self.gate.keyer.uniques.iter().all(|unique| unique.time.is_some())
    }

    /// The runs worth keeping on disk. The others are closed.
    pub fn shed_runs(&mut self) -> Vec<PathBuf> {
        let is_timed = self.is_timed();
        self.files.iter_mut().filter_map(|file| file.run.as_mut()).for_each(|(run, _)| run.hold_if_busy(false));
        for file in self.files.iter_mut().filter(|_| is_timed) {
            file.run.take_if(|(_, used)| used.elapsed() > IDLE_RUN);
        }
        self.files
            .iter()
            .filter(|file| !is_timed || file.run.is_some())
            .map(|file| self.run_path(&file.stretch))
            .collect()
    }

    fn run_path(&self, stretch: &Stretch) -> PathBuf {
        let fingerprint = if self.lane == Lane::Records { self.gate.keyer.fingerprint() } else { 0 };
        let name = stretch.history.name.rsplit('/').next().unwrap_or_default().trim_end_matches(".parquet");
        self.folder.join(format!("{name}-{fingerprint:016x}.keys"))
    }

    /// The files that may hold a key, newest first.
    #[inline]
    fn candidates(&self, key: Key) -> impl Iterator<Item = usize> {
        let is_later = key.is_timed() && key.time > self.latest_stored;
        let files = if is_later { &[][..] } else { &self.files };
        let is_past_mark = !files.is_empty()
            && key.is_timed()
            && self.marks.get(&(key.series as u64)).is_none_or(|mark| key.time > *mark);
        let may_hold = move |file: &Indexed| {
            let is_in_range = || file.stretch.times.is_some_and(|(first, last)| (first..=last).contains(&key.time));
            !key.is_timed() || (!(file.is_marked && is_past_mark) && is_in_range())
        };
        files.iter().enumerate().rev().filter(move |(_, file)| may_hold(file)).map(|(number, _)| number)
    }

    /// Opens or builds the runs that `holder` will need for these keys.
    pub async fn prepare(
        &mut self,
        keys: impl Iterator<Item = Key>,
        snapshot: impl FnOnce() -> Snapshot,
    ) -> Result<()> {
        let mut is_needed = vec![false; self.files.len()];
        for key in keys.take_while(|_| !self.files.is_empty()) {
            self.candidates(key).for_each(|number| is_needed[number] = true);
            if !key.is_timed() {
                break;
            }
        }
        let now = Instant::now();
        let needed: Vec<_> = (0..self.files.len()).filter(|number| is_needed[*number]).collect();
        let snapshot = needed.iter().any(|number| self.files[*number].run.is_none()).then(snapshot);
        for (file, is_needed) in self.files.iter_mut().zip(is_needed) {
            file.run.iter_mut().for_each(|(run, _)| run.hold_if_busy(is_needed && needed.len() <= MOST_HELD_RUNS));
        }
        for number in needed {
            let run = match (self.files[number].run.take(), &snapshot) {
                (Some((run, _)), _) => run,
                (None, Some(snapshot)) => self.load(&self.files[number].stretch, snapshot).await?,
                (None, None) => continue,
            };
            self.files[number].run = Some((run, now));
        }
        Ok(())
    }

    async fn load(&self, stretch: &Stretch, snapshot: &Snapshot) -> Result<Run> {
        let path = self.run_path(stretch);
        if let Some(run) = compute(true, || Run::open(&path)) {
            return Ok(run);
        }
        let mut batches = read_file(snapshot.table.get_file(&stretch.history).await?)?;
        compute(true, || {
            let mut entries = Vec::with_capacity(stretch.history.rows as usize);
            batches.try_for_each(|batch| {
                let batch = snapshot.shape.to_logical(self.lane, &batch?)?;
                claims(self.lane, &self.gate, &batch, |key, it| entries.push((key.digest(), it)))
            })?;
            Run::write(&*self.disk, &path, &entries, stretch.history.is_clustered)
        })
    }

    #[inline]
    pub fn holder(&mut self, key: Key) -> Result<Option<Holder>> {
        if let Some(holder) =
            self.recent.get(key).or_else(|| self.frozen.iter_mut().rev().find_map(|keys| keys.get(key)))
        {
            return Ok(Some(holder.into()));
        }
        let mut digest = None;
        let mut look_in = |number: usize| match &self.files[number].run {
            Some((run, _)) => run.get(*digest.get_or_insert_with(|| key.digest())).map_err(|error| (number, error)),
            None => Err((number, weir_core::Error::internal("a key was looked up before its file was indexed"))),
        };
        let found = self.candidates(key).find_map(|number| look_in(number).transpose()).transpose();
        found.map_err(|(number, error)| {
            // A run is only a copy, so the retry builds it again.
            self.files[number].run = None;
            let _ = self.disk.remove(&self.run_path(&self.files[number].stretch));
            error
        })
    }

    #[inline]
    pub fn claim(&mut self, key: Key, holder: Holder) {
        self.undo.keys.push((key, self.recent.insert(key, holder.words())));
    }

    #[inline]
    pub fn place(&mut self, partition: u16) -> Position {
        let end = &mut self.ends[usize::from(partition)];
        *end += 1;
        Position::new(partition, *end - 1)
    }

    #[inline]
    pub fn is_live(&self, position: Position) -> bool {
        !self.dead.contains(position.0)
    }

    pub fn retire(&mut self, position: Position) {
        self.undo.dead.extend(self.dead.insert(position.0).then_some(position));
    }

    /// Makes the changes so far final.
    pub fn settle(&mut self) {
        (self.undo.keys, self.undo.dead) = Default::default();
        self.undo.ends.clone_from(&self.ends);
    }

    pub fn roll_back(&mut self) {
        self.undo.keys.drain(..).rev().for_each(|(key, previous)| self.recent.undo(key, previous));
        self.undo.dead.drain(..).for_each(|position| _ = self.dead.remove(position.0));
        self.ends.clone_from(&self.undo.ends);
    }
}

/// The keys that stored rows hold, in the order in which they claimed them.
pub(crate) fn claims(lane: Lane, gate: &Gate, batch: &RecordBatch, mut claim: impl FnMut(Key, Holder)) -> Result<()> {
    let rows = positions(batch).into_iter().zip(ops(batch)).enumerate();
    if lane != Lane::Records {
        for (row, (position, _)) in rows {
            let holder = Holder { content: digest_at(batch, BODY_DIGEST, row), position, ..Holder::default() };
            claim(Key::untimed(digest_at(batch, DIGEST, row)), holder);
        }
    } else if !gate.keyer.uniques.is_empty() {
        let declared = convert(batch, gate.decoder.schema(), gate.decoder.schema())?;
        let keys = gate.keyer.keys(
            &declared,
            batch.column_by_name(EXTRA).map(|it| it.as_string_view()),
            numbers(batch, NANOS),
        )?;
        let arrivals = numbers(batch, ARRIVAL);
        for (row, (position, op)) in rows {
            let version = keys.version(row).unwrap_or(Holder::NO_VERSION);
            let holder = Holder {
                content: keys.content[row],
                position,
                version,
                arrival: number_at(arrivals, row).unwrap_or(0),
            };
            gate.keyer.claims(&keys, row, op, |key| claim(key, holder));
        }
    }
    Ok(())
}
