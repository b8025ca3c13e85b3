//! The tests across series: disagreement with peers, and a series that copies another.
//!
//! Readings wait in slots of one period, until the group has moved on or the data ends.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use arrow::array::{Array, StringViewArray};
use foldhash::HashMap;
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};
use weir_contract::Sensor;
use weir_core::Result;
use weir_format::series_names;

use crate::case::{Case, FAIL_FACTOR, Limits, Reading, Weight, or};
use crate::channel::COPIED_READINGS;
use crate::master::Given;
use crate::plan::{Stated, Tests};
use crate::readings::Readings;
use crate::sensors::Series;
use crate::trouble::{Subject, Tracker, USUAL_RELIEF};
use crate::wording::rough;
use crate::{Findings, Grade, MICROS, Plan, Sizes, Trouble};

/// With fewer, nobody can be outvoted.
const LEAST_PEERS: usize = 3;
/// A learnt limit is this many times the middle distance from the peers. With normal noise, over five deviations.
const ROOM: f64 = 8.0;
const LEAST_DISTANCES: u32 = 100;

/// Of one rule.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Groups {
    groups: HashMap<u64, Group>,
    members: HashMap<u32, Member>,
    pub has_judged: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Group {
    slots: BTreeMap<i64, Vec<Entry>>,
    distances: Sizes,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Entry {
    series: u32,
    reading: Reading,
    period: f64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Member {
    tracker: Tracker,
    /// The series that it last agreed with, through how many changes, and its last value.
    copies: (u32, u32, f64),
}

impl Stated {
    pub(crate) fn is_across_series(&self) -> bool {
        self.sensor == Sensor::Peers || (self.sensor == Sensor::Copy && self.other.is_none())
    }

    /// Each record's values in those of `by` that are the record's own.
    pub(crate) fn own_groups(&self, plan: &Plan, readings: &Readings) -> Result<StringViewArray> {
        series_names(&readings.batch, &self.by.iter().filter_map(|it| plan.object.index_of(it)).collect::<Vec<_>>())
    }
}

impl Groups {
    pub fn rewind(&mut self) {
        self.members.clear();
    }

    pub fn add(&mut self, value: f64, rule: &Stated, own: &StringViewArray, given: Option<&Given>, case: &Case) {
        let (at, index) = (case.at, case.at.index as usize);
        let applies = rule.filter.is_none_or(|filter| case.readings.applies[filter].value(index));
        if !applies || !value.is_finite() || at.rests || own.is_null(index) {
            return;
        }
        let given = given.iter().flat_map(|it| &it.groups).filter(|(name, _)| rule.by.iter().any(|by| **by == **name));
        let group = FixedState::default().hash_one((own.value(index), given.map(|(_, it)| it).collect::<Vec<_>>()));
        let period = ((or(at.period, 0.0) * MICROS) as i64).max(1);
        let slot = at.time.saturating_add(period / 2).div_euclid(period) * period;
        let entry = Entry { series: at.series, reading: case.reading(value), period: at.period };
        self.groups.entry(group).or_default().slots.entry(slot).or_default().push(entry);
    }

    /// Unless it `is_end`, each group's last two slots wait for those who are late.
    pub fn decide(&mut self, is_end: bool, (tests, rule): (&Tests, &Stated), series: &[Series], out: &mut Findings) {
        for group in self.groups.values_mut() {
            while group.slots.len() > if is_end { 0 } else { 2 } {
                let Some((_, mut entries)) = group.slots.pop_first() else { break };
                entries.sort_by(|a, b| a.reading.value.total_cmp(&b.reading.value).then(a.series.cmp(&b.series)));
                let middle =
                    (entries[entries.len() / 2].reading.value + entries[(entries.len() - 1) / 2].reading.value) / 2.0;
                let is_known = group.distances.count() >= LEAST_DISTANCES;
                let learnt = if is_known { group.distances.quantile(0.5) * ROOM } else { f64::NAN };
                let mut first_alike = entries[0];
                for entry in &entries {
                    let (Entry { series: number, reading, period }, own) = (*entry, &series[entry.series as usize]);
                    let (member, given) = (self.members.entry(number).or_default(), own.numbers());
                    let mut worst = (Weight::None, out.flags.len(), reading.time);
                    if rule.sensor == Sensor::Copy {
                        first_alike = if first_alike.reading.value == reading.value { first_alike } else { *entry };
                        let (other, changes, last) = member.copies;
                        let goes_on = other == first_alike.series && other != number;
                        let changes = if goes_on { changes + u32::from(last != reading.value) } else { 1 };
                        (member.copies, self.has_judged) = ((first_alike.series, changes, reading.value), true);
                        if goes_on && f64::from(changes) >= or(rule.readings.of(given), COPIED_READINGS) {
                            let reason = format_args!(
                                "it has equalled {} through {changes} changes",
                                series[other as usize].name
                            );
                            out.flags.push(tests.flag(number, Sensor::Copy, Grade::Suspect, reading, reason));
                            worst.0 = Weight::Decisive;
                        }
                    } else if entries.len() >= LEAST_PEERS {
                        let stated = Limits {
                            suspect: rule.suspect[0].of(given),
                            fail: rule.fail[0].of(given),
                            rule: None,
                            is_stated: true,
                        };
                        let learnt =
                            Limits { suspect: learnt, fail: learnt * FAIL_FACTOR, rule: None, is_stated: false };
                        let (limits, distance) =
                            (if stated.exist() { stated } else { learnt }, (reading.value - middle).abs());
                        self.has_judged |= limits.exist();
                        group.distances.add(distance, 1);
                        if let Some(breach) = limits.above(distance) {
                            let (value, distance, peers) = (reading.value, rough(distance), entries.len());
                            let reason =
                                format_args!("{value} is {distance} from the median of {peers} peers, past {breach}");
                            out.flags.push(tests.flag(number, Sensor::Peers, breach.grade, reading, reason));
                            worst.0 = breach.weight();
                        }
                    }
                    let subject = || Subject { series: &own.name, property: Some(&tests.name), period };
                    member.tracker.note(worst, reading.time, USUAL_RELIEF, out, subject);
                }
            }
        }
    }

    pub fn current(&self, tests: &Tests, series: &[Series]) -> impl Iterator<Item = Trouble> {
        self.members.iter().filter_map(|(number, member)| {
            member.tracker.current(Subject {
                series: &series[*number as usize].name,
                property: Some(&tests.name),
                period: 0.0,
            })
        })
    }
}
