//! Days, weeks and months as a wall clock in some zone has them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field, FieldRef};
use chrono::{DateTime, Datelike, Days, Months, NaiveDate, NaiveTime, TimeDelta, TimeZone, Weekday};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature};
use weir_core::text;

use super::LOCAL_BIN;
use super::arguments::*;

const USAGE: &str = "local_bin(unit, time, zone [, starts_at])";
/// Well inside what dates can hold, so that stepping by a period cannot overflow.
const YEARS: Range<i32> = -200_000..200_000;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct LocalBin;

impl ScalarUDFImpl for LocalBin {
    fn name(&self) -> &str {
        LOCAL_BIN
    }

    fn signature(&self) -> &Signature {
        &SIGNATURE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let all = [("unit", Kind::Text), ("time", Kind::Time), ("zone", Kind::Text), ("starts_at", Kind::Text)];
        coerce(USAGE, &all[..given.len().clamp(3, 4)], given)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(time_type())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Calendar::new(call.scalar_arguments)?;
        let zone = constant_text(call.scalar_arguments[2]).map(zone_named).transpose()?;
        Ok(Arc::new(Field::new(LOCAL_BIN, time_type(), zone.is_none() || call.arg_fields[1].is_nullable())))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let calendar = Calendar::new(&call.args.iter().map(constant).collect::<Vec<_>>())?;
        let instants = call.args[1].to_array(call.number_rows)?;
        let has_one_zone = constant(&call.args[2]).is_some();
        let zones = call.args[2].to_array(if has_one_zone { 1 } else { call.number_rows })?;
        let (mut last_zone, mut period) = ("", 0..0);
        let starts = times(&instants).iter().zip(zones.as_string::<i32>().iter().cycle()).map(|row| {
            let (Some(time), Some(zone)) = row else { return Ok(None) };
            if !period.contains(&time) || !has_one_zone && zone != last_zone {
                (last_zone, period) = (zone, calendar.period_at(time, zone_named(zone)?)?);
            }
            Ok(Some(period.start))
        });
        Ok(ColumnarValue::Array(time_array(starts.collect::<Result<_>>()?)))
    }
}

fn constant_text(value: Option<&ScalarValue>) -> Option<&str> {
    value?.try_as_str()?
}

fn zone_named(name: &str) -> Result<Tz> {
    name.parse().map_err(|_| {
        let near = text::nearest(name, chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name()));
        let (name, example) = (text::clipped(name), near.unwrap_or("Europe/Berlin"));
        plan_datafusion_err!("`{name}` is not a time zone; write a name such as '{example}', or an offset: '+02:00'")
    })
}

#[derive(Clone, Copy)]
enum Unit {
    Day,
    Week,
    Month,
}

impl Unit {
    fn first_day(self, day: NaiveDate) -> NaiveDate {
        match self {
            Self::Day => day,
            Self::Week => day.week(Weekday::Mon).first_day(),
            Self::Month => day - Days::new(day.day0().into()),
        }
    }

    fn next(self, first_day: NaiveDate) -> NaiveDate {
        match self {
            Self::Day => first_day + Days::new(1),
            Self::Week => first_day + Days::new(7),
            Self::Month => first_day + Months::new(1),
        }
    }
}

struct Calendar {
    unit: Unit,
    starts_at: NaiveTime,
}

impl Calendar {
    fn new(arguments: &[Option<&ScalarValue>]) -> Result<Self> {
        let unit = match constant_text(arguments[0]).map(str::to_lowercase).as_deref() {
            Some("day") => Unit::Day,
            Some("week") => Unit::Week,
            Some("month") => Unit::Month,
            _ => return plan_err!("in {USAGE}, `unit` must be 'day', 'week' or 'month'"),
        };
        let starts_at = arguments.get(3).map_or(Some("00:00"), |given| constant_text(*given));
        match starts_at.and_then(|given| NaiveTime::parse_from_str(given, "%H:%M").ok()) {
            Some(starts_at) => Ok(Self { unit, starts_at }),
            None => plan_err!("in {USAGE}, `starts_at` must be a constant time of day, such as '06:00'"),
        }
    }

    /// The first instant at which the clock shows `starts_at` on that day, or has jumped past it.
    fn boundary(&self, day: NaiveDate, zone: Tz) -> i64 {
        let mut local = day.and_time(self.starts_at);
        loop {
            match zone.from_local_datetime(&local).earliest() {
                Some(instant) => return instant.timestamp_micros(),
                None => local += TimeDelta::minutes(1),
            }
        }
    }

    fn period_at(&self, micros: i64, zone: Tz) -> Result<Range<i64>> {
        let instant = DateTime::from_timestamp_micros(micros).filter(|instant| YEARS.contains(&instant.year()));
        let instant = instant.ok_or_else(|| exec_datafusion_err!("local_bin: the time is beyond any calendar"))?;
        // Begins a period ahead, as a clock that is set back over midnight shows the old day in the new one.
        let mut day = self.unit.next(self.unit.first_day(instant.with_timezone(&zone).date_naive()));
        let mut end = self.boundary(self.unit.next(day), zone);
        loop {
            let start = self.boundary(day, zone);
            if start <= micros {
                return Ok(start..end);
            }
            (day, end) = (self.unit.first_day(day - Days::new(1)), start);
        }
    }
}
