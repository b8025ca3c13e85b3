//! All the series of one stream or file.

mod testing;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use weir_contract::{Object, Sensor};
use weir_core::Result;
use weir_format::Renderer;

use crate::channel::Channel;
use crate::group::Groups;
use crate::master::{Given, Master};
use crate::pace::{Pace, Setting};
use crate::plan::{Set, Stated, Tests};
use crate::readings::Readings;
use crate::room::Share;
use crate::trouble::Subject;
use crate::{Arrived, Findings, Grade, Hours, Plan, Room, Trouble};

/// What a property of a series takes once it is old enough for all of its tables.
pub(crate) const CHANNEL_BYTES: usize = 2048;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Series {
    pub name: String,
    /// Its value in each series column.
    pub parts: Vec<String>,
    pub pace: Pace,
    #[serde(skip)]
    pub given: Option<Arc<Given>>,
}

/// All that was learnt. It outlasts a change of the contract's limits.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    pub(crate) series: Vec<Series>,
    /// By the property's name, then in the order of `series`.
    pub(crate) channels: BTreeMap<String, Vec<Channel>>,
    /// By what the rule compares.
    groups: BTreeMap<String, Groups>,
    /// Records of series that there was no room for.
    pub untested: u64,
    /// The time of the first reading that a test of values could judge.
    pub judged_from: Option<i64>,
}

/// A record that the gate turned away. It has no reading, but shows that its series is not silent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rejection {
    pub time: Option<i64>,
    pub arrival: i64,
    pub property: Option<String>,
    pub rule: String,
}

impl Rejection {
    pub(crate) fn when(&self) -> i64 {
        self.time.unwrap_or(self.arrival)
    }
}

/// Of the series as a whole.
#[derive(Debug, Default)]
pub struct Heard {
    pub has_periods: bool,
    pub has_resting: bool,
}

pub struct Sensors {
    pub(crate) plan: Arc<Plan>,
    pub(crate) memory: Memory,
    share: Share,
    pub(crate) numbers: HashMap<String, u32>,
    /// The series of the last record. The next is mostly of the same one, or of the one after.
    last: usize,
    master: Master,
    hours: Hours,
    /// By series, latest first: those that no reading has passed yet.
    rejected: HashMap<String, Vec<Rejection>>,
    are_rejected_sorted: bool,
    /// Where the newest record comes first, all wait to be turned round.
    reversed: Vec<Readings>,
    /// For each channel and then the time.
    judged: Vec<Set>,
    pub findings: Findings,
}

impl Series {
    pub fn numbers(&self) -> &[f64] {
        self.given.as_ref().map_or(&[], |given| &given.numbers)
    }

    fn setting<'a>(
        &'a mut self,
        plan: &'a Plan,
        hours: &'a mut Hours,
        out: &'a mut Findings,
    ) -> (&'a mut Pace, Setting<'a>) {
        let (given, rests) = self.given.as_ref().map_or((&[][..], false), |it| (&it.numbers[..], it.rests));
        (&mut self.pace, Setting { plan, hours, name: &self.name, given, rests, out })
    }
}

fn across_series(plan: &Plan) -> impl Iterator<Item = (String, usize, (&Tests, &Stated))> {
    plan.channels.iter().enumerate().flat_map(|(channel, tests)| {
        let rules = tests.stated.iter().filter(|rule| rule.is_across_series()).enumerate();
        rules.map(move |(n, rule)| {
            (format!("{} {n} {:?} {:?}", tests.name, rule.sensor, rule.by), channel, (tests, rule))
        })
    })
}

/// The name is held three times: whole, in parts, and to look the series up by.
fn series_bytes(plan: &Plan, name: &str) -> usize {
    size_of::<Series>() + 3 * (size_of::<String>() + name.len()) + plan.channels.len() * CHANNEL_BYTES
}

impl Sensors {
    /// Series that come once there is no `room` are not tested.
    pub fn new(plan: Arc<Plan>, mut memory: Memory, room: Room) -> Self {
        memory.channels.retain(|name, _| plan.channels.iter().any(|tests| tests.name == *name));
        for tests in &plan.channels {
            memory.channels.entry(tests.name.clone()).or_default().resize_with(memory.series.len(), Channel::default);
        }
        let mut groups = std::mem::take(&mut memory.groups);
        memory.groups =
            across_series(&plan).map(|(key, ..)| (key.clone(), groups.remove(&key).unwrap_or_default())).collect();
        Self {
            numbers: memory.series.iter().zip(0..).map(|(series, number)| (series.name.clone(), number)).collect(),
            share: room.share(memory.series.iter().map(|series| series_bytes(&plan, &series.name)).sum()),
            last: 0,
            master: Master::default(),
            hours: Hours::of(&plan.object),
            rejected: HashMap::default(),
            are_rejected_sorted: true,
            reversed: Vec::new(),
            judged: vec![Set::default(); plan.channels.len() + 1],
            findings: Findings::default(),
            plan,
            memory,
        }
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn into_memory(self) -> Memory {
        self.memory
    }

    /// `batches` have the properties of `object` first, in order.
    pub fn set_master_data(&mut self, object: &Object, batches: &[RecordBatch]) -> Result<()> {
        self.master = Master::new(&self.plan, object, batches)?;
        self.memory.series.iter_mut().for_each(|series| series.given = self.master.of(&series.parts));
        Ok(())
    }

    /// Told before the readings that came after it.
    pub fn reject(&mut self, series: &str, rejection: Rejection) {
        let waiting = match self.rejected.get_mut(series) {
            Some(waiting) => waiting,
            None => self.rejected.entry(series.to_owned()).or_default(),
        };
        waiting.push(rejection);
        self.are_rejected_sorted = false;
    }

    /// Takes accepted records, in order within each series. `rows` numbers them, or is empty.
    pub fn take(&mut self, batch: &RecordBatch, rows: Vec<u64>, arrived: &Arrived) -> Result<()> {
        let readings = Readings::new(&self.plan, batch, rows, arrived)?;
        if self.plan.object.settings.read.newest_first {
            self.reversed.push(readings);
            return Ok(());
        }
        self.test(&readings, 0..batch.num_rows())
    }

    /// Decides what waited for the rest of a file or a delivery. With `is_end`, no more readings will come.
    pub fn settle(&mut self, is_end: bool) -> Result<()> {
        while let Some(readings) = self.reversed.pop() {
            self.test(&readings, (0..readings.batch.num_rows()).rev())?;
        }
        for (key, channel, rule) in across_series(&self.plan) {
            let Some(groups) = self.memory.groups.get_mut(&key) else { continue };
            groups.decide(is_end, rule, &self.memory.series, &mut self.findings);
            self.judged[channel].add_all(groups.has_judged.then_some(rule.1.sensor).into_iter().collect());
        }
        for tests in self.plan.channels.iter().filter(|_| is_end) {
            let last =
                self.memory.channels[&tests.name].iter().zip(0..).filter_map(|(it, n)| Some((it.undecided()?, n)));
            let reason = format_args!("it lacks a reading on one side");
            self.findings
                .flags
                .extend(last.map(|(it, series)| tests.flag(series, Sensor::Spike, Grade::Unknown, it, reason)));
        }
        Ok(())
    }

    /// Forgets where each series had come to, and keeps its limits: a file is judged by what all of it taught.
    pub fn rewind(&mut self) {
        self.memory.series.iter_mut().for_each(|series| series.pace.rewind());
        self.memory.channels.values_mut().flatten().for_each(Channel::rewind);
        self.memory.groups.values_mut().for_each(Groups::rewind);
        (self.findings, self.memory.untested) = Default::default();
    }

    /// Looks for series that have fallen silent, once all that has come is taken. Weir heard none while it was `away`.
    pub fn listen(&mut self, now: i64, away: &Range<i64>) -> Heard {
        self.sort_rejected();
        for (name, rejections) in self.rejected.drain() {
            let Some(number) = self.numbers.get(&name) else { continue };
            let absence = &mut self.memory.series[*number as usize].pace.absence;
            // One with no time may have lain anywhere among the readings that came with it.
            let accepted = absence.arrived;
            rejections
                .into_iter()
                .rev()
                .filter(|it| it.time.is_some() || it.arrival > accepted)
                .for_each(|it| absence.reject(it));
        }
        let mut heard = Heard::default();
        for (series, number) in self.memory.series.iter_mut().zip(0..) {
            let (pace, setting) = series.setting(&self.plan, &mut self.hours, &mut self.findings);
            let period = pace.period(setting.plan, setting.given);
            heard.has_periods |= period > 0.0;
            heard.has_resting |= setting.rests || pace.absence.says_it_rests;
            pace.absence.listen(now, away, (number, pace.newest), period, setting);
        }
        heard
    }

    fn sort_rejected(&mut self) {
        if !std::mem::replace(&mut self.are_rejected_sorted, true) {
            self.rejected.retain(|_, waiting| !waiting.is_empty());
            self.rejected.values_mut().for_each(|waiting| waiting.sort_by_key(|it| std::cmp::Reverse(it.when())));
        }
    }

    /// Whether the test has come to a verdict on any reading.
    pub fn has_judged(&self, column: usize, sensor: Sensor) -> bool {
        let mut tests = self.plan.channels.iter().chain([&self.plan.time]).zip(&self.judged);
        tests.any(|(tests, judged)| tests.column == column && judged.has(sensor))
    }

    /// Those that are not over.
    pub fn troubles(&self) -> Vec<Trouble> {
        let mut troubles = Vec::new();
        for (number, series) in self.memory.series.iter().enumerate() {
            let subject = Subject {
                series: &series.name,
                property: None,
                period: series.pace.period(&self.plan, series.numbers()),
            };
            let trackers = self.memory.channels.iter().map(|(name, channels)| (name, &channels[number].tracker));
            let trackers = trackers.chain([(&self.plan.time.name, &series.pace.tracker)]);
            troubles.extend(trackers.filter_map(|(name, it)| it.current(Subject { property: Some(name), ..subject })));
            troubles.extend(series.pace.absence.current(subject));
        }
        for (key, _, (tests, _)) in across_series(&self.plan) {
            troubles.extend(self.memory.groups[&key].current(tests, &self.memory.series));
        }
        troubles
    }

    #[inline]
    fn number_of(&mut self, readings: &Readings, index: usize) -> Result<Option<usize>> {
        let (name, all) = (readings.names.value(index), &self.memory.series);
        let guess = [self.last + 1, self.last].into_iter().find(|it| all.get(*it).is_some_and(|it| it.name == name));
        match guess.or_else(|| self.numbers.get(name).map(|number| *number as usize)) {
            Some(number) => self.last = number,
            None if !self.share.grow(series_bytes(&self.plan, name)) => {
                self.memory.untested += 1;
                return Ok(None);
            }
            None => self.last = self.add_series(readings, index)?,
        }
        Ok(Some(self.last))
    }

    #[cold]
    fn add_series(&mut self, readings: &Readings, index: usize) -> Result<usize> {
        let part = |it: &usize| Ok(Renderer::new(readings.batch.column(*it))?.text(index).unwrap_or_default());
        let (name, parts) =
            (readings.names.value(index), self.plan.series.iter().map(part).collect::<Result<Vec<_>>>()?);
        self.numbers.insert(name.to_owned(), self.memory.series.len() as u32);
        let given = self.master.of(&parts);
        self.memory.series.push(Series { name: name.to_owned(), parts, pace: Pace::default(), given });
        self.memory.channels.values_mut().for_each(|channels| channels.push(Channel::default()));
        Ok(self.memory.series.len() - 1)
    }
}
