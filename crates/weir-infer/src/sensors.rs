//! Sensor tests for a draft, with the limits that the data's own series have taught.

use std::time::Duration;

use weir_contract::{Check, Object, Rule, Sensor, SensorTest, Term};
use weir_core::{Result, clock, text};
use weir_sensor::{Arrived, Learnt, Memory, Plan, Sensors};
use weir_sql::{quote_name, quote_text};

use crate::data::{self, Data};
use crate::guess::literal;
use crate::survey::MOST_LABELS;

/// Series share a limit if the loosest of theirs is at most this many times the tightest.
const ALIKE: f64 = 2.0;

/// One series' limits for one property.
struct Taught {
    learnt: Learnt,
    period: Option<f64>,
    /// SQL that picks the series' rows.
    condition: String,
}

/// Adds the tests, and says what it did.
pub(crate) fn add_tests(data: &[Data], object: &mut Object) -> Result<Option<String>> {
    let Some(plan) = Plan::new(object, true)?.filter(|plan| plan.measures(weir_contract::Dimension::Accuracy)) else {
        return Ok(None);
    };
    let (mut sensors, decoder, now) = (
        Sensors::new(plan, Memory::default(), weir_sensor::Room::for_a_file()),
        data::decoder(object)?,
        clock::now_micros(),
    );
    for data in data {
        data.each_chunk(&decoder, None, |chunk| {
            sensors.findings = Default::default();
            sensors.take(&decoder.decode(chunk)?.batch, Vec::new(), &Arrived::At(now))
        })?;
        sensors.settle(false)?;
    }
    sensors.rewind();

    let columns: Vec<_> =
        object.series_columns().into_iter().map(|it| quote_name(&object.properties[it].name)).collect();
    let (mut taught, is_few) = (indexmap::IndexMap::<_, Vec<_>>::new(), sensors.series().len() <= MOST_LABELS);
    for series in sensors.series() {
        let parts = columns.iter().zip(series.parts).map(|(column, part)| format!("{column} = {}", quote_text(part)));
        let condition = if is_few { parts.collect::<Vec<_>>().join(" and ") } else { String::new() };
        for (property, learnt, _) in series.properties.into_iter().filter(|(_, learnt, _)| !learnt.step.is_nan()) {
            taught.entry(property).or_default().push(Taught {
                learnt,
                period: series.period,
                condition: condition.clone(),
            });
        }
    }
    let shows_series = is_few && !object.series_columns().iter().any(|it| object.properties[*it].is_sensitive());
    let (before, mut unlike) = (object.rules.len(), Vec::new());
    for (property, series) in &taught {
        let place = |test: SensorTest| Rule { property: Some((*property).to_owned()), ..test.rule() };
        if are_alike(series) {
            object.rules.extend(tests(series).into_iter().map(place));
        } else if shows_series {
            for one in series {
                let own = tests(std::slice::from_ref(one)).into_iter().map(place);
                object.rules.extend(own.map(|rule| Rule { filter: Some(literal(&one.condition)), ..rule }));
            }
        } else {
            unlike.push(*property);
        }
    }
    let has_added = object.rules.len() > before;
    // A learnt gross range says more than the guess at a range, which is there for data with no series to learn from.
    let is_gross = |it: &Rule| matches!(&it.check, Check::Sensor(test) if test.sensor == Sensor::GrossRange);
    let ranged: Vec<_> =
        object.rules.iter().filter(|it| is_gross(it) && it.filter.is_none()).map(|it| it.property.clone()).collect();
    object.rules.retain(|rule| !(matches!(rule.check, Check::Range { .. }) && ranged.contains(&rule.property)));

    let added = has_added
        .then_some("Sensor tests flag and never reject. Their limits are learnt from this data; edit them freely.");
    let left = (!unlike.is_empty())
        .then(|| format!("Series differ in {}, so each learns its own limits.", text::listed(&unlike, 4)));
    Ok(Some(added.map(str::to_owned).into_iter().chain(left).collect::<Vec<_>>().join(" ")).filter(|it| !it.is_empty()))
}

fn ends(series: &[Taught], of: impl Fn(&Learnt) -> f64) -> (f64, f64) {
    series.iter().map(|it| of(&it.learnt)).fold((f64::NAN, f64::NAN), |(least, most), it| (least.min(it), most.max(it)))
}

fn are_alike(series: &[Taught]) -> bool {
    let (spike, narrowest) = (ends(series, |it| it.spike), ends(series, |it| it.range[0][1] - it.range[0][0]).0);
    let all = ends(series, |it| it.range[0][1]).1 - ends(series, |it| it.range[0][0]).0;
    spike.1 <= spike.0 * ALIKE && all <= narrowest * ALIKE
}

/// To two digits of `scale`, and away from where the readings are.
fn rounded(limit: f64, scale: f64, round: fn(f64) -> f64) -> Term {
    let exponent = scale.log10().floor() as i32 - 1;
    let units = round(limit / 10_f64.powi(exponent));
    Term::number(format!("{units}e{exponent}").parse().unwrap_or(limit))
}

/// With the loosest of the series' limits.
fn tests(series: &[Taught]) -> Vec<SensorTest> {
    let most = |of: fn(&Learnt) -> f64| ends(series, of).1;
    let graded = |limit: f64, term: &dyn Fn(f64) -> Term| {
        vec![("suspect", vec![term(limit)]), ("fail", vec![term(limit * Learnt::FAIL_FACTOR)])]
    };
    let number = |limit: f64| rounded(limit, limit, f64::ceil);
    let range = |grade: usize| {
        let (low, high) = (ends(series, |it| it.range[grade][0]).0, ends(series, |it| it.range[grade][1]).1);
        vec![rounded(low, high - low, f64::floor), rounded(high, high - low, f64::ceil)]
    };
    // Limits that are per reading hold only where readings are a period apart.
    let period = series[0].period.filter(|first| series.iter().all(|it| it.period == Some(*first)));
    let lasting = |seconds: f64| Term::period(Duration::from_micros((seconds * 1e6).round() as u64));
    let mut tests = Vec::new();
    // A total passes any bound in time.
    if !series.iter().any(|it| it.learnt.is_trending) && !most(|it| it.range[0][0]).is_nan() {
        tests.push((Sensor::GrossRange, vec![("suspect", range(0)), ("fail", range(1))]));
    }
    if let Some(period) = period {
        let method = vec![("method", vec![Term::name("differential")])];
        tests.push((Sensor::Spike, [graded(most(|it| it.spike), &number), method].concat()));
        if !series.iter().any(|it| it.learnt.has_habitual_jumps) {
            let per = vec![("per", vec![lasting(period)])];
            tests.push((Sensor::RateOfChange, [graded(most(|it| it.step), &number), per].concat()));
        }
        if !most(|it| it.repeats).is_nan() {
            tests.push((Sensor::FlatLine, graded(most(|it| it.repeats) * period, &lasting)));
        }
    }
    tests.into_iter().map(|(sensor, arguments)| SensorTest { sensor, arguments }).collect()
}
