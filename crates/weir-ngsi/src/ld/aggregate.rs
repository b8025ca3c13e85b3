//! Statistics of an attribute's history, by period.

use std::collections::{BTreeMap, HashSet};

use chrono::{DateTime, Months};
use serde_json::{Value, json};
use weir_context::Time;
use weir_core::clock::MICROS_PER_SECOND;

use super::timeline::{Instance, Window};
use crate::call::Object;
use crate::fault::{Answer, bad, quoted};
use crate::shape::Shape;

const METHODS: [&str; 8] = ["totalCount", "distinctCount", "sum", "avg", "min", "max", "stddev", "sumsq"];
const DAY: f64 = 86_400.0;

pub(super) struct Aggregation {
    methods: Vec<String>,
    /// A period is both together. If both are 0, there is one for all.
    months: u32,
    micros: i64,
}

impl Aggregation {
    pub fn parse(json: &Value) -> Answer<Self> {
        let methods = json.texts("aggrMethods")?.join(",");
        let methods: Vec<_> = methods.split(',').map(str::to_owned).collect();
        if !methods.iter().all(|method| METHODS.contains(&method.as_str())) {
            return Err(bad(format!("`aggrMethods` must list some of {}", METHODS.join(", "))));
        }
        let period = json.text("aggrPeriodDuration")?.unwrap_or("PT0S");
        let (months, micros) =
            duration(period).ok_or_else(|| bad(format!("{} is not a duration such as PT1H", quoted(period))))?;
        Ok(Self { methods, months, micros })
    }

    fn start(&self, origin: i64, period: i64) -> i64 {
        let months = u32::try_from(period).ok().and_then(|period| self.months.checked_mul(period));
        let shifted = || DateTime::from_timestamp_micros(origin)?.checked_add_months(Months::new(months?));
        let shifted = if self.months == 0 { origin } else { shifted().map_or(i64::MAX, |it| it.timestamp_micros()) };
        shifted.saturating_add(period.saturating_mul(self.micros))
    }

    /// Periods count from the query's start, or else from the first instance. Those with no instance are left out.
    pub fn of(&self, instances: &[Instance], window: &Window) -> Answer<Object> {
        let times = || instances.iter().map(|instance| instance.time.micros);
        let origin = window.from.map(|time| time.micros).or(times().min()).unwrap_or(0);
        let end = window.until.map(|time| time.micros).or(times().max()).unwrap_or(0);
        // No period is longer than this, so counting starts at or before the right one.
        let longest = i64::from(self.months) * 31 * DAY as i64 * MICROS_PER_SECOND + self.micros;
        let mut periods = BTreeMap::<_, Vec<_>>::new();
        for instance in instances {
            let bounds = (instance.time.micros - origin).checked_div(longest).map_or((origin, end), |mut period| {
                while self.start(origin, period + 1) <= instance.time.micros {
                    period += 1;
                }
                (self.start(origin, period), self.start(origin, period + 1))
            });
            periods.entry(bounds).or_default().push(instance.attribute.value.to_json());
        }
        let rows = |method: &String| {
            let row = |((from, until), values): (&(i64, i64), &Vec<Value>)| {
                let unfit = || {
                    bad(format!("`{method}` does not apply to the values of {}", quoted(&instances[0].attribute.name)))
                };
                Ok(json!([statistic(method, values).ok_or_else(unfit)?, Time::from(*from), Time::from(*until)]))
            };
            Ok((method.clone(), periods.iter().map(row).collect::<Answer<Value>>()?))
        };
        self.methods.iter().map(rows).collect()
    }
}

/// True is 1, and a list counts as its length.
fn statistic(method: &str, values: &[Value]) -> Option<Value> {
    let texts: Option<Vec<_>> = values.iter().map(Value::as_str).collect();
    match (method, texts) {
        ("totalCount", _) => return Some(values.len().into()),
        ("distinctCount", _) => return Some(values.iter().collect::<HashSet<_>>().len().into()),
        ("min", Some(texts)) => return texts.into_iter().min().map(Value::from),
        ("max", Some(texts)) => return texts.into_iter().max().map(Value::from),
        _ => {}
    }
    let number = |it: &Value| it.as_f64().or(it.as_bool().map(f64::from)).or(it.as_array().map(|it| it.len() as f64));
    let numbers: Vec<f64> = values.iter().map(number).collect::<Option<_>>()?;
    let (count, each) = (numbers.len() as f64, || numbers.iter().copied());
    let mean = each().sum::<f64>() / count;
    Some(json!(match method {
        "sum" => each().sum(),
        "avg" => mean,
        "min" => each().reduce(f64::min)?,
        "max" => each().reduce(f64::max)?,
        "stddev" => (each().map(|it| (it - mean).powi(2)).sum::<f64>() / count).sqrt(),
        _ => each().map(|it| it * it).sum(),
    }))
}

/// An ISO 8601 duration of up to a thousand years, as months and microseconds.
fn duration(text: &str) -> Option<(u32, i64)> {
    let text = text.strip_prefix('P').filter(|rest| !rest.is_empty())?;
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    let total = |part: &str, units: &[(char, f64)], others: &str| {
        part.split_inclusive(char::is_alphabetic).try_fold(0.0, |total, piece| {
            let (amount, unit) = (piece.trim_end_matches(char::is_alphabetic), piece.chars().last()?);
            let size = units.iter().find(|(own, _)| *own == unit).map(|(_, size)| *size);
            Some(
                total
                    + amount.parse::<f64>().ok().filter(|it| *it >= 0.0)?
                        * size.or(others.contains(unit).then_some(0.0))?,
            )
        })
    };
    let months = total(date, &[('Y', 12.0), ('M', 1.0)], "WD")?;
    let seconds = total(date, &[('W', 7.0 * DAY), ('D', DAY)], "YM")?
        + total(time, &[('H', 3600.0), ('M', 60.0), ('S', 1.0)], "")?;
    (months.fract() == 0.0 && months <= 12e3 && seconds <= 366e3 * DAY)
        .then_some((months as u32, (seconds * 1e6) as i64))
}
