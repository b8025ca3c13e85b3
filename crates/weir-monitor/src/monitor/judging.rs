//! The second half of a step: windows, schedules and the clock are judged, and the desk hears of it all.

use std::ops::Range;

use weir_contract::{Check, Rule, Severity};
use weir_core::{Result, text};
use weir_sensor::wording::lasting;
use weir_stream::Snapshot;
use weir_stream::consumer::Clearance;

use super::{Monitor, State};
use crate::incident::{RULE, Symptom};
use crate::rules::{self, Occasion, is_table, occasion};
use crate::tables::{OWN_SOURCE, ResultRow, write};
use crate::windows::{ALL_REJECTIONS, Judging, Stage};
use crate::{Desk, Incident, Time};

const WINDOWS_AT_ONCE: usize = 512;
/// Each of these takes queries of its own.
const WINDOWS_WITH_RULES: usize = 24;
const REJECTION_TESTS: [&str; 3] = ["rejected", "retyped", "vanished"];

impl State {
    pub(super) fn due(&self, most: usize, now: i64) -> Vec<(i64, Stage)> {
        self.progress.windows.due(most, now, self.progress.arrivals.last().unwrap_or(0))
    }
}

impl Monitor {
    pub(super) async fn judge(&self, state: &mut State, snapshot: &Snapshot, now: i64, is_current: bool) -> Result<()> {
        let (host, object) = (&*self.host, &snapshot.definition.gate.object);
        let of_windows = if is_current { self.judge_windows(state, snapshot, now).await? } else { Vec::new() };
        let scheduled = self.judge_scheduled(state, snapshot, now).await?;

        let mut desk = host.desks().open(host, &object.name).await?;
        let is_retold = state.retold_to.take().is_some();
        desk.owner.clone_from(&snapshot.definition.contract.owner);
        if is_retold {
            desk.forget_series();
            end_those_of_dropped_rules(&mut desk, snapshot, now);
        }
        state.symptoms.drain(..).chain(scheduled).for_each(|symptom| desk.report(symptom, is_retold));
        if is_current {
            judge_clock(state, &mut desk, now);
        }
        if !of_windows.is_empty() || is_retold {
            judge_fields(&mut desk, snapshot, now);
        }
        of_windows
            .into_iter()
            .for_each(|(times, it)| report_unless_explained(&mut desk, &times, it, state.is_rejudging));
        let is_judged = is_current && state.due(1, now).is_empty();
        state.is_rejudging &= !is_judged;
        desk.write(host, is_current).await?;
        if object.settings.watch.hold {
            let clearance = &mut self.observed.glimpse.lock().clearance;
            match desk.blocker() {
                Some(incident) => {
                    *clearance = Clearance::Held(format!("incident {} ({})", incident.id, incident.title))
                }
                None if is_judged => *clearance = Clearance::Through(Box::new(snapshot.clone())),
                None => {}
            }
        }
        Ok(())
    }

    async fn judge_windows(
        &self,
        state: &mut State,
        snapshot: &Snapshot,
        now: i64,
    ) -> Result<Vec<(Range<i64>, Symptom)>> {
        let gate = &snapshot.definition.gate;
        let most = if gate.rules_over_many().next().is_some() { WINDOWS_WITH_RULES } else { WINDOWS_AT_ONCE };
        let due = state.due(most, now);
        let (is_awaited, is_backlog) = (gate.object.settings.watch.hold, state.is_rejudging || due.len() > 2);
        let turn = if due.is_empty() { None } else { state.pacing.turn(is_awaited, is_backlog).await };
        let (Some(turn), plan) = (turn, self.observed.plan()) else { return Ok(Vec::new()) };
        let judging = Judging { host: &*self.host, snapshot, plan: plan.as_deref(), judged_from: state.judged_from };
        let symptoms = judging.run(&mut state.progress.windows, &due).await?;
        state.pacing.note_judged(turn);
        state.save_at.1 = true;
        Ok(symptoms)
    }

    /// However many of a rule's times have passed, they make one.
    async fn judge_scheduled(&self, state: &mut State, snapshot: &Snapshot, now: i64) -> Result<Vec<Symptom>> {
        let (gate, windows) = (&snapshot.definition.gate, &state.progress.windows);
        let last = state.progress.scheduled_at.replace(now).unwrap_or(now);
        if last / 1_000_000 == now / 1_000_000 {
            return Ok(Vec::new());
        }
        let is_due = |rule: &&Rule| {
            let next =
                || rule.schedule.as_ref().map_or(Ok(windows.start_of(last) + windows.length), |it| it.next_after(last));
            occasion(rule, &gate.object) == Some(Occasion::Schedule) && next().is_ok_and(|next| next <= now)
        };
        let reports =
            rules::judge(&*self.host, snapshot, gate.rules_over_many().filter(is_due).cloned().collect(), None).await?;
        let results = ResultRow::of_reports("schedule", now, reports.iter().map(|(report, _)| report));
        write(&*self.host, "results", &results, &[]).await?;
        state.save_at.1 |= !results.is_empty();
        let holds = gate.object.settings.watch.hold;
        Ok(reports
            .iter()
            .zip(&results)
            .map(|((report, _), row)| rules::symptom(report, &row.label, now, holds))
            .collect())
    }
}

fn end_those_of_dropped_rules(desk: &mut Desk, snapshot: &Snapshot, now: i64) {
    let gate = &snapshot.definition.gate;
    for (test, property) in desk.standing(OWN_SOURCE) {
        let Some(name) = test.strip_prefix(RULE) else { continue };
        if !gate.rules_over_many().any(|rule| name.starts_with(&rule.label)) {
            desk.report(Symptom::verdict(&test, property.as_deref(), now, None), false);
        }
    }
}

/// A gateway that takes its sensors down makes the stream late and thin too, and is still one incident.
fn is_absence(incident: &Incident) -> bool {
    matches!(incident.test.as_str(), "silence" | "freshness")
}

fn report_unless_explained(desk: &mut Desk, times: &Range<i64>, symptom: Symptom, is_retold: bool) {
    if symptom.test == ALL_REJECTIONS {
        for (test, property) in desk.standing(OWN_SOURCE).into_iter().filter(|(it, _)| REJECTION_TESTS.contains(&&**it))
        {
            desk.report(Symptom { test, property, ..symptom.clone() }, false);
        }
        return;
    }
    let is_cause = |it: &Incident| {
        let shares_property = symptom.property.as_ref().is_none_or(|name| it.properties.contains(name));
        match symptom.test.as_str() {
            "volume" => is_absence(it) || it.test == "timestamp",
            "distribution" => is_absence(it) || (it.test != "distribution" && shares_property),
            test if test.starts_with(RULE) => false,
            _ => it.series_count > 0 && shares_property && it.test != "silence",
        }
    };
    if symptom.until.is_some() || !desk.explains(times, is_cause) {
        desk.report(symptom, is_retold);
    }
}

fn judge_fields(desk: &mut Desk, snapshot: &Snapshot, now: i64) {
    let paths = snapshot.definition.gate.object.paths();
    for name in snapshot.undeclared() {
        let is_declared =
            paths.iter().any(|(path, property)| *path == name || weir_format::answers_to(property, &name));
        let fault =
            (!is_declared).then(|| "records have it, and the contract does not; its values are in `_extra`".to_owned());
        let name = Some(text::clipped(&name));
        if is_declared || !desk.standing(OWN_SOURCE).contains(&("newField".to_owned(), name.clone())) {
            desk.report(Symptom::verdict("newField", name.as_deref(), now, fault), false);
        }
    }
}

/// The service levels, and the pauses that are usual.
fn judge_clock(state: &mut State, desk: &mut Desk, now: i64) {
    let (gate, progress) = (&state.definition.gate, &mut state.progress);
    let (watch, is_absent) = (&gate.object.settings.watch, desk.explains(&(now..now + 1), |it| it.test == "silence"));
    let Some(last) = progress.arrivals.last() else { return };
    let learns = !watch.is_on_events && !state.has_periods && !is_table(&gate.object) && watch.active.is_none();
    let limit = watch.frequency.map(|it| it.as_micros() as i64).or(progress.arrivals.learnt_limit().filter(|_| learns));
    let late = limit.filter(|limit| {
        let since = if state.away.start - last > *limit { last } else { last.max(state.away.end) };
        progress.arrivals.is_overdue(*limit, since, now, &mut state.hours)
    });
    let how = if watch.frequency.is_some() { "its service level allows" } else { "is usual at most" };
    let mut faults: Vec<_> = late
        .map(|limit| {
            (
                last + limit,
                format!("nothing has come since {}; {} is what {how}", Time(last), lasting(limit as f64 / 1e6)),
                false,
            )
        })
        .into_iter()
        .collect();
    for rule in gate.table_rules.iter().filter(|rule| occasion(rule, &gate.object) == Some(Occasion::Clock)) {
        let (Check::Freshness(age), Some(newest)) = (&rule.check, progress.windows.watermark) else { continue };
        let due = newest.saturating_add(age.as_micros() as i64);
        let fault =
            format!("the newest record is from {}, and may be {} old", Time(newest), lasting(age.as_secs_f64()));
        faults.extend((now > due).then(|| (due.max(last), fault, rule.severity == Severity::Error)));
    }
    match faults.into_iter().min() {
        Some((since, fault, _)) if !is_absent => {
            desk.report(Symptom::verdict("freshness", None, since.min(now), Some(fault)), false)
        }
        Some(_) => {}
        None => desk.report(Symptom::verdict("freshness", None, now, None), false),
    }
}
