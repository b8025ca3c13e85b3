//! One input's rows and faults, for each value of the join's key.

use foldhash::HashMap;
use weir_contract::Dimension;
use weir_core::text::{self, grouped};
use weir_core::{Error, ErrorKind, Result};
use weir_format::{Chunk, answers_to};

use weir_quality::parallel::map_in_order;
use weir_quality::{Gate, Key, KeyMap, reference_hashes, row_hashes};

use super::{ByDimension, Input};

/// Of one input. A key takes about 50 bytes, and 200 if one of its rows has a fault.
const MOST_KEYS: usize = 20_000_000;
/// For telling repeated records. Older ones go to a temporary file.
const MOST_RECORD_BYTES: usize = 224 << 20;

/// In one dimension.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Faults {
    /// Rows that are bad as a whole. The cells below are in the other rows.
    pub rows: u64,
    pub key_cells: u64,
    pub other_cells: u64,
}

#[derive(Debug, Default)]
pub(super) struct Group {
    pub rows: u64,
    faults: Option<Box<ByDimension<Faults>>>,
}

pub(super) struct Counts {
    pub name: String,
    pub by_key: HashMap<u128, Group>,
    /// The rows whose key has a null part, which match nothing.
    pub keyless: Group,
    pub all: Group,
    pub key_columns: usize,
    pub other_columns: usize,
    pub is_measured: ByDimension<bool>,
}

/// What is known of a chunk's rows before they are taken in order.
struct Rows {
    keys: Vec<Option<u128>>,
    /// What tells each record from the others.
    records: Vec<Option<Key>>,
    /// In order. A fault in a row as a whole has no column, and comes before those in its cells.
    bad_cells: Vec<(usize, Dimension, Option<usize>)>,
}

impl Group {
    pub fn has_faults(&self) -> bool {
        self.faults.is_some()
    }

    pub fn faults(&self, dimension: Dimension) -> Faults {
        self.faults.as_ref().map_or_else(Faults::default, |faults| faults[dimension as usize])
    }

    fn add(&mut self, row: Option<&ByDimension<Faults>>) {
        self.rows += 1;
        let Some(row) = row else { return };
        for (sum, one) in self.faults.get_or_insert_default().iter_mut().zip(row) {
            match one.rows {
                0 => {
                    (sum.key_cells, sum.other_cells) =
                        (sum.key_cells + one.key_cells, sum.other_cells + one.other_cells)
                }
                _ => sum.rows += 1,
            }
        }
    }
}

pub(super) fn key_columns(Input { name, gate, on, .. }: &Input) -> Result<Vec<usize>> {
    let (object, mut columns) = (&gate.object, Vec::new());
    for wanted in on {
        let column = object.index_of(wanted).or_else(|| object.properties.iter().position(|it| answers_to(it, wanted)));
        let column = column.ok_or_else(|| {
            Error::invalid(format!("{name} has no column `{}`", text::clipped(wanted)))
                .hint(text::suggest(wanted, object.properties.iter().map(|it| it.name.as_str())))
        })?;
        if columns.contains(&column) {
            return Err(Error::invalid(format!("the key has `{wanted}` of {name} twice")));
        }
        columns.push(column);
    }
    Ok(columns)
}

impl Rows {
    fn of(gate: &Gate, chunk: Chunk, key: &[usize]) -> Result<Self> {
        let judged = gate.judge(gate.decoder.decode(chunk)?, &[])?;
        let batch = &judged.decoded.batch;
        let records = match gate.object.key.is_empty() {
            true => row_hashes(batch, &Vec::from_iter(0..batch.num_columns()))
                .into_iter()
                .map(Key::untimed)
                .map(Some)
                .collect(),
            // Records that join to different rows are not repeats of each other.
            false => (row_hashes(batch, key).into_iter().enumerate())
                .map(|(row, hash)| judged.keys.get(0, row).map(|it| Key { series: it.series.wrapping_add(hash), ..it }))
                .collect(),
        };
        let mut bad_cells: Vec<_> = gate.bad_cells(&judged).map(|(dimension, row, it)| (row, dimension, it)).collect();
        bad_cells.sort_unstable();
        bad_cells.dedup();
        Ok(Self { keys: reference_hashes(batch, key)?, records, bad_cells })
    }
}

impl Counts {
    pub fn of(Input { name, gate, chunks, .. }: Input, key: &[usize]) -> Result<Self> {
        let is_judged = |rule: &usize| gate.foreign_keys.iter().all(|key| key.rule != *rule);
        let judged: Vec<_> = (0..gate.rules().len()).filter(is_judged).map(|rule| gate.rule(rule).dimension).collect();
        let mut counts = Self {
            name: name.clone(),
            by_key: HashMap::default(),
            keyless: Group::default(),
            all: Group::default(),
            key_columns: key.len(),
            other_columns: gate.object.properties.len() - key.len(),
            is_measured: Dimension::ALL.map(|it| it == Dimension::Uniqueness || judged.contains(&it)),
        };
        let mut seen = KeyMap::spilling_past(MOST_RECORD_BYTES);
        let outcome =
            map_in_order(chunks, |chunk| Rows::of(&gate, chunk, key), |rows| counts.add(rows, key, &mut seen));
        outcome.map(|()| counts).map_err(|error| error.within(name))
    }

    fn add(&mut self, Rows { keys, records, bad_cells }: Rows, key: &[usize], seen: &mut KeyMap<0>) -> Result<()> {
        let mut bad_cells = bad_cells.into_iter().peekable();
        for (row, (hash, record)) in keys.into_iter().zip(records).enumerate() {
            let is_repeat = record.is_some_and(|record| seen.insert(record, []).is_some());
            let mut repeat = is_repeat.then_some((row, Dimension::Uniqueness, None));
            let mut faults: Option<ByDimension<Faults>> = None;
            while let Some((_, dimension, column)) = repeat.take().or_else(|| bad_cells.next_if(|it| it.0 == row)) {
                let faults = &mut faults.get_or_insert_default()[dimension as usize];
                match column {
                    None => faults.rows = 1,
                    Some(column) if key.contains(&column) => faults.key_cells += 1,
                    Some(_) => faults.other_cells += 1,
                }
            }
            hash.map_or(&mut self.keyless, |hash| self.by_key.entry(hash).or_default()).add(faults.as_ref());
            self.all.add(faults.as_ref());
        }
        if self.by_key.len() > MOST_KEYS {
            let message = format!("it has more than {} different keys", grouped(MOST_KEYS as u64));
            return Err(Error::new(ErrorKind::TooLarge, message).hint("forecast a part of it"));
        }
        seen.health()
    }
}
