//! The sensor tests of one object's files.

use std::collections::BTreeMap;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use roaring::RoaringTreemap;
use weir_contract::{Dimension, Sensor, Severity};
use weir_core::{Context, Error, Result, clock, text};
use weir_sensor::{Arrived, Flag, Grade, Memory, Plan, Rejection, Sensors};

use super::tally::{MOST_SAMPLES, Taken};
use super::{Dataset, RowFiles, RuleReport, Sample, Tally, Verdict, find, read};
use crate::{Gate, Judged, Outcome};

const TESTING: &str = "testing readings";

pub(super) struct SensorRun {
    sensors: Sensors,
    columns: Vec<usize>,
    now: i64,
    /// By property and test: the flags, the cells that no other test of the dimension had flagged, and samples.
    counts: BTreeMap<(usize, Sensor), (u64, u64, Vec<Sample>)>,
    bad_cells: BTreeMap<Dimension, RoaringTreemap>,
}

fn without(batch: RecordBatch, left_out: &[bool]) -> Result<RecordBatch> {
    match left_out.contains(&true) {
        true => filter_record_batch(&batch, &left_out.iter().map(|it| !it).collect::<BooleanArray>()).context(TESTING),
        false => Ok(batch),
    }
}

impl SensorRun {
    /// Reads the data once to learn from it, if any limit is left to be learnt.
    pub fn new(dataset: &Dataset, datasets: &[Dataset], adds_unasked: bool) -> Result<Option<Self>> {
        let (gate, now) = (&dataset.gate, clock::now_micros());
        let Some(plan) = Plan::new(&gate.object, adds_unasked)? else { return Ok(None) };
        let columns: Vec<_> = plan.columns().iter().filter_map(|name| gate.object.index_of(name)).collect();
        let mut sensors = Sensors::new(plan.clone(), Memory::default(), weir_sensor::Room::for_a_file());
        if let Some(to) = &gate.object.settings.watch.master_data {
            let found = find(to, datasets.iter().map(|dataset| (&dataset.foreign_file, &*dataset.gate)));
            let master =
                found.map(|(index, _)| &datasets[index]).filter(|it| !it.inputs.is_empty()).ok_or_else(|| {
                    Error::invalid(format!("there is no data for `{}`, which has each series' limits", to.object))
                        .hint(format!("add it to the data, as {}=FILE", to.object))
                })?;
            let (all, mut batches): (Vec<_>, _) = ((0..master.gate.object.properties.len()).collect(), Vec::new());
            each_passing(master, &all, |batch| {
                batches.extend(batch);
                Ok(())
            })?;
            sensors.set_master_data(&master.gate.object, &batches)?;
        }
        if plan.learns {
            each_passing(dataset, &columns, |batch| {
                sensors.findings = Default::default();
                match batch {
                    Some(batch) => sensors.take(&batch, Vec::new(), &Arrived::At(now)),
                    None => sensors.settle(false),
                }
            })?;
            sensors.settle(true)?;
            sensors.rewind();
        }
        Ok(Some(Self { sensors, columns, now, counts: BTreeMap::new(), bad_cells: BTreeMap::new() }))
    }

    /// After the tally has taken the same batch.
    pub fn take(&mut self, judged: &Judged, taken: &Taken, tally: &Tally, files: &mut RowFiles) -> Result<()> {
        let (decoded, mut left_out) = (&judged.decoded, vec![false; judged.decoded.rows()]);
        taken.refused.iter().for_each(|(row, _)| left_out[*row] = true);
        self.reject(&tally.gate, judged, taken)?;
        let first = tally.source_rows - decoded.source_rows as u64 + 1;
        let rows = (0..decoded.rows()).filter(|row| !left_out[*row]).map(|row| first + decoded.source_row(row) as u64);
        let batch = without(decoded.batch.project(&self.columns).context(TESTING)?, &left_out)?;
        self.sensors.take(&batch, rows.collect(), &Arrived::At(self.now))?;
        self.count(tally, files)
    }

    fn reject(&mut self, gate: &Gate, judged: &Judged, taken: &Taken) -> Result<()> {
        let rejected =
            || taken.refused.iter().filter(|(_, outcome)| *outcome == Outcome::Rejected).map(|(row, _)| *row);
        let (names, times) = gate.series_and_times(judged, rejected())?;
        for (name, time) in names.iter().zip(&times).filter_map(|(name, time)| name.zip(time)) {
            self.sensors
                .reject(name, Rejection { time: Some(time), arrival: self.now, property: None, rule: String::new() });
        }
        Ok(())
    }

    /// At the end of each file. With `is_last`, of them all.
    pub fn settle(&mut self, is_last: bool, tally: &Tally, files: &mut RowFiles) -> Result<()> {
        self.sensors.settle(is_last)?;
        self.count(tally, files)
    }

    fn count(&mut self, tally: &Tally, files: &mut RowFiles) -> Result<()> {
        let mut flags = std::mem::take(&mut self.sensors.findings).flags;
        flags.sort_by_key(|flag| (flag.row, flag.column));
        for Flag { row, column, sensor, value, reason, .. } in flags.iter().filter(|flag| flag.grade > Grade::Unknown) {
            let (count, cells, samples) = self.counts.entry((*column, *sensor)).or_default();
            let cell = row * tally.gate.object.properties.len() as u64 + *column as u64;
            *count += 1;
            *cells += u64::from(self.bad_cells.entry(sensor.dimension()).or_default().insert(cell));
            if samples.len() < MOST_SAMPLES {
                samples.push(tally.sample(*row, value.map(|value| value.to_string()), reason.clone()));
            }
        }
        files.write_flags(&tally.gate, || {
            let places = flags.iter().map(|flag| tally.sample(flag.row, None, String::new()));
            Ok((places.map(|it| (it.row, it.file)).collect(), self.sensors.rows_of(&flags)?))
        })
    }

    /// A test that nobody asked for is left out if it is still learning.
    pub fn report_to(mut self, tally: &mut Tally) {
        let object = &tally.gate.object;
        let mut tests: Vec<_> = self.sensors.plan().tests().collect();
        let unlisted = |(column, sensor): &&(usize, Sensor)| !tests.iter().any(|it| (it.0, it.1) == (*column, *sensor));
        let others: Vec<_> =
            self.counts.keys().filter(unlisted).map(|(column, sensor)| (*column, *sensor, false)).collect();
        tests.extend(others);
        for (column, sensor, is_stated) in tests {
            let (violations, cells, samples) = self.counts.remove(&(column, sensor)).unwrap_or_default();
            let checked = violations > 0 || self.sensors.has_judged(column, sensor);
            // Only the clock shows silence, and a file has none.
            if tally.is_absent(column) || sensor == Sensor::Silence || !(checked || is_stated) {
                continue;
            }
            let message = match checked {
                true => format!("{} flagged", text::counted(violations, "reading")),
                false => "not checked: there are too few readings for it".to_owned(),
            };
            let report = RuleReport {
                object: object.name.clone(),
                property: Some(object.properties[column].name.clone()),
                rule: sensor.name().to_owned(),
                dimension: sensor.dimension(),
                severity: Severity::Warning,
                verdict: Verdict::of(checked && violations == 0, Severity::Warning),
                measured: None,
                description: None,
                checked,
                violations,
                message,
                samples,
            };
            tally.table_reports.push((report, checked.then_some(cells)));
        }
        if let untested @ 1.. = self.sensors.memory().untested {
            let rows = text::counted(untested, "row");
            tally.notices.push(format!("{}: there are too many series, so {rows} got no sensor tests", object.name));
        }
    }
}

/// The rows that break no rule of their own, and `None` at the end of each file.
fn each_passing(
    dataset: &Dataset,
    columns: &[usize],
    mut take: impl FnMut(Option<RecordBatch>) -> Result<()> + Send,
) -> Result<()> {
    for input in &dataset.inputs {
        let passing = |decoded| {
            let judged = dataset.gate.judge(decoded, &[])?;
            without(judged.decoded.batch.project(columns).context(TESTING)?, &judged.rejected)
        };
        read(dataset, input, passing, |batch| take(Some(batch)))?;
        take(None)?;
    }
    Ok(())
}
