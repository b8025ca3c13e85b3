//! Records that did not come, or came and were rejected. The next record shows a gap; only the clock shows silence.

use serde::{Deserialize, Serialize};
use weir_contract::Sensor;
use weir_core::clock::to_rfc3339;

use super::{GAP_PERIODS, Setting};
use crate::case::{Case, Limits, Reading, Weight, or};
use crate::plan::Tests;
use crate::trouble::Subject;
use crate::wording::lasting;
use crate::{Findings, Grade, Hours, MICROS, QuietHours, Rejection, Trouble, Waiting};

const SILENT_PERIODS: f64 = 5.0;
const LEAST_SILENT_SECONDS: f64 = 5.0;
/// This many rejections in a row are trouble.
const REJECTED_IN_A_ROW: u32 = 8;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Absence {
    /// When the last record came, accepted or not.
    pub arrived: i64,
    pub says_it_rests: bool,
    /// It has rested since its last reading, so the next one ends no gap.
    pub has_rested: bool,
    /// When it fell silent.
    pub silent: Option<i64>,
    quiet: QuietHours,
    /// The last pause after which all that it had missed came: how long, when, and whether there was one before it.
    upload: (i64, i64, bool),
    /// The records since its last reading, and the first of them with the rule that most of them broke, by so many.
    rejected: Option<(u32, Box<Rejection>)>,
    rule_lead: u32,
    is_rejected_told: bool,
    #[serde(skip)]
    waiting: Waiting,
}

/// In seconds. NaN for a series that has no period and no stated limit.
fn silence_limit(tests: &Tests, given: &[f64], period: f64) -> f64 {
    let stated =
        tests.listed.has(Sensor::Silence).then(|| tests.stated.iter().rfind(|it| it.sensor == Sensor::Silence));
    let usual = if period > 0.0 { LEAST_SILENT_SECONDS.max(period * SILENT_PERIODS) } else { f64::NAN };
    match stated.flatten() {
        Some(rule) => or(rule.span.of(given), usual),
        None if tests.unasked.has(Sensor::Silence) => usual,
        None => f64::NAN,
    }
}

impl Absence {
    pub fn rewound(&self) -> Self {
        Self { quiet: self.quiet.clone(), ..Self::default() }
    }

    /// An accepted record came. `newest` is the time of the one before, if this one is later than all.
    #[inline]
    pub fn hear(
        &mut self,
        newest: Option<i64>,
        arrival: i64,
        rejected: &mut Vec<Rejection>,
        hours: &mut Hours,
        subject: Subject,
        case: &mut Case,
    ) {
        let (time, period) = (case.at.time, case.at.period);
        while let Some(earlier) = rejected.pop_if(|it| it.when() <= time && it.arrival <= arrival) {
            self.reject(earlier);
        }
        let (was_silent, waited) = (self.silent.take(), arrival - std::mem::replace(&mut self.arrived, arrival));
        let pause = newest.map_or(0, |newest| time.saturating_sub(newest));
        let (seconds, silence) = (pause as f64 / MICROS, silence_limit(case.tests, case.given, period));
        let limits = match case.limits(Sensor::Gap, f64::NAN) {
            stated if stated.is_stated || !case.runs(Sensor::Gap) => stated,
            none => Limits { suspect: period * GAP_PERIODS, fail: silence, ..none },
        };
        if limits.exist() {
            case.judged.add(Sensor::Gap);
        }
        let is_gap = seconds > limits.suspect.min(limits.fail).min(silence);
        if let Some(since) = was_silent {
            case.out.troubles.push(subject.trouble(Sensor::Silence.name(), since, Some(arrival), String::new()));
        }
        if is_gap && !self.has_rested {
            let lost = self.rejected.as_ref().map_or(0.0, |(count, _)| f64::from(*count) * or(period, seconds));
            let unexpected = self.quiet.expected(time - pause, time, hours) as f64 / MICROS - lost;
            let reason = format!("no record came for {} before this one", lasting(seconds));
            if let Some(breach) = limits.above(unexpected) {
                let (about, every) = (case.reading(f64::NAN), lasting(or(period, breach.limit)));
                case.flag(
                    Sensor::Gap,
                    breach.grade,
                    Weight::None,
                    about,
                    format_args!("{reason}; one is due every {every}"),
                );
            }
            if unexpected > silence && was_silent.is_none() {
                let since = time - pause + (or(period, 0.0) * MICROS) as i64;
                let told = |until| subject.trouble(Sensor::Silence.name(), since, until, reason.clone());
                case.out.troubles.extend([told(None), told(Some(time))]);
            }
        } else if newest.is_some() && waited as f64 > silence * MICROS {
            let (length, at, _) = self.upload;
            let is_habit = arrival - at <= 4 * length.max(waited);
            self.upload = (if is_habit { waited.max(length / 2) } else { waited }, arrival, is_habit);
        }
        if newest.is_some() {
            // The hour that a shift starts on is no quiet one.
            match is_gap && self.rejected.is_none() {
                true => self.quiet.note(hours.hour(time - (or(period, 0.0) * MICROS) as i64), pause),
                false => self.quiet.note(case.at.hour, 0),
            }
        }
        if self.rejected.is_some() {
            self.tell_rejected(subject, case.out);
            let told = std::mem::take(&mut self.is_rejected_told).then(|| self.rejected_trouble(subject)).flatten();
            case.out.troubles.extend(told.map(|trouble| Trouble { until: Some(time.max(trouble.since)), ..trouble }));
            self.rejected = None;
        }
    }

    pub fn reject(&mut self, rejection: Rejection) {
        self.arrived = self.arrived.max(rejection.arrival);
        let (count, first) = self.rejected.get_or_insert_with(|| (0, Box::new(rejection.clone())));
        if (&first.property, &first.rule) == (&rejection.property, &rejection.rule) {
            self.rule_lead = if *count == 0 { 1 } else { self.rule_lead + 1 };
        } else if self.rule_lead > 0 {
            self.rule_lead -= 1;
        } else if !self.is_rejected_told {
            (first.property, first.rule, self.rule_lead) = (rejection.property, rejection.rule, 1);
        }
        *count = count.saturating_add(1);
    }

    fn rejected_trouble(&self, subject: Subject) -> Option<Trouble> {
        let (count, first) = self.rejected.as_ref().filter(|(count, _)| *count >= REJECTED_IN_A_ROW)?;
        let (property, rule) = (first.property.as_deref(), first.rule.as_str());
        let test = Trouble::test_of_rule(rule);
        let reason = format!("{count} records in a row were rejected, most by the rule `{rule}`");
        Some(Subject { property, ..subject }.trouble(test, first.when().min(first.arrival), None, reason))
    }

    fn tell_rejected(&mut self, subject: Subject, out: &mut Findings) {
        let untold = self.rejected_trouble(subject).filter(|_| !self.is_rejected_told);
        self.is_rejected_told |= untold.is_some();
        out.troubles.extend(untold);
    }

    pub fn current(&self, subject: Subject) -> impl Iterator<Item = Trouble> {
        let silence = self.silent.map(|since| subject.trouble(Sensor::Silence.name(), since, None, String::new()));
        silence.into_iter().chain(self.rejected_trouble(subject).filter(|_| self.is_rejected_told))
    }

    /// Time during which Weir was `away` counts against no series that was not silent by its start.
    pub fn listen(
        &mut self,
        now: i64,
        away: &std::ops::Range<i64>,
        (series, newest): (u32, i64),
        period: f64,
        it: Setting,
    ) {
        let subject = Subject { series: it.name, property: None, period };
        self.tell_rejected(subject, it.out);
        if it.rests {
            (self.has_rested, self.arrived) = (true, now);
        }
        if let Some(since) = self.silent.take_if(|since| self.arrived > *since) {
            it.out.troubles.push(subject.trouble(Sensor::Silence.name(), since, Some(self.arrived), String::new()));
        }
        let limit = silence_limit(&it.plan.time, it.given, period) * MICROS;
        if limit.is_nan() || self.silent.is_some() || self.says_it_rests || newest == super::NONE {
            return;
        }
        let (length, at, is_habit) = self.upload;
        let limit = (limit as i64).max(if is_habit && self.arrived - at <= 4 * length { length / 2 * 3 } else { 0 });
        let since = if away.start - self.arrived > limit { self.arrived } else { self.arrived.max(away.end) };
        if self.waiting.is_past(limit, since, now, &self.quiet, it.hours) {
            let step = ((or(period, 0.0) * MICROS) as i64).max(1);
            let reason = format!(
                "nothing has come for {}; its last reading is from {}",
                lasting((now - self.arrived) as f64 / MICROS),
                to_rfc3339(newest)
            );
            let about = Reading { time: newest + step, row: 0, value: f64::NAN };
            let since = *self.silent.insert(self.arrived + step.min(limit));
            it.out.flags.push(it.plan.time.flag(
                series,
                Sensor::Silence,
                Grade::Missing,
                about,
                format_args!("{reason}"),
            ));
            it.out.troubles.push(subject.trouble(Sensor::Silence.name(), since, None, reason));
        }
    }
}

impl Trouble {
    /// What it is called when many records break this rule.
    pub fn test_of_rule(rule: &str) -> &'static str {
        match rule {
            "type" => "retyped",
            "required" => "vanished",
            _ => "rejected",
        }
    }
}
