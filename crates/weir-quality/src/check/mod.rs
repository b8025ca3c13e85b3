//! `weir check`: the gate, with a report where the log would be.

mod ledger;
mod report;
mod row_files;
mod sensors;
mod spool;
mod table_rules;
mod table_sql;
mod tally;
#[cfg(test)]
mod tests;
mod window;

use std::sync::Arc;

use weir_contract::{Check, Reference};
use weir_core::{Error, Result};
use weir_format::{Decoder, Source};

pub use self::report::*;
pub use self::row_files::RowFiles;
use self::sensors::SensorRun;
use self::spool::Spool;
pub(crate) use self::table_rules::lint_table_rules;
pub(crate) use self::table_sql::fill_placeholders;
pub use self::tally::{Tally, is_by_rows};
pub use self::window::WindowCheck;
use crate::parallel::map_in_order;
use crate::{Gate, Referenced, reference_hashes};

/// A file or table that can be read, more than once if need be.
pub struct DataInput {
    pub name: String,
    pub open: Box<Open>,
}

type Open = dyn Fn(&Decoder) -> Result<Source> + Send + Sync;

/// A schema object and its data.
pub struct Dataset {
    pub gate: Arc<Gate>,
    pub inputs: Vec<DataInput>,
    /// For an object of another contract, which is read only to be compared with: that file, as rules name it.
    pub foreign_file: Option<String>,
}

/// Checks each of the contract's own datasets that has data.
pub fn check(datasets: &[Dataset], row_files: &mut RowFiles) -> Result<Report> {
    let has_data = |dataset: &&Dataset| !dataset.inputs.is_empty();
    let own: Vec<_> = datasets.iter().filter(has_data).filter(|dataset| dataset.foreign_file.is_none()).collect();
    let rules = || own.iter().flat_map(|dataset| &dataset.gate.table_rules);
    let reads_others = rules().any(|rule| matches!(rule.check, Check::Sql(_) | Check::Reconcile { .. }));

    let (mut tallies, mut spools) = (Vec::new(), Vec::new());
    for dataset in datasets.iter().filter(has_data) {
        let gate = &dataset.gate;
        let needs_spool =
            reads_others || (dataset.foreign_file.is_none() && gate.table_rules.iter().any(table_sql::reads_rows));
        let mut spool = needs_spool.then(|| Spool::new(gate, dataset.foreign_file.clone())).transpose()?;
        if dataset.foreign_file.is_none() {
            let referenced =
                gate.foreign_keys.iter().map(|key| referenced(&key.to, datasets)).collect::<Result<Vec<_>>>()?;
            let mut tally = Tally::new(gate.clone(), referenced.clone());
            let mut sensors = SensorRun::new(dataset, datasets, row_files.wants_flags())?;
            for (input, left) in dataset.inputs.iter().zip((0..dataset.inputs.len()).rev()) {
                tally.start_input((dataset.inputs.len() > 1).then(|| input.name.clone()));
                let consume = |judged| {
                    let (judged, taken) = tally.take(judged)?;
                    spool.iter_mut().try_for_each(|spool| spool.write(&judged.decoded))?;
                    sensors.iter_mut().try_for_each(|sensors| sensors.take(&judged, &taken, &tally, row_files))?;
                    row_files.write(gate, &input.name, &judged, &taken)
                };
                read(dataset, input, |decoded| gate.judge(decoded, &referenced), consume)?;
                sensors.iter_mut().try_for_each(|sensors| sensors.settle(left == 0, &tally, row_files))?;
            }
            match sensors {
                Some(sensors) => sensors.report_to(&mut tally),
                None if row_files.wants_flags() => {
                    let why = if gate.object.time_column().is_some() { "nothing to test" } else { "no `time` setting" };
                    tally.notices.push(format!("{}: there are no flags, since it has {why}", gate.object.name));
                }
                None => {}
            }
            tallies.push(tally);
        } else if let Some(spool) = &mut spool {
            dataset.inputs.iter().try_for_each(|input| read(dataset, input, Ok, |decoded| spool.write(&decoded)))?;
        }
        spools.extend(spool);
    }
    table_rules::run(&mut tallies, spools)?;
    let inputs = own.iter().flat_map(|dataset| &dataset.inputs).map(|input| input.name.clone()).collect();
    Ok(Report { inputs, ..Report::of(tallies) })
}

fn read<T: Send>(
    dataset: &Dataset,
    input: &DataInput,
    work: impl Fn(weir_format::Decoded) -> Result<T> + Sync,
    consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let decoder = &dataset.gate.decoder;
    let outcome =
        (input.open)(decoder).and_then(|source| map_in_order(source, |chunk| work(decoder.decode(chunk)?), consume));
    outcome.map_err(|error: Error| error.within(&input.name))
}

/// The dataset that a reference points to, and the reference by names.
fn find<'a>(
    to: &Reference,
    gates: impl Iterator<Item = (&'a Option<String>, &'a Gate)> + Clone,
) -> Option<(usize, Reference)> {
    let named = to.named_in(gates.clone().filter(|(file, _)| **file == to.file).map(|(_, gate)| &gate.object)).ok()?;
    let mut gates = gates;
    Some((gates.position(|(file, gate)| *file == to.file && gate.object.name == named.object)?, named))
}

/// The values of the rows that the referenced object's own rules would let in.
fn referenced(to: &Reference, datasets: &[Dataset]) -> Result<Referenced> {
    let found = find(to, datasets.iter().map(|dataset| (&dataset.foreign_file, &*dataset.gate)));
    let Some((dataset, to)) = found.map(|(index, to)| (&datasets[index], to)).filter(|(it, _)| !it.inputs.is_empty())
    else {
        return Ok(Referenced::Unavailable);
    };
    let columns: Vec<_> = to.properties.iter().filter_map(|name| dataset.gate.object.index_of(name)).collect();
    let mut known = foldhash::HashSet::default();
    for input in &dataset.inputs {
        let hashes = |decoded| {
            let judged = dataset.gate.judge(decoded, &[])?;
            let hashes = reference_hashes(&judged.decoded.batch, &columns)?.into_iter().zip(judged.rejected);
            Ok(hashes.filter_map(|(hash, is_rejected)| hash.filter(|_| !is_rejected)).collect::<Vec<_>>())
        };
        read(dataset, input, hashes, |hashes| {
            known.extend(hashes);
            Ok(())
        })?;
    }
    Ok(Referenced::Values(Arc::new(known)))
}
