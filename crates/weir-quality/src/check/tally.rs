//! Takes one object's judged batches in order, and counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexSet;
use weir_contract::{Dimension, Threshold};
use weir_core::{Result, text};

use super::ledger::CheckLedger;
use super::report::Share;
use super::{ObjectReport, Report, RuleReport, Sample, Verdict};
use crate::{Folds, Gate, Judged, Key, Outcome, Reason, Referenced, RuleInfo};

pub(super) const MOST_SAMPLES: usize = 10;
const WARMED_ROWS: usize = 256;
const MOST_COLUMN_NAMES: usize = 10_000;

pub struct Tally {
    pub(super) gate: Arc<Gate>,
    pub(super) referenced: Vec<Referenced>,
    ledger: CheckLedger,
    folds: Folds,

    /// Keys that have repeated, for the rules that count values.
    repeated: HashSet<Key>,
    counts: Vec<(u64, Vec<Sample>)>,
    bad_cells: BTreeMap<Dimension, u64>,
    pub rows: u64,
    pub quarantined: u64,
    pub duplicates: u64,
    /// Each input's name, if it needs one, and the number of data rows before it.
    inputs: Vec<(Option<String>, u64)>,
    pub(super) source_rows: u64,
    pub(super) notices: Vec<String>,
    present: Vec<bool>,
    undeclared: IndexSet<String>,
    pub(super) columns: IndexSet<String>,
    /// The verdicts on rules over the whole table, and the cells that each found bad.
    pub(super) table_reports: Vec<(RuleReport, Option<u64>)>,
}

/// What became of a batch's rows.
pub struct Taken {
    /// The rows that were not accepted, in order.
    pub refused: Vec<(usize, Outcome)>,
    /// The input's data rows before this batch.
    pub rows_before: u64,
}

impl Tally {
    pub fn new(gate: Arc<Gate>, referenced: Vec<Referenced>) -> Self {
        Self {
            referenced,
            ledger: CheckLedger::new(gate.keyer.mode),
            folds: Folds::new(),

            repeated: HashSet::default(),
            counts: vec![(0, Vec::new()); gate.rules().len()],
            bad_cells: BTreeMap::new(),
            rows: 0,
            quarantined: 0,
            duplicates: 0,
            inputs: vec![(None, 0)],
            source_rows: 0,
            notices: Vec::new(),
            present: vec![false; gate.object.properties.len()],
            undeclared: IndexSet::new(),
            columns: IndexSet::new(),
            table_reports: Vec::new(),
            gate: gate.clone(),
        }
    }

    pub(super) fn start_input(&mut self, name: Option<String>) {
        self.inputs.push((name, self.source_rows));
    }

    /// `number` counts the data rows of all inputs together, from 1.
    pub(super) fn sample(&self, number: u64, value: Option<String>, message: String) -> Sample {
        let (file, rows_before) =
            self.inputs[self.inputs.partition_point(|(_, before)| *before < number).max(1) - 1].clone();
        Sample { row: number - rows_before, file, value, message }
    }

    pub fn take(&mut self, judged: Judged) -> Result<(Judged, Taken)> {
        let gate = self.gate.clone();
        let judged = gate.settle_folds(judged, &self.referenced, &Folds::new(), &mut self.folds)?;
        let decoded = &judged.decoded;
        self.present.iter_mut().zip(&decoded.present).for_each(|(known, present)| *known |= present);
        for (known, names) in [(&mut self.undeclared, &decoded.undeclared), (&mut self.columns, &decoded.columns)] {
            known.extend(names.iter().take(MOST_COLUMN_NAMES.saturating_sub(known.len())).cloned());
        }

        // A cell that breaks two rules of one dimension is still one bad cell.
        let mut bad_cells: Vec<_> = gate.bad_cells(&judged).collect();
        for hit @ (rule, rows) in &judged.hits {
            for row in rows.rows() {
                self.count(*rule, &judged, row, || gate.reason(&judged, hit, row));
            }
        }

        let mut refused = Vec::new();
        for row in 0..decoded.rows() {
            for unique in (0..gate.keyer.uniques.len()).filter(|_| row % WARMED_ROWS == 0) {
                let rows = row..decoded.rows().min(row + WARMED_ROWS);
                self.ledger.warm(rows.filter_map(|row| judged.keys.get(unique, row)));
            }
            let outcome = gate.admit(&judged, row, 0, false, &mut self.ledger)?;
            let is_plainly_new = matches!(outcome, Outcome::Accepted(change) if change.op == crate::Op::Insert);
            if !is_plainly_new || !self.ledger.claimed_after_refusal.is_empty() {
                self.count_repeats(&judged, row, outcome, &mut bad_cells);
            }
            match outcome {
                Outcome::Accepted(_) => continue,
                Outcome::Duplicate { .. } => self.duplicates += 1,
                Outcome::Conflict { .. } | Outcome::Rejected => self.quarantined += 1,
            }
            refused.push((row, outcome));
        }

        self.ledger.health()?;

        bad_cells.sort();
        for cells in bad_cells.chunk_by_mut(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let (dimension, _, first_column) = cells[0];
            let distinct = cells.chunk_by(|a, b| a == b).count() as u64;
            *self.bad_cells.entry(dimension).or_default() +=
                first_column.map_or(self.cells_per_row(dimension), |_| distinct);
        }
        let rows_before = self.source_rows - self.inputs.last().map_or(0, |(_, before)| *before);
        self.rows += decoded.rows() as u64;
        self.source_rows += decoded.source_rows as u64;
        Ok((judged, Taken { refused, rows_before }))
    }

    /// Counts as SQL would: each repeat of a key after its first row, whatever became of either.
    fn count_repeats(
        &mut self,
        judged: &Judged,
        row: usize,
        outcome: Outcome,
        bad_cells: &mut Vec<(Dimension, usize, Option<usize>)>,
    ) {
        for index in 0..self.gate.keyer.uniques.len() {
            let Some(key) = judged.keys.get(index, row) else { continue };
            let is_repeat = match outcome {
                Outcome::Accepted(change) => {
                    (index == 0 && matches!(change.op, crate::Op::Update | crate::Op::Stale))
                        || self.ledger.claimed_after_refusal.contains(&key)
                }
                // A newer version of a record keeps its other unique values.
                Outcome::Duplicate { .. } if index > 0 && self.gate.keyer.mode == weir_contract::Mode::Upsert => false,
                _ => self.ledger.see(key),
            };
            if is_repeat {
                let gate = self.gate.clone();
                let unique = &gate.keyer.uniques[index];
                bad_cells.push((gate.rule(unique.rule).dimension, row, None));
                if !unique.counts_values || self.repeated.insert(key) {
                    self.count(unique.rule, judged, row, || {
                        Some(gate.repeat_reason(judged, index, row, "repeats an earlier row"))
                    });
                }
            }
        }
        self.ledger.claimed_after_refusal.clear();
    }

    fn count(&mut self, rule: usize, judged: &Judged, row: usize, reason: impl FnOnce() -> Option<Reason>) {
        self.counts[rule].0 += 1;
        if self.counts[rule].1.len() < MOST_SAMPLES
            && let Some(reason) = reason()
        {
            let sample =
                self.sample(self.source_rows + judged.decoded.source_row(row) as u64 + 1, reason.value, reason.message);
            self.counts[rule].1.push(sample);
        }
    }

    fn cells_per_row(&self, dimension: Dimension) -> u64 {
        if is_by_rows(dimension) { 1 } else { self.gate.object.properties.len().max(1) as u64 }
    }

    /// A JSON file with no records names no columns, and so lacks none.
    pub(super) fn is_absent(&self, column: usize) -> bool {
        !self.present[column] && (self.rows > 0 || !self.columns.is_empty())
    }

    /// Each rule that turns rows away and how many it did, most first.
    pub fn causes(&self) -> Vec<(&RuleInfo, u64)> {
        let rules = self.gate.rules().zip(&self.counts).map(|(rule, (count, _))| (rule, *count));
        let mut causes: Vec<_> = rules.filter(|(rule, count)| rule.rejects() && *count > 0).collect();
        causes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        causes
    }

    pub(super) fn rule_report(&self, index: usize) -> Option<RuleReport> {
        let (info, (violations, samples)) = (self.gate.rule(index), self.counts[index].clone());
        let mut report = RuleReport {
            object: self.gate.object.name.clone(),
            property: info.property.clone(),
            rule: info.name.clone(),
            dimension: info.dimension,
            severity: info.severity,
            verdict: Verdict::Pass,
            checked: true,
            violations,
            measured: None,
            message: info.complaint.clone(),
            description: info.description.clone(),
            samples,
        };
        let unknown_key = self
            .gate
            .foreign_keys
            .iter()
            .zip(&self.referenced)
            .find(|(key, known)| key.rule == index && known.is(&Referenced::Unavailable));
        if let Some((key, _)) = unknown_key {
            let message = format!("not checked: there is no data for {}", key.to.object);
            return Some(RuleReport { verdict: Verdict::Warn, checked: false, message, ..report });
        }
        if self.gate.lacks_context(index, &self.referenced, &self.present) {
            let message = "not checked: it needs entities, which only a server has".to_owned();
            return (info.name != "type").then_some(RuleReport {
                verdict: Verdict::Warn,
                checked: false,
                message,
                ..report
            });
        }
        if let Some(property) =
            info.column.filter(|column| self.is_absent(*column)).map(|it| &self.gate.object.properties[it])
        {
            if info.name == "required" && info.property.as_ref() == Some(&property.name) {
                let message = "the column is absent".to_owned();
                return Some(RuleReport { verdict: Verdict::Fail, message, samples: Vec::new(), ..report });
            }
            // Nothing was there to check, unless the rule is what turns the rows away.
            if property.required || violations == 0 || !info.rejects() {
                return None;
            }
        }
        let measured = measure(violations as f64, self.rows, info.threshold);
        report.verdict = Verdict::of(info.threshold.comparison.holds(measured), info.severity);
        if !info.threshold.allows_none() {
            let unit = if info.threshold.percent { "%" } else { "" };
            report.message =
                format!("{}: {}{unit} of rows, which {}", info.complaint, rounded(measured), info.threshold);
            report.measured = Some(measured);
        }
        Some(report)
    }

    /// Adds this object to the report, and says what each dimension was measured on.
    pub(super) fn finish(mut self, report: &mut Report) -> BTreeMap<Dimension, Share> {
        let object = &self.gate.object;
        let mut rules: Vec<_> = (0..self.counts.len()).filter_map(|index| self.rule_report(index)).collect();
        let mut measured: Vec<_> = rules.iter().filter(|rule| rule.checked).map(|rule| rule.dimension).collect();
        for (rule, bad_cells) in std::mem::take(&mut self.table_reports) {
            *self.bad_cells.entry(rule.dimension).or_default() += bad_cells.unwrap_or(0);
            measured.extend(bad_cells.map(|_| rule.dimension));
            rules.push(rule);
        }
        let share = |dimension| Share {
            bad: self.bad_cells.get(&dimension).copied().unwrap_or(0),
            all: self.rows * self.cells_per_row(dimension),
        };
        let shares: BTreeMap<_, _> = measured.into_iter().map(|dimension| (dimension, share(dimension))).collect();
        report.notices.append(&mut self.notices);

        let absent =
            || object.properties.iter().enumerate().filter(|(column, _)| self.is_absent(*column)).map(|(_, it)| it);
        let optional: Vec<_> = absent().filter(|property| !property.required).map(|property| &property.name).collect();
        let undeclared: Vec<_> = self.undeclared.iter().cloned().collect();
        if !optional.is_empty() {
            report.notices.push(format!(
                "{}: optional columns that the data lacks: {}",
                object.name,
                text::listed(&optional, 20)
            ));
        }
        if !undeclared.is_empty() {
            let names = text::listed(&undeclared, 20);
            report.notices.push(format!("{}: schema drift, columns that the contract lacks: {names}", object.name));
        }
        let bad_rows = self.quarantined + self.duplicates;
        report.objects.push(ObjectReport {
            name: object.name.clone(),
            rows: self.rows,
            bad_rows,
            absent_columns: absent().map(|property| property.name.clone()).collect(),
            undeclared_columns: undeclared,
            scores: Share::scores(&shares),
        });
        report.rules.extend(rules);
        report.rows += self.rows;
        report.bad_rows += bad_rows;
        report.accepted += self.rows - bad_rows;
        report.quarantined += self.quarantined;
        report.duplicates += self.duplicates;
        shares
    }
}

/// The others are shares of cells.
pub fn is_by_rows(dimension: Dimension) -> bool {
    matches!(dimension, Dimension::Timeliness | Dimension::Uniqueness)
}

/// A count as its rule compares it. Multiplying first keeps 7 of 100 at exactly 7%.
pub(super) fn measure(count: f64, rows: u64, threshold: Threshold) -> f64 {
    if threshold.percent && count != 0.0 { count * 100.0 / rows as f64 } else { count }
}

/// For messages only: comparisons use every digit.
pub(super) fn rounded(number: f64) -> f64 {
    format!("{number:.9e}").parse().unwrap_or(number)
}
