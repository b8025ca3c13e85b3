//! One partner's deadlines on one stream, as deliveries come and time passes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_contract::Timetable;

use crate::Time;

const HALF_A_DAY: i64 = 12 * 3_600_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Standing {
    Due,
    OnTime,
    Missed,
    Late,
}

/// A row of `system.deadlines`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Duty {
    pub stream: String,
    pub partner: String,
    pub due_at: Time,
    pub state: Standing,
    pub delivered_at: Option<Time>,
    pub receipt: Option<String>,
    pub opens_at: Time,
    pub follows_miss: bool,
}

pub(super) struct Arrival<'a> {
    pub receipt: &'a str,
    pub at: i64,
    pub newest: Option<i64>,
}

/// The rows to store, by stream, partner and deadline, and those to delete.
#[derive(Default)]
pub(super) struct Changes {
    pub rows: BTreeMap<(String, String, Time), Duty>,
    pub gone: Vec<Duty>,
}

impl Changes {
    fn note(&mut self, duty: &Duty) {
        self.rows.insert((duty.stream.clone(), duty.partner.clone(), duty.due_at), duty.clone());
    }
}

pub(super) struct Account {
    pub timetable: Timetable,
    /// Oldest first.
    pub missed: Vec<Duty>,
    /// The first deadline that has not passed.
    next: Option<Duty>,
    pub made_up_at: Option<i64>,
}

impl Account {
    /// `stored` has the deadlines that are missed or yet to pass. Also says whether it opens a new one, for which
    /// deliveries that were read already may count.
    pub fn open(
        (stream, partner): (&str, &str),
        timetable: Timetable,
        stored: Vec<Duty>,
        now: i64,
        changes: &mut Changes,
    ) -> (Self, bool) {
        let (mut missed, others): (Vec<_>, Vec<_>) = stored.into_iter().partition(|it| it.state == Standing::Missed);
        missed.sort_by_key(|it| it.due_at);
        let is_planned = |it: &Duty| it.due_at.0 <= now || timetable.next_after(now) == Some(it.due_at.0);
        let (planned, dropped): (Vec<_>, Vec<_>) = others.into_iter().partition(is_planned);
        changes.gone.extend(dropped);
        let mut next = planned.into_iter().max_by_key(|it| it.due_at);
        let is_new = next.is_none();
        if let Some(due_at) = timetable.next_after(now).filter(|_| is_new) {
            changes.note(next.insert(Duty {
                stream: stream.to_owned(),
                partner: partner.to_owned(),
                due_at: Time(due_at),
                state: Standing::Due,
                delivered_at: None,
                receipt: None,
                opens_at: Time(timetable.last_before(due_at).unwrap_or(now)),
                follows_miss: false,
            }));
        }
        let has_opened = is_new && next.is_some();
        (Self { timetable, missed, next, made_up_at: None }, has_opened)
    }

    /// Settles the deadlines before `now`.
    pub fn pass(&mut self, now: i64, changes: &mut Changes) {
        while let Some(mut passed) = self.next.take_if(|it| it.due_at.0 < now) {
            let is_missed = passed.state == Standing::Due;
            self.next = self.timetable.next_after(passed.due_at.0).map(|due_at| Duty {
                due_at: Time(due_at),
                state: Standing::Due,
                delivered_at: None,
                receipt: None,
                opens_at: passed.due_at,
                follows_miss: is_missed,
                ..passed.clone()
            });
            self.next.iter().for_each(|next| changes.note(next));
            if is_missed {
                passed.state = Standing::Missed;
                changes.note(&passed);
                self.missed.push(passed);
            }
        }
    }

    /// Hearing of the same delivery again changes nothing.
    pub fn deliver(&mut self, arrival: &Arrival, changes: &mut Changes) {
        self.pass(arrival.at, changes);
        let mut fulfil = |duty: &mut Duty| {
            duty.state = if arrival.at <= duty.due_at.0 { Standing::OnTime } else { Standing::Late };
            (duty.delivered_at, duty.receipt) = (Some(Time(arrival.at)), Some(arrival.receipt.to_owned()));
            changes.note(duty);
        };
        // One that took long to reach the disk can be in time for a deadline that was taken as missed.
        for mut duty in self.missed.extract_if(.., |it| it.due_at.0 < arrival.at || it.is_met_by(arrival)) {
            fulfil(&mut duty);
            self.made_up_at = Some(arrival.at);
        }
        self.next.iter_mut().filter(|it| it.state == Standing::Due && it.is_met_by(arrival)).for_each(fulfil);
    }
}

impl Duty {
    /// Yesterday's file, sent the next morning, is not also today's.
    fn is_met_by(&self, arrival: &Arrival) -> bool {
        let (opens_at, due_at) = (self.opens_at.0, self.due_at.0);
        let is_near = due_at - arrival.at <= HALF_A_DAY.min((due_at - opens_at) / 2);
        arrival.at > opens_at && (!self.follows_miss || is_near || arrival.newest > Some(opens_at))
    }
}

#[cfg(test)]
mod tests {
    use weir_contract::Deadline;
    use weir_core::clock::from_rfc3339;

    use super::Standing::*;
    use super::*;

    fn at(day_and_time: &str) -> i64 {
        from_rfc3339(&format!("2027-01-{day_and_time}:00Z")).unwrap()
    }

    /// Of a partner that must deliver each day by 23:00, from the 4th to the 7th.
    fn states(deliveries: &[(&str, Option<&str>)]) -> Vec<Standing> {
        let timetable = Timetable(vec![Deadline { by: vec!["23:00:00".parse().unwrap()], ..Deadline::default() }]);
        let mut changes = Changes::default();
        let (mut account, _) = Account::open(("sales", "till"), timetable, Vec::new(), at("04T12:00"), &mut changes);
        for (time, newest) in deliveries.iter().chain(deliveries) {
            account.deliver(&Arrival { receipt: "r", at: at(time), newest: newest.map(at) }, &mut changes);
        }
        account.pass(at("07T12:00"), &mut changes);
        changes.rows.into_values().map(|it| it.state).collect()
    }

    #[test]
    fn a_delivery_counts_for_the_next_deadline() {
        assert_eq!(states(&[("03T22:00", None)]), [Missed, Missed, Missed, Due]);
        assert_eq!(states(&[("04T06:00", None), ("05T23:00", None)]), [OnTime, OnTime, Missed, Due]);
    }

    #[test]
    fn a_late_delivery_makes_up_for_all_that_were_missed_and_not_for_the_next() {
        assert_eq!(states(&[("05T08:00", Some("04T21:00")), ("05T08:01", None)]), [Late, Missed, Missed, Due]);
        assert_eq!(states(&[("04T23:30", None), ("05T23:30", None), ("06T23:30", None)]), [Late, Late, Late, Due]);
    }

    #[test]
    fn a_partner_that_is_back_to_its_habit_is_on_time() {
        assert_eq!(states(&[("06T22:00", None)]), [Late, Late, OnTime, Due]);
        assert_eq!(states(&[("05T06:00", Some("05T05:00"))]), [Late, OnTime, Missed, Due]);
    }
}
