//! A contract's rules over many rows, on a stream: which are judged when, and on which rows.

use std::ops::Range;

use futures::TryStreamExt;
use weir_contract::{Aggregate, Check, Comparison, Mode, Object, Rule, Severity};
use weir_core::{Context, Result};
use weir_quality::check::{RuleReport, Verdict, WindowCheck};
use weir_sql::sql_error;
use weir_stream::{Snapshot, View};

use crate::Host;
use crate::incident::{RULE, Symptom};
use crate::queries::{time_sql, within};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// On the rows of each window, while it fills.
    Filling,
    /// On the rows of each window, once it is complete.
    Complete,
    /// On all rows, whenever they change.
    Change,
    /// On all rows.
    Schedule,
    /// By the newest event time, all the time.
    Clock,
}

/// Master data has no windows to speak of: its rules are about the table as it stands.
pub(crate) fn is_table(object: &Object) -> bool {
    object.settings.mode == Mode::Upsert && object.time_column().is_none_or(|time| !object.key.contains(&time))
}

/// `None` for a rule about a file's columns, which a stream has only as its contract says.
pub(crate) fn occasion(rule: &Rule, object: &Object) -> Option<Occasion> {
    let time = object.time_column().map(|column| &object.properties[column].name);
    let is_ceiling =
        matches!(rule.threshold.comparison, Comparison::Is(0.0) | Comparison::AtMost(_) | Comparison::Below(_));
    let is_floor = matches!(rule.threshold.comparison, Comparison::AtLeast(_) | Comparison::Above(_));
    // More rows can mend a count that is too low, so that has to wait for all of them.
    let can_fail_early = match &rule.check {
        Check::Aggregate(Aggregate::Min) => is_floor,
        Check::Aggregate(Aggregate::Max | Aggregate::Count | Aggregate::DistinctCount)
        | Check::RowCount
        | Check::Sql(_) => is_ceiling,
        Check::Aggregate(Aggregate::Sum) | Check::Contains(_) | Check::Reconcile { .. } => false,
        _ => true,
    };
    Some(match rule.check {
        Check::Columns { .. } | Check::ColumnCount => return None,
        _ if rule.schedule.is_some() => Occasion::Schedule,
        Check::Freshness(_) if rule.property.as_ref() == time => Occasion::Clock,
        Check::Freshness(_) => Occasion::Schedule,
        _ if is_table(object) => Occasion::Change,
        _ if can_fail_early => Occasion::Filling,
        _ => Occasion::Complete,
    })
}

/// Each rule's report and its bad cells, on the rows of some times or on all.
pub(crate) async fn judge(
    host: &dyn Host,
    snapshot: &Snapshot,
    rules: Vec<Rule>,
    times: Option<&Range<i64>>,
) -> Result<Vec<(RuleReport, Option<u64>)>> {
    if rules.is_empty() {
        return Ok(Vec::new());
    }
    let gate = &snapshot.definition.gate;
    let condition = |object: &Object| {
        times.filter(|_| !is_table(object)).map_or("true".to_owned(), |it| within(&time_sql(object), it))
    };
    let mut others = Vec::new();
    for other in host.streams().iter().map(|it| it.snapshot()).filter(|it| it.definition.id != snapshot.definition.id) {
        let object = &other.definition.gate.object;
        let is_compared = |it: &Rule| matches!(&it.check, Check::Reconcile { with } if with.named_in([object]).is_ok());
        if rules.iter().any(is_compared) {
            others.push((other.definition.gate.clone(), other.view_where(host.sql(), &condition(object)).await?));
        } else if rules.iter().any(|rule| matches!(rule.check, Check::Sql(_))) {
            others.push((other.definition.gate.clone(), other.view(View::Current)?));
        }
    }
    let mut batches = match rules.iter().any(|rule| matches!(rule.check, Check::Order { .. })) {
        true => snapshot.current_in_order(host.sql(), &condition(&gate.object)).await?,
        false => snapshot.current(host.sql(), &condition(&gate.object)).await?,
    };
    let (mut check, declared) =
        (WindowCheck::new(gate, rules, host.referenced(gate).await?)?, Vec::from_iter(0..gate.object.properties.len()));
    while let Some(batch) = batches.try_next().await.map_err(sql_error)? {
        check.take(batch.project(&declared).context("judging a window")?)?;
    }
    check.finish(host.sql(), others).await
}

/// A rule that could not run has not passed. `label` is as in `system.results`.
pub(crate) fn symptom(report: &RuleReport, label: &str, at: i64, holds: bool) -> Symptom {
    let fault = (report.verdict != Verdict::Pass).then(|| match report.measured {
        None if report.violations > 0 && !report.samples.is_empty() => {
            format!("{} ({}), such as: {}", report.message, report.violations, report.samples[0].message)
        }
        _ => report.message.clone(),
    });
    let name = label.rsplit(": ").next().unwrap_or(label);
    let symptom = Symptom::verdict(&format!("{RULE}{name}"), report.property.as_deref(), at, fault);
    Symptom { is_blocking: holds && report.severity == Severity::Error, ..symptom }
}
