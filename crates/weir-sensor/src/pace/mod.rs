//! The tests of one series' times: order, gaps, silence, and times that cannot be.

mod absence;

use serde::{Deserialize, Serialize};
use weir_contract::Sensor;
use weir_core::clock::to_rfc3339;

pub(crate) use self::absence::Absence;
use crate::case::{Case, Moment, Order, Weight, or};
use crate::plan::Set;
use crate::readings::Readings;
use crate::trouble::{Subject, Tracker, USUAL_RELIEF};
use crate::wording::lasting;
use crate::{DAY, Findings, Grade, Hours, MICROS, Plan, Rejection};

const NONE: i64 = i64::MIN;
/// After this many readings in a row that follow one another and not the run, they are the run: a backfill, or a clock
/// that was set.
const STRAYS_TO_FOLLOW: u8 = 8;
const SECONDS_AHEAD: f64 = 300.0;
/// A step of more periods than this is a gap.
const GAP_PERIODS: f64 = 1.5;
const VOTES_FOR_PERIOD: u8 = 12;
const REST_NOTED_EVERY: usize = 600_000_000;
const LONGEST_REST_NOTED: i64 = 8 * DAY;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Pace {
    /// The latest time so far, that of the run's last reading, and that of the record that came last.
    pub newest: i64,
    head: i64,
    previous: i64,
    strays: u8,
    /// In seconds, the step that most steps agree on, and by how much it leads.
    step: f64,
    votes: u8,
    pub records: u64,
    pub absence: Absence,
    pub tracker: Tracker,
}

impl Default for Pace {
    fn default() -> Self {
        let (absence, tracker) = Default::default();
        Self { newest: NONE, head: NONE, previous: NONE, strays: 0, step: 0.0, votes: 0, records: 0, absence, tracker }
    }
}

/// What all series share, and what is known of this one.
pub(crate) struct Setting<'a> {
    pub plan: &'a Plan,
    pub hours: &'a mut Hours,
    pub name: &'a str,
    pub given: &'a [f64],
    /// By its master data.
    pub rests: bool,
    pub out: &'a mut Findings,
}

impl Pace {
    /// For the same readings again.
    pub fn rewind(&mut self) {
        *self = Self { step: self.step, votes: self.votes, absence: self.absence.rewound(), ..Self::default() };
    }

    /// In seconds.
    #[inline]
    pub fn period(&self, plan: &Plan, given: &[f64]) -> f64 {
        let own = plan.every_from.map(|column| column.of(given)).filter(|period| *period > 0.0);
        let learnt = self.votes >= VOTES_FOR_PERIOD && !plan.object.settings.watch.is_on_events;
        let stated = plan.object.settings.every.filter(|it| !it.is_zero()).map(|it| it.as_secs_f64());
        own.or(stated).unwrap_or(if learnt { self.step } else { f64::NAN })
    }

    fn vote(&mut self, step: f64) {
        if (step - self.step).abs() <= self.step * 0.2 {
            self.step += (step - self.step) / 16.0;
            self.votes = (self.votes + 1).min(64);
        } else if self.votes > 1 {
            self.votes -= 2;
        } else {
            (self.step, self.votes) = (step, 1);
        }
    }

    /// Fills in `at`, which has its series, place and time. `rejected` are the series' that are yet to be passed.
    #[inline]
    pub fn take(&mut self, at: &mut Moment, readings: &Readings, rejected: &mut Vec<Rejection>, it: Setting) -> Set {
        let (time, arrival) = (at.time, readings.arrivals.value(at.index as usize));
        let says_it_rests = readings.rests.as_ref().is_some_and(|rests| rests.value(at.index as usize));
        (at.hour, at.period) = (it.hours.hour(time), self.period(it.plan, it.given));
        at.rests = says_it_rests || it.rests || !it.hours.is_open(time);
        at.elapsed = time.saturating_sub(self.head) as f64 / MICROS;
        at.is_typical = it.plan.learns && !at.rests && (!it.plan.series.is_empty() || at.period > 0.0);
        let is_gap = at.elapsed > at.period * GAP_PERIODS;
        at.is_close = !is_gap && !self.absence.has_rested;

        let (moment, subject) = (*at, Subject { series: it.name, property: None, period: at.period });
        let mut case = Case::new(&moment, &it.plan.time, readings, it.given, it.out);
        let is_impossible = test_time(arrival, &mut case);
        if case.runs(Sensor::OutOfOrder) {
            case.judged.add(Sensor::OutOfOrder);
            // A record that follows one from the future is not the one at fault.
            if time < self.previous && (time < self.head || self.previous <= self.head) {
                let (lag, about) = (lasting((self.previous - time) as f64 / MICROS), case.reading(f64::NAN));
                let reason = format_args!("its time is {lag} before that of the record that came before it");
                case.flag(Sensor::OutOfOrder, Grade::Suspect, Weight::None, about, reason);
            }
        }

        let follows = at.elapsed >= 0.0 && (!is_impossible || at.elapsed <= or(at.period * 100.0, 3600.0));
        self.strays = if follows {
            0
        } else if time >= self.previous {
            self.strays + 1
        } else {
            1
        };
        at.order = match follows {
            _ if self.head == NONE || self.strays >= STRAYS_TO_FOLLOW => Order::First,
            true => Order::Next,
            false => Order::Stray,
        };
        if at.order == Order::Next && at.elapsed > 0.0 {
            self.vote(at.elapsed);
        }
        if at.order == Order::First && (is_impossible || self.newest.saturating_sub(arrival) > DAY) {
            self.newest = NONE;
        }
        if at.order != Order::Stray {
            (self.head, self.strays) = (time, 0);
        }
        let pause = (at.order != Order::Stray && time > self.newest).then(|| std::mem::replace(&mut self.newest, time));
        self.absence.hear(pause.filter(|it| *it != NONE), arrival, rejected, it.hours, subject, &mut case);
        if self.absence.has_rested {
            let since = pause.filter(|it| *it != NONE).unwrap_or(time).max(time - LONGEST_REST_NOTED);
            case.out.rests.extend((since..time).step_by(REST_NOTED_EVERY).chain([time]));
        }
        (self.absence.has_rested, self.absence.says_it_rests) = (says_it_rests || it.rests, says_it_rests);
        (self.previous, self.records) = (time, self.records + 1);

        let (worst, judged) = (case.worst, case.judged);
        let subject = || Subject { property: Some(&it.plan.time.name), ..subject };
        // A time that cannot be says nothing of when the trouble began.
        self.tracker.note((worst.0, worst.1, arrival), arrival, USUAL_RELIEF, it.out, subject);
        judged
    }
}

/// Says whether the time cannot be right.
#[inline]
fn test_time(arrival: i64, case: &mut Case) -> bool {
    let (time, rule) = (case.at.time, case.stated(Sensor::Timestamp));
    if rule.is_none() && !case.tests.unasked.has(Sensor::Timestamp) {
        return false;
    }
    case.judged.add(Sensor::Timestamp);
    let (ahead, seconds) = (time.saturating_sub(arrival) as f64 / MICROS, time as f64 / MICROS);
    let within = rule.and_then(|rule| rule.list.first_chunk()).map(|ends: &[_; 2]| ends.map(|end| case.value(end)));
    let reason = match within {
        _ if ahead > or(rule.map_or(f64::NAN, |it| case.value(it.span)), SECONDS_AHEAD) => {
            format!("is {} in the future; the device's clock or time zone may be wrong", lasting(ahead))
        }
        Some([first, last]) if seconds < first || seconds > last => "is outside the times that are possible".to_owned(),
        None if (-DAY..31 * DAY).contains(&time) => {
            "is at the start of 1970: a clock that was never set, or seconds read as milliseconds".to_owned()
        }
        _ => return false,
    };
    let about = case.reading(f64::NAN);
    case.flag(Sensor::Timestamp, Grade::Fail, Weight::Decisive, about, format_args!("{} {reason}", to_rfc3339(time)));
    true
}
