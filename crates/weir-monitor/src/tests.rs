use crate::baseline::{At, Baseline, Measure};
use crate::incident::Symptom;
use crate::{Desk, Incident, State, downtime};

const MINUTE: i64 = 60_000_000;
const HOUR: i64 = 60 * MINUTE;

fn symptom(test: &str, series: &str, since: i64, until: Option<i64>) -> Symptom {
    let whole = Symptom::verdict(test, None, since * MINUTE, Some("wrong".to_owned()));
    Symptom { series: Some(series.to_owned()), until: until.map(|it| it * MINUTE), ..whole }
}

impl Desk {
    fn written(&mut self) -> Vec<Incident> {
        let rows = self.changes(i64::MAX / 2, true, || vec!["pager".to_owned()]);
        self.note_written(rows.clone());
        rows
    }
}

fn notices(rows: &[Incident]) -> Vec<(u64, Option<&str>)> {
    rows.iter().map(|row| (row.series_count, row.notice.as_deref())).collect()
}

#[test]
fn series_that_fail_together_are_one_incident_until_the_last_is_back() {
    let mut desk = Desk::new("readings");
    (0..500).for_each(|n| desk.report(symptom("silence", &format!("s{n}"), 10 + n / 250, None), false));
    desk.report(symptom("silence", "alone", 40, None), false);
    assert_eq!(notices(&desk.written()), [(500, Some("firing")), (1, Some("firing"))]);
    (1..500).for_each(|n| desk.report(symptom("silence", &format!("s{n}"), 10, Some(50)), false));
    assert_eq!(desk.written(), []);
    desk.report(symptom("silence", "s0", 10, Some(55)), false);
    assert_eq!(notices(&desk.written()), [(500, Some("resolved"))]);
    assert_eq!(downtime(desk.incidents(), 0, 70 * MINUTE), 3600);
}

#[test]
fn a_fault_that_comes_back_soon_is_the_same_incident_and_history_pages_nobody() {
    let mut desk = Desk::new("readings");
    for since in [0, 30, 200] {
        [None, Some(since + 5)]
            .into_iter()
            .for_each(|until| desk.report(symptom("flatLine", "a", since, until), false));
    }
    let rows = desk.written();
    assert_eq!(notices(&rows), [(1, None), (1, None)]);
    assert_eq!(
        rows.iter().map(|it| (it.state, it.ended_at.unwrap().0 / MINUTE)).collect::<Vec<_>>(),
        [(State::Resolved, 35), (State::Resolved, 205)]
    );

    desk.forget_series();
    [None, Some(35)].into_iter().for_each(|until| desk.report(symptom("flatLine", "a", 30, until), true));
    assert_eq!(desk.written(), [], "what is told again after a restart changes nothing");
}

#[test]
fn volume_is_compared_with_the_same_hour_of_the_week() {
    let (mut baseline, at) = (Baseline::default(), |hour: i64| At { start: hour * HOUR, length: HOUR });
    let rows =
        |hour: i64| if hour / 24 % 7 < 5 && (6..22).contains(&(hour % 24)) { 1000 + hour as u64 % 50 } else { 30 };
    let mut unusual = Vec::new();
    for hour in 0..4 * 168 {
        let fault = baseline.volume(at(hour), rows(hour), true);
        baseline.note(Measure::Rows, "", at(hour), rows(hour) as f64, fault.is_some());
        unusual.extend(fault.map(|_| hour / 24));
    }
    unusual.dedup();
    assert_eq!(unusual, [5, 6], "only the first weekend is news");
    let (monday_noon, sunday_noon) = (at(4 * 168 + 12), at(4 * 168 + 156));
    assert!(baseline.volume(monday_noon, 400, true).is_some() && baseline.volume(monday_noon, 400, false).is_none());
    assert!(baseline.volume(sunday_noon, 1000, true).is_some() && baseline.volume(sunday_noon, 25, true).is_none());
}
