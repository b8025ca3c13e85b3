//! Rules over many rows, judged on some of a stream's rows as they would be on a file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use weir_contract::{Check, Rule};
use weir_core::Result;
use weir_sql::{SqlEngine, TableProvider};

use super::spool::{Place, Spool, Spooled};
use super::table_rules::Judge;
use super::{RuleReport, Tally, table_sql};
use crate::Gate;

pub struct WindowCheck {
    tally: Tally,
    spool: Option<Spool>,
    rules: Vec<Rule>,
}

impl Gate {
    /// The rules that no one record can break: those over the table, and those that allow some offenders.
    pub fn rules_over_many(&self) -> impl Iterator<Item = &Rule> {
        let is_counted = |rule: &Rule| self.rules().any(|it| !it.threshold.allows_none() && it.stands_for(rule));
        let is_table_rule = |rule: &Rule| self.table_rules.contains(rule) && !matches!(rule.check, Check::Unchecked(_));
        self.object.rules.iter().filter(move |rule| is_counted(rule) || is_table_rule(rule))
    }
}

impl crate::RuleInfo {
    fn stands_for(&self, rule: &Rule) -> bool {
        let is_in_place = self.property == rule.property || matches!(rule.check, Check::ForeignKey { .. });
        is_in_place && self.name == rule.label && self.threshold == rule.threshold
    }
}

impl WindowCheck {
    /// `rules` are among the gate's `rules_over_many`.
    pub fn new(gate: &Arc<Gate>, rules: Vec<Rule>, referenced: Vec<crate::Referenced>) -> Result<Self> {
        let needs_rows = rules.iter().any(|rule| gate.table_rules.contains(rule) && table_sql::reads_rows(rule));
        let spool = needs_rows.then(|| Spool::new(gate, None)).transpose()?;
        Ok(Self { tally: Tally::new(gate.clone(), referenced), spool, rules })
    }

    /// Stored rows, with the contract's columns.
    pub fn take(&mut self, rows: RecordBatch) -> Result<()> {
        let gate = self.tally.gate.clone();
        let judged = gate.judge(gate.decoder.decode(rows.into())?, &self.tally.referenced)?;
        let (judged, _) = self.tally.take(judged)?;
        self.spool.iter_mut().try_for_each(|spool| spool.write(&judged.decoded))
    }

    /// Each rule's report, and how many cells it found bad if it looked at cells. `others` are the tables that rules name.
    pub async fn finish(
        self,
        engine: &SqlEngine,
        others: Vec<(Arc<Gate>, Arc<dyn TableProvider>)>,
    ) -> Result<Vec<(RuleReport, Option<u64>)>> {
        let (tally, gate) = (&self.tally, &self.tally.gate);
        let mut tables: Vec<_> = self.spool.map(Spool::finish).transpose()?.into_iter().collect();
        for (other, table) in others {
            let named = gate.object.references().filter(|to| to.named_in([&other.object]).is_ok());
            let foreign_file = named.filter_map(|to| to.file.clone()).next();
            tables.push(Spooled { gate: other, foreign_file, rows: Place::Table(table) });
        }
        let (judge, mut reports) = (Judge { tables, engine }, Vec::new());
        for rule in &self.rules {
            match gate.rules().position(|it| !it.threshold.allows_none() && it.stands_for(rule)) {
                Some(index) => reports.extend(tally.rule_report(index).map(|it| (it.clone(), Some(it.violations)))),
                None => reports.push(judge.report(tally, rule).await),
            }
        }
        Ok(reports)
    }
}
