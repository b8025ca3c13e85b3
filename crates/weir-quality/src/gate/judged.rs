//! What the first stage found, and the reasons that it gives.

use arrow::array::{ArrayRef, AsArray, StringViewArray, TimestampMicrosecondArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, take_record_batch};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use weir_contract::Dimension;
use weir_core::{Context, Result, text};
use weir_format::{Decoded, Renderer, series_names, timestamp_type};

use super::{Gate, Keys, Outcome, Test, values};
use crate::check::is_by_rows;

/// A record that breaks more rules than this is explained well enough.
const MOST_REASONS: usize = 20;

#[derive(Debug)]
pub struct Judged {
    pub decoded: Decoded,
    /// The rules that some row breaks, by their index in the gate.
    pub hits: Vec<(usize, Hit)>,
    pub rejected: Vec<bool>,
    pub keys: Keys,
}

/// The rows that break one rule.
#[derive(Debug, Default)]
pub struct Hit {
    /// In row order: each row, and where its first offending value is in `values` or among the decoder's faults.
    offences: Vec<(u32, u32)>,
    values: Option<ArrayRef>,
}

/// Why a record was turned away or flagged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub property: Option<String>,
    pub rule: String,
    /// As it was written if it could not be read, and else as it was read. Left out for a sensitive property.
    pub value: Option<String>,
    pub message: String,
}

impl Hit {
    pub(super) fn new(offences: impl Iterator<Item = (u32, u32)>, values: Option<ArrayRef>) -> Self {
        let mut offences: Vec<_> = offences.collect();
        offences.dedup_by_key(|(row, _)| *row);
        Self { offences, values }
    }

    pub(super) fn in_rows(rows: &BooleanBuffer, values: Option<ArrayRef>) -> Self {
        Self::new(rows.set_indices_u32().map(|row| (row, row)), values)
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = usize> {
        self.offences.iter().map(|(row, _)| *row as usize)
    }

    pub fn is_empty(&self) -> bool {
        self.offences.is_empty()
    }

    pub(super) fn retain(&mut self, keeps: impl Fn(usize) -> bool) {
        self.offences.retain(|(row, _)| keeps(*row as usize));
    }

    fn index_at(&self, row: usize) -> Option<usize> {
        let found = self.offences.binary_search_by_key(&(row as u32), |(row, _)| *row);
        found.ok().map(|found| self.offences[found].1 as usize)
    }
}

/// The decoder's faults by path, each list in row order.
pub(super) struct FaultIndex<'a>(HashMap<Option<&'a str>, Vec<(u32, u32)>>);

impl<'a> FaultIndex<'a> {
    pub fn of(decoded: &'a Decoded) -> Self {
        let mut by_path: HashMap<_, Vec<_>> = HashMap::default();
        for (index, fault) in decoded.faults.iter().enumerate() {
            by_path.entry(fault.path.as_deref()).or_default().push((fault.row, index as u32));
        }
        by_path.values_mut().for_each(|faults| faults.sort_unstable());
        Self(by_path)
    }

    pub fn hit(&self, path: Option<&'a str>) -> Hit {
        Hit::new(self.0.get(&path).into_iter().flatten().copied(), None)
    }

    pub fn covers(&self, path: Option<&'a str>, row: usize) -> bool {
        self.0.get(&path).is_some_and(|faults| faults.binary_search_by_key(&(row as u32), |(row, _)| *row).is_ok())
    }
}

impl Gate {
    /// The dimension, row and column of each offence. One in a row as a whole has no column.
    pub fn bad_cells(&self, judged: &Judged) -> impl Iterator<Item = (Dimension, usize, Option<usize>)> {
        judged.hits.iter().flat_map(|(rule, hit)| {
            let info = self.rule(*rule);
            hit.rows().map(|row| (info.dimension, row, info.column.filter(|_| !is_by_rows(info.dimension))))
        })
    }

    /// Why `row` breaks the rule of one of `judged.hits`, if it does.
    pub fn reason(&self, judged: &Judged, (rule, hit): &(usize, Hit), row: usize) -> Option<Reason> {
        let index = hit.index_at(row)?;
        Some(match self.rules[*rule].test {
            Test::Decodes => {
                let fault = &judged.decoded.faults[index];
                self.worded(*rule, fault.value.clone(), &fault.message)
            }
            _ => self.worded(*rule, shown(hit.values.as_ref(), index), &self.rule(*rule).complaint),
        })
    }

    /// Why `row` breaks the gate's unique constraint number `unique`.
    pub fn repeat_reason(&self, judged: &Judged, unique: usize, row: usize, complaint: &str) -> Reason {
        let unique = &self.keyer.uniques[unique];
        self.worded(unique.rule, shown(values::tuple(&judged.decoded.batch, &unique.columns).as_ref(), row), complaint)
    }

    /// Why a row was not accepted.
    pub fn reasons(&self, judged: &Judged, row: usize, outcome: Outcome) -> Vec<Reason> {
        match outcome {
            Outcome::Accepted(_) => Vec::new(),
            Outcome::Duplicate { unique } => vec![self.repeat_reason(judged, unique, row, "repeats an earlier record")],
            Outcome::Conflict { unique } => {
                vec![self.repeat_reason(judged, unique, row, "is held by an earlier record with other content")]
            }
            Outcome::Rejected => {
                let hits = judged.hits.iter().filter(|(rule, _)| self.rule(*rule).rejects());
                hits.filter_map(|hit| self.reason(judged, hit, row)).take(MOST_REASONS).collect()
            }
        }
    }

    /// Whose some rows are, and when they are from, as far as that could be read.
    pub fn series_and_times(
        &self,
        judged: &Judged,
        rows: impl Iterator<Item = usize>,
    ) -> Result<(StringViewArray, TimestampMicrosecondArray)> {
        const PLACING: &str = "placing rejected records";
        let rows = UInt32Array::from_iter_values(rows.map(|row| row as u32));
        let Some(time) = self.object.time_column().filter(|_| !rows.is_empty()) else {
            return Ok((StringViewArray::new_null(rows.len()), TimestampMicrosecondArray::new_null(rows.len())));
        };
        let columns = [self.object.series_columns(), vec![time]].concat();
        let chosen =
            judged.decoded.batch.project(&columns).and_then(|it| take_record_batch(&it, &rows)).context(PLACING)?;
        let times = cast(chosen.column(columns.len() - 1), &timestamp_type()).context(PLACING)?;
        Ok((series_names(&chosen, &Vec::from_iter(0..columns.len() - 1))?, times.as_primitive().clone()))
    }

    /// For each row, the labels of the rules of severity `warning` that it breaks. `None` if no row has any.
    pub fn warnings(&self, judged: &Judged) -> Option<Vec<Option<String>>> {
        let mut warnings = None;
        for (rule, hit) in
            judged.hits.iter().map(|(rule, hit)| (self.rule(*rule), hit)).filter(|(rule, _)| rule.warns())
        {
            let label = rule_label(rule.property.as_deref(), &rule.name);
            for row in hit.rows() {
                match &mut warnings.get_or_insert_with(|| vec![None; judged.decoded.rows()])[row] {
                    Some(earlier) => *earlier = format!("{earlier}{LABEL_SEPARATOR}{label}"),
                    first => *first = Some(label.clone()),
                }
            }
        }
        warnings
    }

    fn worded(&self, rule: usize, value: Option<String>, complaint: &str) -> Reason {
        let rule = self.rule(rule);
        let value = value.filter(|_| !rule.is_sensitive);
        let shown_value = value.as_ref().map(|value| format!("`{value}`"));
        let subject: Vec<_> = rule.property.clone().into_iter().chain(shown_value).collect();
        let message =
            if subject.is_empty() { complaint.to_owned() } else { format!("{} {complaint}", subject.join(": ")) };
        Reason { property: rule.property.clone(), rule: rule.name.clone(), value, message }
    }
}

/// Between the labels of the rules that one record breaks.
pub const LABEL_SEPARATOR: &str = "; ";

pub fn rule_label(property: Option<&str>, rule: &str) -> String {
    property.map_or_else(|| rule.to_owned(), |property| format!("{property}: {rule}"))
}

fn shown(values: Option<&ArrayRef>, index: usize) -> Option<String> {
    Renderer::new(values?).ok()?.text(index).map(|value| text::clipped(&value))
}
