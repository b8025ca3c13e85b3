//! Checks that were made elsewhere, kept beside the windows of streams.

use weir_core::{Error, Result, clock, text};
use weir_quality::check::{Report, Verdict};

use crate::incident::Symptom;
use crate::tables::{OWN_SOURCE, ResultRow, ScoreRow, write};
use crate::{Host, Time, rules};

const MOST_OBJECTS: usize = 1000;

/// Stores each object's scores and results under the check's name, and opens or resolves its incidents.
///
/// A report with the verdict `error` and no rules is of a check that could not run; its notices say why.
pub async fn publish(host: &dyn Host, name: &str, report: &Report) -> Result<()> {
    let is_taken = name == OWN_SOURCE || name.starts_with(weir_stream::PARTNER_MARK);
    if name.is_empty() || name.len() > 100 || is_taken || name.contains(char::is_control) {
        return Err(Error::invalid(format!("`{}` cannot name a check", text::clipped(name))));
    }
    if report.objects.is_empty()
        || report.objects.len() > MOST_OBJECTS
        || report.objects.iter().any(|it| it.name.is_empty())
    {
        return Err(Error::invalid(format!("a report needs from 1 to {MOST_OBJECTS} `objects`, each with a name"))
            .hint("send what `weir check --format json` prints"));
    }
    let now = clock::now_micros();
    let at = clock::from_rfc3339(&report.checked_at).ok_or_else(|| Error::invalid("`checked_at` is not a time"))?;
    let failure = (report.verdict == Verdict::Error && report.rules.is_empty()).then(|| report.notices.join("; "));
    for object in &report.objects {
        let reports: Vec<_> = report.rules.iter().filter(|rule| rule.object == object.name).collect();
        let results = ResultRow::of_reports(name, at, reports.iter().copied());
        let scores = ScoreRow {
            stream: object.name.clone(),
            source: name.to_owned(),
            window_start: Time(at),
            window_end: Time(at),
            rows: object.rows,
            rejected: object.bad_rows,
            scores: weir_contract::Dimension::ALL.map(|it| (it, object.scores.get(&it).copied().flatten())).into(),
        };
        write(host, "results", &results, &[]).await?;
        host.recent_scores().store(host, vec![scores], &[]).await?;

        // A check that only warns passes, so it is in the results and pages nobody.
        let failed = reports.iter().zip(&results).filter(|(it, _)| it.verdict >= Verdict::Fail);
        let mut symptoms: Vec<_> = failed.map(|(it, row)| rules::symptom(it, &row.label, at.min(now), false)).collect();
        symptoms.push(Symptom::verdict("check", None, at.min(now), failure.clone()));
        let mut desk = host.desks().open(host, &object.name).await?;
        for (test, property) in desk.standing(name).into_iter().filter(|_| failure.is_none()) {
            if !symptoms.iter().any(|it| it.test == test && it.property == property) {
                symptoms.push(Symptom::verdict(&test, property.as_deref(), at.min(now), None));
            }
        }
        let is_stream = host.streams().iter().any(|it| it.definition().gate.object.name == object.name);
        if !is_stream || desk.owner.is_none() {
            desk.owner.clone_from(&report.contract.owner);
        }
        symptoms.into_iter().for_each(|it| desk.report(Symptom { source: name.to_owned(), ..it }, false));
        desk.write(host, false).await?;
    }
    Ok(())
}
