//! The gate has two stages. [`Gate::judge`] applies all that one record can be held to alone, on any thread.
//! [`Gate::admit`] then takes records in order and settles their keys.

mod admit;
mod arena;
mod compile;
mod context;
mod folds;
mod formats;
mod hash;
mod judged;
mod key_map;
mod keys;
mod partners;
mod predicate;
mod referenced;
mod values;

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use weir_contract::{Diagnostic, Dimension, Level, Object, Reference, Rule, Severity, Threshold};
use weir_core::Result;
use weir_format::{Decoded, Decoder};
use weir_sql::Condition;

pub use self::admit::{Change, Holder, Ledger, Op, Outcome};
use self::context::Copying;
pub use self::context::{Found, Surroundings};
pub use self::folds::Folds;
pub use self::hash::{partitions, reference_hashes, row_hashes};
pub use self::judged::{Hit, Judged, LABEL_SEPARATOR, Reason, rule_label};
pub use self::key_map::KeyMap;
pub use self::keys::{Key, Keyer, Keys, Unique};
use self::predicate::Predicate;
pub use self::referenced::Referenced;
use self::referenced::surroundings;
use self::values::Values;

/// A rule as reports and rejections name it.
#[derive(Debug, Clone)]
pub struct RuleInfo {
    pub property: Option<String>,
    /// The top-level property that holds `property`.
    pub column: Option<usize>,
    pub name: String,
    /// What is wrong with an offending value, as the rest of a sentence that starts with it.
    pub complaint: String,
    pub description: Option<String>,
    pub dimension: Dimension,
    pub severity: Severity,
    pub threshold: Threshold,
    pub is_sensitive: bool,
}

impl RuleInfo {
    /// Whether one offending row is turned away. A rule with a tolerance is about many rows, and is only counted.
    pub fn rejects(&self) -> bool {
        self.severity == Severity::Error && self.threshold.allows_none()
    }

    pub fn warns(&self) -> bool {
        self.severity == Severity::Warning && self.threshold.allows_none()
    }
}

#[derive(Debug)]
enum Test {
    /// Broken where the decoder found a fault: in the record as a whole, or at the rule's property.
    Decodes,
    NoUndeclared,
    /// Broken where the predicate holds for a value at these steps into a record.
    Values(Vec<usize>, Predicate),
    Expression(Condition),
    /// An index into `Gate::foreign_keys`.
    Refers(usize),
    /// Broken where the entity that has the record's context is not there.
    EntityExists,
    /// Judged in the second stage.
    Unique,
    /// Judged once the sender is known.
    Partner,
}

#[derive(Debug)]
struct RowRule {
    info: RuleInfo,
    test: Test,
    filter: Option<Condition>,
}

#[derive(Debug)]
pub struct ForeignKey {
    pub rule: usize,
    pub columns: Vec<usize>,
    pub to: Reference,
}

#[derive(Debug)]
pub struct Gate {
    pub object: Object,
    pub decoder: Decoder,
    pub keyer: Keyer,
    pub foreign_keys: Vec<ForeignKey>,
    /// Rules that only the data as a whole can break, and those that cannot be checked.
    pub table_rules: Vec<Rule>,
    rules: Vec<RowRule>,
    /// The last of the rules, if the contract has a `partner`.
    partner_rule: Option<usize>,
    copying: Option<Copying>,
}

impl Gate {
    /// `None` if any of the diagnostics that it adds is an error.
    pub fn new(object: &Object, diagnostics: &mut Vec<Diagnostic>) -> Option<Self> {
        let decoder = Decoder::new(object).map_err(|diagnostic| diagnostics.push(diagnostic)).ok()?;
        let before = diagnostics.len();
        let gate = compile::gate(object, decoder, diagnostics);
        diagnostics[before..].iter().all(|diagnostic| diagnostic.level < Level::Error).then_some(gate)
    }

    /// Those that hold whoever sends the records.
    pub fn rules(&self) -> impl ExactSizeIterator<Item = &RuleInfo> {
        self.rules[..self.partner_rule.unwrap_or(self.rules.len())].iter().map(|rule| &rule.info)
    }

    pub fn rule(&self, index: usize) -> &RuleInfo {
        &self.rules[index].info
    }

    /// Whether the rule cannot run for want of entities. `is_present` says which columns the data itself has.
    pub fn lacks_context(&self, rule: usize, referenced: &[Referenced], is_present: &[bool]) -> bool {
        let Some(copying) = self.copying.as_ref().filter(|_| surroundings(referenced).is_none()) else { return false };
        let RowRule { info, test, filter } = &self.rules[rule];
        let conditions = filter.iter().chain(if let Test::Expression(it) = test { Some(it) } else { None });
        let named = conditions.flat_map(Condition::columns).filter_map(|name| self.object.index_of(name));
        matches!(test, Test::EntityExists)
            || named.chain(info.column).any(|column| copying.columns.contains(&column) && !is_present[column])
    }

    pub fn judge(&self, mut decoded: Decoded, referenced: &[Referenced]) -> Result<Judged> {
        let copying = self.copying.as_ref().zip(surroundings(referenced));
        let unknown = copying.map(|(copying, entities)| copying.fill(&mut decoded, entities)).transpose()?;
        let faults = judged::FaultIndex::of(&decoded);
        let mut hits = Vec::new();
        let runs = |(index, _): &(usize, _)| !self.lacks_context(*index, referenced, &decoded.present);
        for (index, rule) in self.rules.iter().enumerate().filter(runs) {
            let Some(mut hit) = self.apply(rule, &decoded, &faults, referenced, unknown.as_ref())? else { continue };
            let is_key = rule
                .info
                .column
                .is_some_and(|column| self.object.key.contains(&column) || self.keyer.version == Some(column));
            if let Some(deletes) = decoded.deletes.as_ref().filter(|_| !is_key && !matches!(rule.test, Test::Decodes)) {
                // A deletion carries only its key and version.
                hit.retain(|row| !deletes.value(row));
            }
            if let Some(filter) = &rule.filter {
                let applies = true_rows(&filter.evaluate_each(&decoded.batch, true)?);
                hit.retain(|row| applies.value(row));
            }
            if !hit.is_empty() {
                hits.push((index, hit));
            }
        }
        let mut rejected = vec![false; decoded.rows()];
        for (_, hit) in hits.iter().filter(|(rule, _)| self.rule(*rule).rejects()) {
            hit.rows().for_each(|row| rejected[row] = true);
        }
        let keys = self.keyer.keys(&decoded.batch, decoded.extra.as_ref(), decoded.nanos.as_ref())?;
        Ok(Judged { decoded, hits, rejected, keys })
    }

    fn apply(
        &self,
        rule: &RowRule,
        decoded: &Decoded,
        faults: &judged::FaultIndex,
        referenced: &[Referenced],
        unknown: Option<&BooleanBuffer>,
    ) -> Result<Option<Hit>> {
        let path = rule.info.property.as_deref();
        let shown_column = || rule.info.column.map(|column| decoded.batch.column(column).clone());
        let mut hit = match &rule.test {
            Test::Unique | Test::Partner => return Ok(None),
            Test::Decodes => return Ok(Some(faults.hit(path))),
            Test::NoUndeclared => match &decoded.extra {
                Some(extra) => Hit::in_rows(&values::valid_rows(extra), Some(Arc::new(extra.clone()))),
                None => return Ok(None),
            },
            Test::Values(steps, predicate) => {
                let values = Values::at(&decoded.batch, steps);
                values.hit(&predicate.offenders(&values.array)?)
            }
            Test::Expression(condition) => {
                let answers = condition.evaluate_each(&decoded.batch, false)?;
                Hit::in_rows(&(&!answers.values() & &values::valid_rows(&answers)), shown_column())
            }
            Test::EntityExists => return Ok(unknown.map(|rows| Hit::in_rows(rows, shown_column()))),
            Test::Refers(index) => {
                let Some(Referenced::Values(known)) = referenced.get(*index) else { return Ok(None) };
                let columns = &self.foreign_keys[*index].columns;
                let hashes = reference_hashes(&decoded.batch, columns)?;
                let orphans = hashes.iter().map(|hash| hash.is_some_and(|hash| !known.contains(&hash))).collect();
                Hit::in_rows(&orphans, values::tuple(&decoded.batch, columns))
            }
        };
        if !hit.is_empty() && !decoded.faults.is_empty() {
            // What could not be read is null in the batch, and has been reported once already.
            let counts_nulls = matches!(&rule.test, Test::Values(_, predicate) if predicate.counts_nulls());
            hit.retain(|row| !(faults.covers(None, row) || (counts_nulls && faults.covers(path, row))));
        }
        Ok(Some(hit))
    }
}

fn true_rows(answers: &arrow::array::BooleanArray) -> BooleanBuffer {
    answers.values() & &values::valid_rows(answers)
}
