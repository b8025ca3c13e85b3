//! Works out some windows' profiles, scores and results, stores them, and says what is unusual.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use weir_contract::{Check, Dimension, Rule};
use weir_core::Result;
use weir_quality::check::{Share, Verdict};
use weir_sensor::{Hours, Plan, Trouble};
use weir_stream::Snapshot;

use super::{Stage, Windows};
use crate::baseline::{At, LEAST_ROWS, Measure};
use crate::incident::Symptom;
use crate::queries::{Queries, cells_per_row, is_measured, within};
use crate::rules::{self, Occasion, is_table, occasion};
use crate::tables::{OWN_SOURCE, ProfileRow, ResultRow, ScoreRow, stored, write};
use crate::{Host, Time};

pub(crate) struct Judging<'a> {
    pub host: &'a dyn Host,
    pub snapshot: &'a Snapshot,
    pub plan: Option<&'a Plan>,
    /// The event time from which sensor tests could judge accuracy.
    pub judged_from: Option<i64>,
}

/// All that was found of one window.
#[derive(Default)]
struct Found {
    profile: Vec<ProfileRow>,
    results: Vec<ResultRow>,
    /// `rejected`, and each dimension's bad cells.
    counts: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
struct Count {
    window_start: Time,
    what: String,
    n: u64,
}

impl Found {
    fn accepted(&self) -> u64 {
        self.profile.first().map_or(0, |it| it.rows)
    }

    fn count(&self, what: &str) -> u64 {
        self.counts.get(what).copied().unwrap_or(0)
    }
}

impl Judging<'_> {
    /// Each symptom comes with its window.
    pub async fn run(&self, windows: &mut Windows, due: &[(i64, Stage)]) -> Result<Vec<(Range<i64>, Symptom)>> {
        let (Some((first, _)), Some((last, _))) = (due.first(), due.last()) else { return Ok(Vec::new()) };
        let (host, gate, times) = (self.host, &self.snapshot.definition.gate, *first..last + windows.length);
        let (stream, mut found) = (&gate.object.name, self.find(times.clone()).await?);
        let (mut scores, mut profiles, mut results, mut symptoms) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut hours, latest) = (Hours::of(&gate.object), windows.latest);
        for (start, stage) in due.iter().copied() {
            let (mut window, times) = (found.remove(&start).unwrap_or_default(), start..start + windows.length);
            let is_open = hours.is_open_throughout(times.clone());
            let rules = self.rules_for(
                stage,
                window.accepted(),
                is_open,
                windows.watermark.is_none_or(|it| start + windows.length > it),
            );
            let reports = rules::judge(host, self.snapshot, rules, Some(&times)).await?;
            let of_rules = ResultRow::of_reports(OWN_SOURCE, start, reports.iter().map(|(report, _)| report));
            let verdicts =
                reports.iter().zip(&of_rules).filter(|((it, _), _)| it.checked || it.verdict == Verdict::Error);
            let mut own: Vec<_> = verdicts
                .map(|((it, _), row)| rules::symptom(it, &row.label, start, gate.object.settings.watch.hold))
                .collect();
            if !is_table(&gate.object) {
                own.extend(self.unusual(windows, &window, start, stage, is_open));
            }
            // The window before the latest is often completed only after that one has begun.
            let is_news = latest.is_none_or(|latest| start >= latest - windows.length);
            symptoms.extend(own.into_iter().filter(|it| is_news || it.until.is_some()).map(|it| (times.clone(), it)));

            let (rows, rejected) = (window.accepted() + window.count("rejected"), window.count("rejected"));
            let share = |dimension: Dimension| {
                let of_rules = reports.iter().filter(|(it, _)| it.dimension == dimension).filter_map(|(_, bad)| *bad);
                let is_learnt = dimension != Dimension::Accuracy || self.judged_from.is_some_and(|it| it < times.end);
                let is_measured =
                    is_measured(dimension, gate, self.plan.filter(|_| is_learnt)) || of_rules.clone().next().is_some();
                let (bad, all) = (
                    window.count(dimension.name()) + of_rules.sum::<u64>(),
                    rows * cells_per_row(dimension, &gate.object),
                );
                is_measured.then_some((dimension, Share { bad, all }))
            };
            let shares = Dimension::ALL.into_iter().filter_map(share).collect();
            let (window_start, window_end, source) = (Time(start), Time(times.end), OWN_SOURCE.to_owned());
            scores.push(ScoreRow {
                stream: stream.clone(),
                source,
                window_start,
                window_end,
                rows,
                rejected,
                scores: Share::scores(&shares),
            });
            window.results.retain(|own| of_rules.iter().all(|it| it.label != own.label));
            results.extend(window.results.into_iter().chain(of_rules));
            profiles.append(&mut window.profile);
            windows.note_judged(start, stage);
        }
        results.iter_mut().for_each(|row| (row.stream, row.source) = (stream.clone(), OWN_SOURCE.to_owned()));
        profiles.iter_mut().for_each(|row| row.stream.clone_from(stream));
        self.store(due, &times, scores, profiles, results).await.map(|()| symptoms)
    }

    async fn find(&self, times: Range<i64>) -> Result<BTreeMap<i64, Found>> {
        let (queries, engine) = (Queries::of_stream(self.host, self.snapshot, times), self.host.sql());
        let mut found = BTreeMap::<i64, Found>::new();
        if !self.snapshot.definition.gate.object.properties.is_empty() {
            for row in queries.run::<ProfileRow>(engine, &queries.profile()).await? {
                found.entry(row.window_start.0).or_default().profile.push(row);
            }
        }
        let Some(results) = queries.results() else { return Ok(found) };
        let results = queries.run::<ResultRow>(engine, &results).await?;
        if let Some(counts) = queries.counts(false).filter(|_| !results.is_empty()) {
            for Count { window_start, what, n } in queries.run(engine, &counts).await? {
                found.entry(window_start.0).or_default().counts.insert(what, n);
            }
        }
        results.into_iter().for_each(|row| found.entry(row.window_start.0).or_default().results.push(row));
        Ok(found)
    }

    fn rules_for(&self, stage: Stage, rows: u64, is_open: bool, is_newest: bool) -> Vec<Rule> {
        let gate = &self.snapshot.definition.gate;
        // Pipelines wait for this verdict, so it cannot wait for more rows.
        let is_telling = stage > Stage::Filling || rows >= LEAST_ROWS || gate.object.settings.watch.hold;
        let is_due = |rule: &&Rule| match occasion(rule, &gate.object) {
            Some(Occasion::Change) => is_newest,
            _ if matches!(rule.check, Check::RowCount) && !is_open => false,
            _ if rows == 0 && !matches!(rule.check, Check::RowCount) => false,
            Some(Occasion::Filling) => is_telling,
            Some(Occasion::Complete) => stage > Stage::Filling,
            _ => false,
        };
        gate.rules_over_many().filter(is_due).cloned().collect()
    }

    /// Also learns from the window, if it is a whole one.
    fn unusual(&self, windows: &mut Windows, window: &Found, start: i64, stage: Stage, is_open: bool) -> Vec<Symptom> {
        let (at, rejected) = (At { start, length: windows.length }, window.count("rejected"));
        let (rows, is_whole) =
            (window.accepted() + rejected, stage == Stage::Passed && windows.first.is_some_and(|it| start > it));
        let (baseline, mut symptoms, mut learnt) = (&windows.baseline, Vec::new(), Vec::new());
        // Of tests that are other names for one fault, the first is the one that fails.
        let mut tell = |tests: &[&str], property: Option<&str>, fault: Option<String>| {
            let faults = [fault].into_iter().chain(std::iter::repeat(None));
            symptoms
                .extend(tests.iter().zip(faults).map(|(test, fault)| Symptom::verdict(test, property, start, fault)));
        };
        if is_whole && is_open {
            let may_drop =
                !self.snapshot.definition.gate.object.settings.watch.is_on_events && !windows.rested.contains(&start);
            let fault = baseline.volume(at, rows, may_drop);
            learnt.push((Measure::Rows, "", rows as f64, fault.is_some()));
            tell(&["volume"], None, fault);
        }
        if rows >= LEAST_ROWS {
            let fault = baseline.share(Measure::RejectedShare, "", at, rejected, rows);
            learnt.push((Measure::RejectedShare, "", rejected as f64 / rows as f64, fault.is_some()));
            let cause = window.results.iter().filter(|it| it.verdict == Verdict::Fail).max_by_key(|it| it.violations);
            match cause.zip(fault) {
                Some((cause, fault)) => {
                    let fault = format!("{fault}; most of them break `{}`", cause.label);
                    tell(&[Trouble::test_of_rule(&cause.rule)], cause.property.as_deref(), Some(fault));
                }
                None => tell(&[ALL_REJECTIONS], None, None),
            }
        }
        for row in window.profile.iter().filter(|row| row.rows >= LEAST_ROWS) {
            let (name, fault) = (
                row.property.as_str(),
                baseline.share(Measure::NullShare, &row.property, at, row.rows - row.count, row.rows),
            );
            learnt.push((Measure::NullShare, name, row.missing_share, fault.is_some()));
            let fault = fault.map(|it| if row.count == 0 { format!("the field has vanished: {it}") } else { it });
            tell(&["nullRate"], Some(name), fault);
            let quartiles = row.lower_quartile.zip(row.upper_quartile).filter(|_| is_whole && row.count >= LEAST_ROWS);
            let is_typical = is_open && !windows.rested.contains(&start);
            if let Some((median, (lower, upper))) = row.median.zip(quartiles).filter(|_| is_typical) {
                let fault = baseline.distribution(name, at, median, upper - lower);
                learnt.extend(
                    [(Measure::Median, median), (Measure::Spread, upper - lower)]
                        .map(|it| (it.0, name, it.1, fault.is_some())),
                );
                tell(&["distribution"], Some(name), fault);
            }
        }
        for (measure, property, value, is_unusual) in learnt.into_iter().filter(|_| is_whole) {
            windows.baseline.note(measure, property, at, value, is_unusual);
        }
        symptoms
    }

    /// What the windows had before and no longer have is taken away.
    async fn store(
        &self,
        due: &[(i64, Stage)],
        times: &Range<i64>,
        scores: Vec<ScoreRow>,
        profiles: Vec<ProfileRow>,
        results: Vec<ResultRow>,
    ) -> Result<()> {
        let (host, stream) = (self.host, &self.snapshot.definition.gate.object.name);
        let is_due = |start: Time| due.binary_search_by_key(&start.0, |(start, _)| *start).is_ok();
        let (scores, empty): (Vec<_>, Vec<_>) = scores.into_iter().partition(|row| row.rows > 0);
        let in_times = within("window_start", times);

        let kept: foldhash::HashSet<_> = results.iter().map(|row| (row.window_start.0, &row.label)).collect();
        let mut old: Vec<ResultRow> =
            stored(host, "results", stream, &format!("source = '{OWN_SOURCE}' and {in_times}")).await?;
        old.retain(|row| is_due(row.window_start) && !kept.contains(&(row.window_start.0, &row.label)));
        write(host, "results", &results, &old).await?;

        let is_emptied =
            |start: Time| is_due(start) && profiles.binary_search_by_key(&start, |row| row.window_start).is_err();
        let has_emptied = due.iter().any(|(start, _)| is_emptied(Time(*start)));
        let mut old: Vec<ProfileRow> =
            if has_emptied { stored(host, "profiles", stream, &in_times).await? } else { Vec::new() };
        old.retain(|row| is_emptied(row.window_start));
        write(host, "profiles", &profiles, &old).await?;
        host.recent_scores().store(host, scores, &empty).await
    }
}

/// A verdict under this name ends the stream's symptoms of rejections, whatever rule they named.
pub(crate) const ALL_REJECTIONS: &str = "rejections";
