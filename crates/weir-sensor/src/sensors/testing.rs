//! One batch through the tests: first each record's time, then each property, then what spans properties or series.

use arrow::array::Array;
use foldhash::HashMap;
use weir_contract::Sensor;
use weir_core::Result;

use super::{Sensors, across_series};
use crate::case::{Case, Moment, Reading, Turn};
use crate::readings::Readings;
use crate::{Grade, Plan};

/// So few rows at a time that their series are still in the cache for each next property.
const PIECE_ROWS: usize = 1024;

impl Sensors {
    pub(super) fn test(&mut self, readings: &Readings, indexes: impl Iterator<Item = usize>) -> Result<()> {
        self.sort_rejected();
        let (plan, mut moments) = (self.plan.clone(), Vec::with_capacity(PIECE_ROWS));
        let groups = across_series(&plan)
            .map(|(key, channel, rule)| Ok((key, channel, rule, rule.1.own_groups(&plan, readings)?)));
        let groups = groups.collect::<Result<Vec<_>>>()?;
        let mut indexes = indexes.filter(|it| readings.names.is_valid(*it) && readings.times.is_valid(*it)).peekable();
        while indexes.peek().is_some() {
            moments.clear();
            for index in indexes.by_ref().take(PIECE_ROWS) {
                moments.extend(self.test_time(&plan, readings, index)?);
            }
            self.test_values(&plan, readings, &moments);
            for (key, channel, (tests, rule), own) in &groups {
                let Some(groups) = self.memory.groups.get_mut(key) else { continue };
                for at in &moments {
                    let (case, series) = (
                        Case::new(at, tests, readings, &[], &mut self.findings),
                        &self.memory.series[at.series as usize],
                    );
                    groups.add(
                        readings.numbers[*channel][at.index as usize],
                        rule,
                        own,
                        series.given.as_deref(),
                        &case,
                    );
                }
            }
        }
        Ok(())
    }

    /// `None` for a series that there is no room for.
    #[inline]
    fn test_time(&mut self, plan: &Plan, readings: &Readings, index: usize) -> Result<Option<Moment>> {
        let Some(number) = self.number_of(readings, index)? else { return Ok(None) };
        let (row, time) = (readings.rows.get(index).copied().unwrap_or(0), readings.times.value(index));
        let mut at = Moment { series: number as u32, index: index as u32, row, time, ..Moment::default() };
        let (pace, setting) = self.memory.series[number].setting(plan, &mut self.hours, &mut self.findings);
        let rejected = if self.rejected.is_empty() { None } else { self.rejected.get_mut(setting.name) };
        self.judged[plan.channels.len()].add_all(pace.take(
            &mut at,
            readings,
            rejected.unwrap_or(&mut Vec::new()),
            setting,
        ));
        Ok(Some(at))
    }

    fn test_values(&mut self, plan: &Plan, readings: &Readings, moments: &[Moment]) {
        // Each as its place among the moments, and its channel.
        let (series, mut dropouts, mut repeats) = (&self.memory.series, Vec::new(), Vec::new());
        for (channel, (tests, values)) in plan.channels.iter().zip(&readings.numbers).enumerate() {
            let Some(channels) = self.memory.channels.get_mut(&tests.name) else { continue };
            for (place, at) in moments.iter().enumerate() {
                let own = &series[at.series as usize];
                let given = if plan.master_columns.is_empty() { &[] } else { own.numbers() };
                let mut case = Case::new(at, tests, readings, given, &mut self.findings);
                channels[at.series as usize].take(values[at.index as usize], &self.hours, &mut case, || &own.name);
                self.judged[channel].add_all(case.judged);
                match case.turn {
                    Turn::WentMissing => dropouts.push((place, channel)),
                    Turn::Repeated => repeats.push((place, channel)),
                    Turn::Other => {}
                }
                if case.judged.has_accuracy() && self.memory.judged_from.is_none_or(|first| at.time < first) {
                    self.memory.judged_from = Some(at.time);
                }
            }
        }
        if !dropouts.is_empty() {
            self.test_held(plan, readings, moments, &dropouts, &repeats);
        }
    }

    /// When an instrument fails to answer, its logger often marks one value missing and repeats the others.
    fn test_held(
        &mut self,
        plan: &Plan,
        readings: &Readings,
        moments: &[Moment],
        dropouts: &[(usize, usize)],
        repeats: &[(usize, usize)],
    ) {
        let dropped: HashMap<_, _> = dropouts.iter().copied().collect();
        for (place, channel) in repeats {
            let (Some(other), at) = (dropped.get(place), &moments[*place]) else { continue };
            let about = Reading { time: at.time, row: at.row, value: readings.numbers[*channel][at.index as usize] };
            let reason =
                format_args!("it repeated {} just as `{}` went missing", about.value, plan.channels[*other].name);
            self.findings.flags.push(plan.channels[*channel].flag(
                at.series,
                Sensor::Held,
                Grade::Suspect,
                about,
                reason,
            ));
        }
    }
}
