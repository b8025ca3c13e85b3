//! Adds up what each key gives. A key with m rows in one input and n in another gives m × n rows, and each bad cell
//! of the first comes n times.

use weir_contract::Dimension;
use weir_core::{Error, ErrorKind, Result};
use weir_quality::check::{Scores, is_by_rows};

use super::counts::{Counts, Group};
use super::{ByDimension, Join};

pub(super) struct Joined {
    pub rows: u128,
    /// The key's count once.
    pub columns: usize,
    /// Cells, or rows where a dimension is a share of those.
    bad: ByDimension<u128>,
    pub is_measured: ByDimension<bool>,
}

/// How one input's keys meet the others'.
#[derive(Default)]
pub(super) struct Matches {
    pub unmatched_rows: u64,
    pub rows_not_in_first: u64,
    /// Among the keys that an earlier input has too.
    pub repeated_keys: u64,
    pub most_rows: u64,
}

pub(super) fn matches(inputs: &[Counts]) -> Vec<Matches> {
    let of_input = |(place, input): (usize, &Counts)| {
        let mut matches = Matches::default();
        for (key, Group { rows, .. }) in &input.by_key {
            let has = |other: usize| other == place || inputs[other].by_key.contains_key(key);
            matches.unmatched_rows += if (0..inputs.len()).all(has) { 0 } else { *rows };
            matches.rows_not_in_first += if has(0) { 0 } else { *rows };
            if *rows > 1 && (0..place).any(has) {
                (matches.repeated_keys, matches.most_rows) = (matches.repeated_keys + 1, matches.most_rows.max(*rows));
            }
        }
        matches
    };
    inputs.iter().enumerate().map(of_input).collect()
}

impl Joined {
    fn empty(inputs: &[Counts]) -> Self {
        Self {
            rows: 0,
            columns: inputs[0].key_columns + inputs.iter().map(|input| input.other_columns).sum::<usize>(),
            bad: Default::default(),
            is_measured: Dimension::ALL.map(|it| inputs.iter().any(|input| input.is_measured[it as usize])),
        }
    }

    pub fn of_one(input: &Counts) -> Result<Self> {
        let mut alone = Self::empty(std::slice::from_ref(input));
        alone.add(&[&input.all], 0).map(|()| alone)
    }

    pub fn of(inputs: &[Counts], join: Join) -> Result<Self> {
        let (mut joined, mut groups) = (Self::empty(inputs), Vec::new());
        for (place, input) in inputs.iter().enumerate().filter(|(place, _)| *place == 0 || join.keeps(*place)) {
            let is_first = |key: &&u128| inputs[..place].iter().all(|earlier| !earlier.by_key.contains_key(*key));
            for key in input.by_key.keys().filter(is_first) {
                let mut padded = 0;
                groups.clear();
                for other in inputs {
                    other.by_key.get(key).map_or_else(|| padded += other.other_columns, |group| groups.push(group));
                }
                if groups.len() == inputs.len() || join.keeps(place) {
                    joined.add(&groups, padded)?;
                }
            }
            if join.keeps(place) {
                joined.add(&[&input.keyless], joined.columns - input.key_columns - input.other_columns)?;
            }
        }
        Ok(joined)
    }

    fn cells_per_row(&self, dimension: Dimension) -> u128 {
        if is_by_rows(dimension) { 1 } else { self.columns as u128 }
    }

    /// Every combination of the groups' rows, each with so many padded cells. The key's cells are the first group's.
    fn add(&mut self, groups: &[&Group], padded: usize) -> Result<()> {
        // No figure below exceeds the number of cells.
        let rows = groups.iter().try_fold(1_u128, |rows, group| rows.checked_mul(group.rows.into()));
        let total = rows.and_then(|rows| self.rows.checked_add(rows));
        let (rows, total) =
            rows.zip(total.filter(|total| total.checked_mul(self.columns as u128).is_some())).ok_or_else(|| {
                Error::new(ErrorKind::TooLarge, "the join would have more than 10^38 cells").hint("check its key")
            })?;
        self.rows = total;
        self.is_measured[Dimension::Completeness as usize] |= padded > 0 && rows > 0;
        if padded == 0 && !groups.iter().any(|group| group.has_faults()) {
            return Ok(());
        }
        for dimension in Dimension::ALL {
            let sound = |group: &Group| u128::from(group.rows - group.faults(dimension).rows);
            let sound_rows: u128 = groups.iter().map(|group| sound(group)).product();
            let mut bad = (rows - sound_rows) * self.cells_per_row(dimension);
            for (place, group) in groups.iter().enumerate().filter(|_| sound_rows > 0) {
                let faults = group.faults(dimension);
                let cells = faults.other_cells + if place == 0 { faults.key_cells } else { 0 };
                bad += u128::from(cells) * (sound_rows / sound(group));
            }
            if dimension == Dimension::Completeness {
                bad += sound_rows * padded as u128;
            }
            self.bad[dimension as usize] += bad;
        }
        Ok(())
    }

    pub fn scores(&self) -> Scores {
        let score = |it: Dimension| 1.0 - self.bad[it as usize] as f64 / (self.rows * self.cells_per_row(it)) as f64;
        Dimension::ALL.map(|it| (it, (self.rows > 0 && self.is_measured[it as usize]).then(|| score(it)))).into()
    }
}
